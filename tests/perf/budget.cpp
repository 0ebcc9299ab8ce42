// The budget of post and dequeue in steady state: no allocation, no system call on shared memory
// while both sides poll (short of a split copy), and only a few on TCP. One thread drives both
// sides, so they poll in step.
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "tests/perf/meter.hpp"
#include "tests/support/paused_progress.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

constexpr size_t measured_requests = 256;

// The fixtures allocate, so the measured steps call DAT directly.
class Driver {
public:
    Driver(Op op, size_t size, Memory memory)
        : op_(op),
          here_(pair_.a.buffer(size).local()),
          target_(pair_.b.buffer(size, memory)),
          inbox_(target_.local()),
          there_(target_.remote()) {
        for (int i = 0; i < 48; ++i) post_receive();
        if (uses_shm()) write_directly();
    }

    // Each side takes enough arrivals by polling that the library stops waking either. Until the
    // server is seen to poll, the client places its Sends itself.
    void enter_polling_mode() {
        const Op measured = std::exchange(op_, Op::send);
        const Deadline deadline;
        for (std::optional<uint64_t> before; before != direct_placements();) {
            CHECK(!deadline.passed());
            before = direct_placements();
            for (int i = 0; i < 64; ++i) transfer(1);
        }
        op_ = measured;
    }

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

    void poll_empty_evd() { CHECK(!take(pair_.server.receives)); }

    uint64_t empty_dequeues() const { return empty_dequeues_; }
    bool uses_shm() const { return pair_.client.link() == "shm"; }
    uint64_t mapped_placements() const { return counter(pair_.client.handle, "mapped_placements"); }
    uint64_t nudges() const {
        return counter(pair_.a.ia, "nudges_sent") + counter(pair_.b.ia, "nudges_sent");
    }

private:
    static constexpr auto flags = DAT_COMPLETION_DEFAULT_FLAG;

    // A connection spends one system call on finding out whether direct copies are allowed.
    void write_directly() {
        const Buffer from = pair_.a.buffer(8);
        const DAT_RMR_TRIPLET to = pair_.b.buffer(8).remote();
        for (int i = 0; i < 1000 && direct_placements() == 0; ++i) {
            pair_.client.perform({Op::write, from, to});
        }
    }

    uint64_t direct_placements() const { return counter(pair_.client.handle, "direct_placements"); }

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

    bool take(const Evd& evd) {
        const std::optional<DAT_EVENT> event = evd.try_dequeue();
        if (event) CHECK_EQUAL(DAT_DTO_SUCCESS, dto(*event).status);
        if (!event) ++empty_dequeues_;
        return event.has_value();
    }

    Pair pair_;
    Op op_;
    DAT_LMR_TRIPLET here_;
    Buffer target_;
    DAT_LMR_TRIPLET inbox_;
    DAT_RMR_TRIPLET there_;
    uint64_t empty_dequeues_ = 0;
};

struct Load {
    Op op = Op::send;
    size_t size = 8;
    size_t batch = 1;  // requests posted in each step; with none, a step is one empty dequeue
    Memory memory = Memory::ordinary;
};

// On TCP each dequeue that finds no event may make one system call, since the number of those
// depends on when the kernel delivers. So does the number of nudges. `tcp_calls` is the allowance
// for the rest of one step, on both sides together.
void expect_within_budget(const Load& load, uint64_t tcp_calls) {
    const Meter meter;
    const size_t steps = measured_requests / std::max<size_t>(load.batch, 1);
    Driver driver(load.op, load.size, load.memory);
    const auto take_steps = [&] {
        for (size_t i = 0; i < steps; ++i) {
            if (load.batch == 0) driver.poll_empty_evd();
            if (load.batch != 0) driver.transfer(load.batch);
        }
    };
    // A progress thread would take over the connection whenever this thread lost its processor,
    // which both adds system calls here and moves others to a thread that is not counted.
    const PausedProgress paused;
    driver.enter_polling_mode();
    take_steps();  // The first transfers may map memory and fill pools.
    const uint64_t mapped_before = driver.mapped_placements();
    const uint64_t empty_before = driver.empty_dequeues();
    const uint64_t nudges_before = driver.nudges();
    Meter::start();
    take_steps();
    const Cost cost = Meter::stop();
    if (load.memory == Memory::allocator && driver.uses_shm()) {
        CHECK_EQUAL(mapped_before + steps, driver.mapped_placements());
    }

    const uint64_t empty = driver.empty_dequeues() - empty_before;
    const uint64_t nudges = driver.nudges() - nudges_before;
    const uint64_t allowed = driver.uses_shm() ? 0 : tcp_calls * steps + empty + nudges;
    const std::string what = text(load.batch, " x ", load.op, " of ", load.size, " bytes");
    const Context context(what, ", ", steps, " times; calls by number: ", cost.describe_calls());
    CHECK_EQUAL(0, cost.allocations);
    CHECK_AT_MOST(allowed, cost.system_calls);
    if (allowed == 0) return;
    note(text(what, ": ", static_cast<double>(cost.system_calls) / static_cast<double>(steps),
              " system calls, with ", static_cast<double>(empty) / static_cast<double>(steps),
              " empty dequeues"));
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

DAPPLE_IA_TEST(an_empty_dequeue, on_soft) { expect_within_budget({.batch = 0}, 0); }

DAPPLE_IA_TEST(small_transfers, on_soft) {
    for (const Op op : Adapter().operations()) expect_within_budget({.op = op}, 4);
}

// The first eight posts of a burst are sent at once (guarantee 10), and the rest share their calls.
DAPPLE_IA_TEST(a_burst_of_small_sends, on_soft) { expect_within_budget({.batch = 32}, 8 + 8); }

DAPPLE_IA_TEST(larger_transfers, on_soft) {
    for (const Op op : {Op::send, Op::write, Op::read}) expect_within_budget({op, 16 * kib}, 4);
}

DAPPLE_IA_TEST(transfers_to_allocator_memory, on_soft) {
    for (const Op op : {Op::write, Op::read, Op::fetch_add}) {
        expect_within_budget({.op = op, .memory = Memory::allocator}, 4);
    }
}

}  // namespace dapple::test
