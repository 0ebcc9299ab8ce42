// The budget of post and dequeue in steady state: no allocation, no system call on shared memory
// while both sides poll, and only a few on TCP. One thread drives both sides, so they poll in step.
#include <unistd.h>

#include <memory>

#include "tests/perf/meter.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

constexpr size_t steps_per_window = 512;

// The fixtures allocate, so the measured steps call DAT directly.
class Driver {
public:
    Driver(Op op, size_t size, Memory memory)
        : op_(op),
          here_(pair_.a.buffer(size).local()),
          target_(pair_.b.buffer(size, memory)),
          inbox_(target_.local()),
          there_(target_.remote()) {
        for (int i = 0; takes_receive(op) && i < 48; ++i) post_receive();
    }

    std::string link() const { return pair_.client.link(); }

    void transfer(size_t batch) {
        for (size_t i = 0; i < batch; ++i) CHECK_OK(post_request());
        size_t requests = batch;
        size_t receives = takes_receive(op_) ? batch : 0;
        do {
            while (take(pair_.server.receives)) {
                post_receive();
                if (--receives == 0) break;
            }
            while (requests > 0 && take(pair_.client.requests)) --requests;
        } while (requests + receives > 0);
    }

    void poll_in_vain() const { CHECK(!take(pair_.server.receives)); }

private:
    static constexpr auto flags = DAT_COMPLETION_DEFAULT_FLAG;

    void post_receive() {
        CHECK_OK(dat_ep_post_recv(pair_.server.handle, 1, &inbox_, cookie(0), flags));
    }

    DAT_RETURN post_request() {
        const DAT_EP_HANDLE ep = pair_.client.handle;
        const DAT_DTO_COOKIE id = cookie(0);
        switch (op_) {
            case Op::send: return dat_ep_post_send(ep, 1, &here_, id, flags);
            case Op::write: return dat_ep_post_rdma_write(ep, 1, &here_, id, &there_, flags);
            case Op::read: return dat_ep_post_rdma_read(ep, 1, &here_, id, &there_, flags);
            case Op::write_immediate:
                return dat_ib_post_rdma_write_immed(ep, 1, &here_, id, &there_, 1, flags);
            case Op::fetch_add: return dat_ib_post_fetch_and_add(ep, 1, &here_, id, &there_, flags);
            case Op::compare_swap:
                return dat_ib_post_cmp_and_swap(ep, 0, 0, &here_, id, &there_, flags);
        }
        fail("no such operation");
    }

    static bool take(const Evd& evd) {
        const std::optional<DAT_EVENT> event = evd.try_dequeue();
        if (event) CHECK_EQUAL(DAT_DTO_SUCCESS, dto(*event).status);
        return event.has_value();
    }

    Pair pair_;
    Op op_;
    DAT_LMR_TRIPLET here_;
    Buffer target_;
    DAT_LMR_TRIPLET inbox_;
    DAT_RMR_TRIPLET there_;
};

// When this thread loses the processor, the library rightly stops trusting it to poll, and that
// costs calls. So the budget must hold for some whole window: a cost on the path itself is in all.
void expect_within_budget(const std::string& what, uint64_t calls_per_step,
                          const std::function<void()>& step) {
    const Meter meter;
    const Deadline deadline;
    const uint64_t allowed = calls_per_step * steps_per_window;
    Cost best{.allocations = UINT64_MAX, .system_calls = UINT64_MAX};
    while ((best.allocations > 0 || best.system_calls > allowed) && !deadline.passed()) {
        Meter::start();
        for (size_t i = 0; i < steps_per_window; ++i) step();
        const Cost cost = Meter::stop();
        if (std::pair(cost.allocations, cost.system_calls) <
            std::pair(best.allocations, best.system_calls))
            best = cost;
    }
    const Context context(what, ", ", steps_per_window,
                          " times; calls by number: ", best.describe_calls());
    CHECK_EQUAL(0, best.allocations);
    CHECK_AT_MOST(allowed, best.system_calls);
    if (allowed > 0)
        note(text(what, ": ", static_cast<double>(best.system_calls) / steps_per_window,
                  " system calls"));
}

// `tcp_calls` is for both sides together, from the first post to the last event.
void expect_transfer_budget(Op op, size_t size, size_t batch, uint64_t tcp_calls,
                            Memory memory = Memory::ordinary) {
    require_soft_ia("on verbs the system calls are the driver's");
    Driver driver(op, size, memory);
    expect_within_budget(text(batch, " x ", op, " of ", size, " bytes"),
                         driver.link() == "shm" ? 0 : tcp_calls, [&] { driver.transfer(batch); });
}

}  // namespace

DAPPLE_TEST(the_meter_counts) {
    const Meter meter;
    Meter::start();
    const auto kept = std::make_unique<volatile pid_t>(getppid());
    void* volatile escaped = const_cast<pid_t*>(kept.get());
    const int refused = close(-1) == -1 ? errno : 0;
    const Cost cost = Meter::stop();
    CHECK(escaped != nullptr && *kept == getppid());
    CHECK_EQUAL(EBADF, refused);
    CHECK_EQUAL(1, cost.allocations);
    CHECK_EQUAL(2, cost.system_calls);
}

DAPPLE_IA_TEST(an_empty_dequeue) {
    require_soft_ia("on verbs the system calls are the driver's");
    const Driver driver(Op::send, 8, Memory::ordinary);
    expect_within_budget("an empty dequeue", driver.link() == "shm" ? 0 : 1,
                         [&] { driver.poll_in_vain(); });
}

DAPPLE_IA_TEST(small_transfers) {
    for (const Op op : Adapter().operations()) expect_transfer_budget(op, 8, 1, 8);
}

DAPPLE_IA_TEST(a_burst_of_small_sends) { expect_transfer_budget(Op::send, 8, 32, 16); }

DAPPLE_IA_TEST(larger_transfers) {
    for (const Op op : {Op::send, Op::write, Op::read}) expect_transfer_budget(op, 16 * kib, 1, 10);
}

DAPPLE_IA_TEST(transfers_to_allocator_memory) {
    for (const Op op : {Op::write, Op::read, Op::fetch_add})
        expect_transfer_budget(op, 8, 1, 8, Memory::allocator);
}

}  // namespace dapple::test
