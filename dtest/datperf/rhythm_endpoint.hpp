// One side of a rhythm's connection. Every request moves 8 bytes and asks for a completion. Send or
// Write number n carries the value n to its own slot of a ring, so the target can see it arrive
// without a DAT call, and can check it.
#pragma once

#include "dtest/datperf/session.hpp"
#include "dtest/datperf/shared_state.hpp"

namespace dapple::tools::perf {

class RhythmEndpoint {
public:
    // What the session must have been made with.
    static Setup setup(Memory memory);

    // Posts the receives, and returns once the peer has done so too.
    RhythmEndpoint(const Session& session, SharedState& shared);

    bool is_client() const { return session_.role == Role::client; }
    SharedState& shared() const { return shared_; }
    SharedState::Side& own_state() const { return shared_.sides[is_client() ? 0 : 1]; }
    SharedState::Side& peer_state() const { return shared_.sides[is_client() ? 1 : 0]; }

    std::uint64_t posted(Op op) const { return posted_by_op_[static_cast<int>(op)]; }
    std::uint64_t outstanding() const { return posted_ - completed_; }
    // Whether a post would wait neither for the send queue nor for the peer to post a receive.
    bool can_post(Op op);
    // Polls until can_post(op), then posts.
    void post(Op op);

    // Each handles at most one event, and says whether there was one.
    bool poll();
    bool wait(Clock::duration timeout);

    // Whether the peer's Send or Write of that number is in memory. It makes no DAT call.
    bool in_memory(Op op, std::uint64_t number) const;
    // As a polling program learns of it: a Send by its event, and a Write by looking.
    bool has_arrived(Op op, std::uint64_t number) const {
        return op == Op::send ? received_ >= number : in_memory(op, number);
    }

    // Each fails if the peer has gone, or if done() stays false for far too long.
    template <typename Done>
    void spin_until(Done done) const {
        Clock::time_point first_check{};
        for (std::uint64_t spins = 1; !done(); ++spins) {
            if (spins % spins_between_checks == 0) check_peer(first_check);
        }
    }
    template <typename Done>
    void poll_until(Done done) {
        spin_until([&] { return done() || (poll() && done()); });
    }
    void reap_all() {
        poll_until([this] { return outstanding() == 0; });
    }
    // Sets `first_check` if it is zero, and measures the wait from it.
    void check_peer(Clock::time_point& first_check) const;

    // Both sides call it last. It checks that all that the peer posted has had its effect.
    void finish();

private:
    static constexpr std::uint64_t spins_between_checks = 1 << 20;

    void post_receive(std::uint64_t number) const;
    void handle(const DAT_EVENT& event);

    const Session& session_;
    SharedState& shared_;
    std::array<std::uint64_t, op_names.size()> posted_by_op_{};
    std::uint64_t posted_ = 0;
    std::uint64_t completed_ = 0;
    std::uint64_t received_ = 0;
    std::uint64_t peer_received_ = 0;  // a copy, so that a post seldom reads the shared counter
    std::vector<Op> ops_in_flight_;
    std::uint64_t fetch_adds_completed_ = 0;
};

}  // namespace dapple::tools::perf
