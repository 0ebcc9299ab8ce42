// A peer is killed or stopped at a random point of a connection's life: in the handshake, amid
// transfers, or while closing. DAPPLE_TEST_KILLS sets how many times.
#include <algorithm>

#include "tests/support/flow_link.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// One side's traffic. Both sides post the same requests, so each knows what the other sends.
class Workload {
public:
    Workload(Adapter& adapter, uint64_t seed, Random& own)
        : seed_(seed),
          transfers_(adapter.evd(DAT_EVD_DTO_FLAG)),
          ep_(adapter.endpoint({.depth = window, .receives = transfers_, .requests = transfers_})),
          region_(adapter.buffer(largest, both_memories[own.below(2)]).fill(region_seed)),
          locals_(adapter.buffer(window * largest)),
          inboxes_(adapter.buffer(window * largest)) {
        transfers_.polled = own.one_in(2);
        while (receives_.posted < window) post_receive();
    }

    const Endpoint& endpoint() const { return ep_; }
    const Buffer& region() const { return region_; }

    // Returns whether it all went through.
    bool trade(const Buffer& theirs) {
        while (requests_.succeeded < total || receives_.succeeded < total / 2) {
            while (requests_.posted < total && requests_.owed() < window) post_request(theirs);
            if (!take_event()) return false;
            if (receives_.owed() < window) post_receive();
        }
        return true;
    }

    // After the connection's last event: every post comes back once, and nothing else does.
    void wind_up() {
        while (requests_.owed() + receives_.owed() > 0) take_event();
        expect_no_events(ep_);
        region_.expect_pattern(region_seed);
    }

private:
    static constexpr size_t window = 4;
    static constexpr size_t total = 32;
    static constexpr unsigned largest_bits = 19;
    static constexpr size_t largest = size_t{1} << largest_bits;
    static constexpr uint64_t region_seed = 7;  // a Write rewrites the same pattern
    static constexpr uint64_t receive_mark = 1000;

    struct Queue {
        size_t owed() const { return posted - taken; }
        size_t posted = 0, taken = 0, succeeded = 0;
    };

    // The last is a Send, so a side that has every message knows that the other has posted all.
    static Op op_of(size_t i) { return i % 2 == 1 ? Op::send : i % 4 == 0 ? Op::write : Op::read; }
    size_t size_of(size_t i) const { return 1 + Random(seed_ + i).any_scale(largest_bits); }
    Buffer local_of(size_t i) const { return locals_.slot(i % window, largest).first(size_of(i)); }

    void post_receive() {
        const size_t i = receives_.posted++;
        ep_.receive(inboxes_.slot(i % window, largest), receive_mark + i);
    }

    void post_request(const Buffer& theirs) {
        const size_t i = requests_.posted++;
        const size_t offset = (largest - size_of(i)) / 3;
        const Buffer local = local_of(i);
        local.fill(op_of(i) == Op::write ? region_seed : 100 + i,
                   op_of(i) == Op::write ? offset : 0);
        ep_.post({op_of(i), local, theirs.slice(offset, local.size).remote(), i});
    }

    bool take_event() {
        const DAT_EVENT event = transfers_.expect(DAT_DTO_COMPLETION_EVENT);
        const Context context(event);
        const bool is_receive = dto(event).user_cookie.as_64 >= receive_mark;
        Queue& queue = is_receive ? receives_ : requests_;
        const size_t i = queue.taken++;
        CHECK_EQUAL(i, dto(event).user_cookie.as_64 % receive_mark);
        if (queue.succeeded < i) CHECK_EQUAL(DAT_DTO_ERR_FLUSHED, dto(event).status);
        if (dto(event).status != DAT_DTO_SUCCESS) return false;
        ++queue.succeeded;
        const size_t size = size_of(is_receive ? 2 * i + 1 : i);
        CHECK_EQUAL(size, dto(event).transfered_length);
        if (is_receive) {
            inboxes_.slot(i % window, largest).first(size).expect_pattern(100 + 2 * i + 1);
        } else if (op_of(i) == Op::read) {
            local_of(i).expect_pattern(region_seed, (largest - size) / 3);
        }
        return true;
    }

    uint64_t seed_;
    Evd transfers_;
    Endpoint ep_;
    Buffer region_, locals_, inboxes_;
    Queue requests_, receives_;
};

DAT_PSP_HANDLE listen_at(const Adapter& adapter, const Qualifier& qualifier, const Evd& requests) {
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    CHECK_OK(dat_psp_create(adapter.ia, qualifier.value(), requests.handle, DAT_PSP_CONSUMER_FLAG,
                            &psp));
    return psp;
}

DAT_CR_HANDLE request_of(const DAT_EVENT& event) {
    CHECK_EQUAL(DAT_CONNECTION_REQUEST_EVENT, event.event_number);
    return event.event_data.cr_arrival_event_data.cr_handle;
}

enum class PeerFailure { killed, stopped_then_killed, stopped_then_resumed };

// How far the survivor got.
enum Stage : size_t { in_handshake, in_transfer, in_close, stage_count };

class Round {
public:
    Round(uint64_t seed, PeerFailure failure, std::chrono::microseconds delay)
        : seed_(seed), fate_(failure), delay_(delay) {}

    Stage play() {
        Peer victim([&](Channel& parent) { live_and_die(parent); });
        Pair bystanders;
        Adapter& adapter = bystanders.a;
        const Evd requests = adapter.evd(DAT_EVD_CR_FLAG);
        Random own(~seed_);
        Workload workload(adapter, seed_, own);
        exchange(bystanders);
        const int descriptors = count_descriptors();
        const int mappings = count_mappings("/memfd:");

        const DAT_PSP_HANDLE psp =
            victim_listens() ? nullptr : listen_at(adapter, qualifier_, requests);
        const auto theirs = victim.get<Buffer>();
        victim.put(workload.region());
        Thread killer([&] { strike(victim); });
        const Stage stage = survive(adapter, requests, workload, theirs);
        exchange(bystanders);
        killer.join();
        if (fate_ == PeerFailure::stopped_then_resumed) {
            CHECK_EQUAL(in_close, stage);
            victim.notify();
            victim.join();
        }

        CHECK_OK(dat_ep_free(workload.endpoint().handle));
        if (psp != nullptr) CHECK_OK(dat_psp_free(psp));
        const auto all_released = [&] {
            if (const auto late = requests.try_dequeue())
                dat_cr_reject(request_of(*late), 0, nullptr);
            return count_descriptors() <= descriptors && count_mappings("/memfd:") <= mappings;
        };
        // On verbs an EVD keeps descriptors from its first connection on.
        if (adapter.is_soft())
            sleep_until(all_released, "the connection's descriptors and mappings to go");
        return stage;
    }

private:
    bool victim_listens() const { return seed_ % 2 == 0; }

    void live_and_die(Channel& parent) const {
        Adapter adapter;
        Random own(seed_);
        Workload workload(adapter, seed_, own);
        const Endpoint& ep = workload.endpoint();
        const Evd requests = adapter.evd(DAT_EVD_CR_FLAG);
        if (victim_listens()) listen_at(adapter, qualifier_, requests);
        parent.put(workload.region());
        const auto theirs = parent.get<Buffer>();
        if (victim_listens()) {
            CHECK_OK(dat_cr_accept(request_of(requests.next()), ep.handle, 0, nullptr));
        } else {
            start_connect(ep, {adapter.address(), qualifier_.value()});
        }
        ep.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
        CHECK(workload.trade(theirs));
        ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        ep.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        workload.wind_up();
        adapter.close();
        parent.await();
    }

    void strike(Peer& victim) {
        std::this_thread::sleep_for(delay_);
        if (fate_ != PeerFailure::killed) {
            victim.stop();
            std::this_thread::sleep_for(std::chrono::microseconds(Random(seed_).below(4000)));
        }
        if (fate_ == PeerFailure::stopped_then_resumed) return victim.resume();
        victim.kill();
        victim_is_dead_ = true;
    }

    Stage survive(const Adapter& adapter, const Evd& requests, Workload& workload,
                  const Buffer& theirs) const {
        const Endpoint& ep = workload.endpoint();
        if (victim_listens()) {
            start_connect(ep, {adapter.address(), qualifier_.value()});
        } else {
            std::optional<DAT_EVENT> event;
            sleep_until([&] { return (event = requests.try_dequeue()) || victim_is_dead_; },
                        "a request");
            if (!event || dat_cr_accept(request_of(*event), ep.handle, 0, nullptr) != DAT_SUCCESS) {
                return in_handshake;
            }
        }
        Stage stage = in_handshake;
        if (ep.connection.next().event_number == DAT_CONNECTION_EVENT_ESTABLISHED) {
            stage = workload.trade(theirs) ? in_close : in_transfer;
            ep.connection.expect_end();
        }
        CHECK_EQUAL(DAT_EP_STATE_DISCONNECTED, ep.state());
        workload.wind_up();
        return stage;
    }

    uint64_t seed_;
    PeerFailure fate_;
    std::chrono::microseconds delay_;
    Qualifier qualifier_;  // ours, so that no other test takes it when the victim dies
    std::atomic<bool> victim_is_dead_ = false;
};

void play_rounds(const std::vector<PeerFailure>& fates) {
    const uint64_t count = count_from_environment("DAPPLE_TEST_KILLS", rounds(60));
    const uint64_t seed = choose_seed();
    allow_time(std::chrono::seconds(120 + count));
    note(text("DAPPLE_TEST_SEED=", seed));
    set_setting("DAPL_CONNECT_GRACE_MS", "0");
    Random random(seed);
    std::array<size_t, stage_count> reached{};
    // Follows the length of a connection's life, whatever the speed of the machine.
    double life_us = 2000;
    for (uint64_t i = 0; i < count; ++i) {
        const Context context("round ", i);
        const auto delay = std::chrono::microseconds(random.below(static_cast<uint64_t>(life_us)));
        const PeerFailure failure = fates[random.below(fates.size())];
        const Stage stage = Round(random.next(), failure, delay).play();
        ++reached[stage];
        const double growth = reached[in_close] == 0 ? 1.5 : 1.08;
        if (failure != PeerFailure::stopped_then_resumed)
            life_us *= stage == in_close ? 0.8 : growth;
        life_us = std::clamp(life_us, 100.0, 1e6);
    }
    if (fates.size() == 1) return;
    note(text(count, " kills: ", reached[in_handshake], " in the handshake, ", reached[in_transfer],
              " in transfer, ", reached[in_close], " in or after the close"));
}

}  // namespace

DAPPLE_IA_TEST(the_survivor_gets_one_event_and_all_its_work_back) {
    hasten_flow_keepalives();
    play_rounds({PeerFailure::killed, PeerFailure::stopped_then_killed});
}

// This does not apply to verbs: there a graceful disconnect drains its own side only.
DAPPLE_IA_TEST(a_stop_changes_nothing, on_soft) {
    play_rounds({PeerFailure::stopped_then_resumed});
}

}  // namespace dapple::test
