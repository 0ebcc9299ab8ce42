// A Flow with a lock, its rails and a place in its stack's table and schedule. As with a TCP
// socket, its user only reads and writes buffers, the protocol runs on whichever thread has an
// event for it, and it outlives its user until the peer has what was written.
//
// Its lock is never held while a consumer's memory is touched, so a page fault holds up no packet.
#pragma once

#include <map>

#include "provider/core/sys/mutex.hpp"
#include "provider/soft/flow/protocol/flow.hpp"
#include "provider/soft/flow/rail.hpp"
#include "provider/soft/link.hpp"

namespace dapple::soft::flow {

class Stack;

// One of this IA's rails, and the peer's port that it is paired with.
struct RailPair {
    Rail& rail;
    PortAddress remote;
};

struct SocketSpec {
    ConnectionId id;
    Address peer;  // where its handshake came from
    std::span<const RailPair> rails;
    uint8_t type_of_service;
};

class FlowSocket final : private Flow::Network, NonCopyable {
public:
    using Schedule = std::multimap<TimePoint, FlowSocket*>;

    // `task` is submitted as watch() asks. Throws Failure.
    FlowSocket(Stack& stack, const SocketSpec& spec, Task& task);

    // Locks the flow for one or more events, and afterwards does all that they call for.
    class Turn : NonCopyable {
    public:
        Turn(FlowSocket& socket, TimePoint now) noexcept : socket_(socket), now_(now) {
            socket.lock_.lock();
        }
        ~Turn() {
            socket_.finish_turn(now_);
            socket_.lock_.unlock();
        }
        Flow* operator->() const noexcept { return &socket_.flow_; }

    private:
        FlowSocket& socket_;
        const TimePoint now_;
    };

    // -- For its user, who serialises these calls

    // Commits `written` bytes of the last room, and returns more. It is empty if there is none.
    std::span<std::byte> extend(size_t written) noexcept;
    // Commits likewise, and sends everything.
    void flush(size_t written) noexcept;

    struct Input {
        Bytes bytes;
        std::optional<Flow::State> end;  // no more will follow those
        uint64_t resends;                // how many packets have been resent so far
    };
    // Discards `consumed` bytes of the last input, and returns what follows in the same block.
    Input read(size_t consumed) noexcept;
    // This is constant once the flow has ended.
    const Flow::LastWord& peers_last_word() const noexcept { return flow_.peers_last_word(); }

    // Says for what to submit the task. Returns false if some of that is there already.
    bool watch(bool input, bool room) noexcept;
    // No other call of the user's follows.
    void close(size_t written, const Flow::LastWord& last_word) noexcept;

    // -- For anyone

    // Whether read() would return something new.
    bool has_input() const noexcept { return has_input_; }
    bool expects_input() const noexcept { return expects_input_; }
    Duration round_trip() const noexcept { return round_trip_; }
    uint64_t acknowledged() const noexcept { return acknowledged_; }
    // Whether the peer has yet to confirm some data, or the close.
    bool is_draining() const noexcept { return is_draining_; }
    void describe(std::vector<RailReport>& reports) const;

    // -- For its stack

    void on_timer(TimePoint now) noexcept;
    // Gives up if the lock is not soon to be had, since the process may be exiting under it.
    void abort() noexcept;

    const ConnectionId id;
    const Address peer;
    // These are under the stack's schedule lock. The node is empty while the socket is scheduled.
    Schedule::node_type idle_node;
    Schedule::iterator position;

private:
    struct Route {
        void forget_failure() noexcept {
            if (std::exchange(has_failed, false)) rail.forget_failure();
        }

        Rail& rail;
        std::unique_ptr<Port::Destination> destination;
        bool has_failed = false;  // and the rail has been told
    };

    void send(const Subflow& subflow, Bytes packets, size_t packet_size) noexcept override;
    void on_state_changed(const Subflow& subflow, Subflow::State before) noexcept override;
    void finish_turn(TimePoint now) noexcept;
    void wake_user() noexcept;

    Stack& stack_;
    std::vector<Route> routes_;  // one for each subflow

    mutable Mutex lock_{LockRank::flow};
    Flow flow_;
    TimePoint scheduled_ = never;  // the stack calls on_timer() no later than this

    Task* task_;  // null after close()
    bool wakes_for_input_ = false;
    bool wakes_for_room_ = false;
    bool end_was_announced_ = false;
    uint64_t input_seen_ = 0;
    std::optional<uint64_t> full_at_;  // what was acknowledged when extend() found no room

    Relaxed<bool> has_input_{false};
    Relaxed<bool> expects_input_{false};
    Relaxed<bool> is_draining_{false};
    Relaxed<Duration> round_trip_{};
    Relaxed<uint64_t> acknowledged_{0};
};

}  // namespace dapple::soft::flow
