// The interface below the software transport. A link carries frames, in order, between two queue
// pairs. Receives, keys, credits, completions and the choice of who makes progress stay above it.
//
// Links are created and destroyed under the control lock. Their methods run under the endpoint's
// lock and never block. A link keeps no pointer into the consumer's memory after a call returns,
// since a region may be freed between any two calls. The exception is memory that the peer has been
// allowed to access, which revoke() takes back. No system call that a link makes on the data path
// may be a cancellation point.
#pragma once

#include <poll.h>

#include "provider/core/spi/transport.hpp"
#include "provider/soft/frame.hpp"
#include "provider/soft/memory/sgl.hpp"

namespace dapple {
struct RailReport;
}

namespace dapple::soft {

class Link;
class Task;

// No region has this key.
inline constexpr uint32_t every_key = 0;

struct LinkTraits {
    // The peer sends and understands Ack and ControlState. Otherwise the link reports `executed` as
    // well as the peer allows, and ignores what it is told to send of either.
    bool flow_control = true;
    bool immediate_data = true;
    bool atomics = true;
    bool reads = true;
    // Each flush() and receive() costs a system call, so output is worth holding back to share one.
    bool uses_system_calls = false;
    // The peer nudges this side when it waits for something that this side is holding back.
    bool peer_nudges = false;
    // A waiter can sleep on Link::sleep_descriptor().
    bool has_descriptor = true;
    // The peer may be told what FrameSink::placement() answers, and may be slow to let go of it.
    bool shares_placement = false;
    // Both ends of a connection have the same value, and other connections seldom do.
    uint32_t identity = 0;
};

// Takes a link's input. After a call that returns false the link has been closed, and it must
// return at once.
class FrameSink {
public:
    // Takes one whole fragment. Its first `placed` bytes are already in place, and `rest` is the
    // others. If the peer placed the whole message, `rest` is empty; otherwise it holds the tail.
    virtual bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept = 0;
    // Says where `length` bytes of a fragment's payload belong, from `offset` on; `out` has room
    // for max_segments. The answer holds until the link returns. If it is empty, the link keeps the
    // remaining bytes and gives them to on_frame(). Nothing completes here, since the fragment may
    // yet fail its checksum.
    virtual Spans placement(const Frame& frame, uint32_t offset, uint32_t length,
                            std::span<iovec> out) noexcept = 0;
    virtual bool on_ack(Ack ack) noexcept = 0;
    virtual bool on_control(ControlState control) noexcept = 0;
    // Once this is false, the link passes up at most max_input_overrun more.
    virtual bool wants_input() const noexcept = 0;

    static constexpr size_t max_input_overrun = 192 * 1024;

protected:
    ~FrameSink() = default;
};

// The UDP port, at the connection's own address, and the token with which to nudge one end.
struct NudgeAddress {
    uint16_t port = 0;
    uint64_t token = 0;
};

// Why a link could not be set up.
struct DialFailure {
    enum class Kind : uint8_t {
        absent,       // no listener of this kind is there, so another kind of link may be tried
        unusable,     // one is there but cannot be used, so another kind may be tried
        busy,         // a passing shortage, so the same kind must be tried again
        unreachable,  // this address of the peer leads nowhere, so another may be tried
    };

    Kind kind;
    const char* cause;  // a static string
};

// A connection, as its handshake and then its link see it. After any call but the first three, they
// have been closed and must return at once.
class LinkOwner {
public:
    virtual ChannelOwner& endpoint() noexcept = 0;  // for its lock and counters
    // A progress thread runs this task when the link submits it, or makes it watch a descriptor.
    virtual Task& task() noexcept = 0;
    virtual void on_established(Link& link, const Path& path, const LinkTraits& traits,
                                Bytes private_data) noexcept = 0;

    virtual void on_dial_failed(DialFailure failure) noexcept = 0;
    // The peer has broken the protocol. A link that can tell it exactly how may do that instead.
    virtual void on_malformed() noexcept = 0;
    // The peer has ended the connection for `fault`, which its next unexecuted request caused.
    virtual void on_terminated(Fault fault) noexcept = 0;
    // Any other end. It is reported only after all the input that preceded it.
    virtual void on_ended(CloseReason reason, Bytes reject_data) noexcept = 0;

protected:
    ~LinkOwner() = default;
};

// Makes the owner's task watch a descriptor. If the kernel refuses, it breaks the connection and
// returns false.
bool watch_or_break(LinkOwner& owner, int descriptor, uint32_t epoll_events) noexcept;

// Who is to learn of a link's input, and of what.
struct Interest {
    enum class Watcher : uint8_t {
        poller,  // a consumer polls, and the task runs only if the peer nudges it or hangs up
        waiter,  // a consumer sleeps on Link::sleep_descriptor()
        thread,  // the task runs
    };

    Watcher watcher;
    bool input = true;
    bool room = false;  // output is waiting for room
    // With Watcher::thread: a receive that the peer has filled itself can wait for the next poll.
    bool polls_for_receives = false;
    uintptr_t polling_thread = 0;  // with Watcher::poller: the thread that polled last

    bool operator==(const Interest&) const = default;
};

// Memory that the peer may access without this side's help.
struct Grant {
    uint32_t key;
    uint32_t privileges;
    uint64_t address;  // as the key addresses it
    uint64_t length;
    std::byte* memory;
    int file;  // holds the memory, or is -1
    uint64_t file_offset;
};

// A posted receive that the peer may fill itself.
struct ReceiveGrant {
    uint32_t credit;  // the count of credits that includes this receive
    uint32_t key;     // 0 for a receive that the peer may not fill
    std::byte* memory;
    uint32_t length;
};

class Link : public Interface {
public:
    // Tells the peer, if it can, and stops the task's watch. May be called from inside any call to
    // the owner or a sink. Only revoke() and destruction follow.
    virtual void close(const Termination& termination) noexcept = 0;

    // -- Output

    enum class Pushed : uint8_t { partly, wholly, bad_memory };
    // Takes as much of a message as it can in bounded time, from `offset` on, and advances
    // `offset`. `payload` is the whole message's. A failure of the link shows later, as input.
    virtual Pushed push(const Frame& message, const Sgl& payload, uint32_t& offset,
                        Ack ack) noexcept = 0;
    // Returns false if there is no room now.
    virtual bool push_status(Ack ack, ControlState control) noexcept = 0;
    // Makes sure that the peer learns of what was pushed. Returns false if some is left.
    virtual bool flush() noexcept = 0;
    // Changes while pushed data drains to the peer, or the peer places data here. It may be slow.
    virtual uint64_t progress() const noexcept = 0;

    // -- Input

    enum class Input : uint8_t { none, some, more };
    // Passes up a bounded amount of input. `more` means that it stopped at the bound.
    virtual Input receive(FrameSink& sink) noexcept = 0;

    // -- Waking

    // Returns false if there is input or room already, of which the watcher would not be told.
    virtual bool watch(const Interest& interest) noexcept = 0;
    virtual pollfd sleep_descriptor(const Interest& /*interest*/) const noexcept { return {}; }
    // The watcher was woken with these epoll events. A receive() follows.
    virtual void on_woken(uint32_t /*events*/) noexcept {}

    // -- Escalation toward a peer that relies on its consumer's polls (guarantee 10)

    struct PeerState {
        uint64_t progress = 0;  // changes as the peer takes input
        bool has_input = true;  // the peer may not have taken all that was pushed
        bool is_busy = false;   // the peer is sure to take more input without being nudged
    };
    // Also gives `sink` any acknowledgement that the peer has published but not sent.
    virtual PeerState probe(FrameSink& /*sink*/) noexcept { return {}; }
    // How long a peer that polls, and has nothing else to do, may take to react. It is about what a
    // nudge costs.
    virtual Clock::duration reaction_time() const noexcept = 0;
    // Wakes the peer's progress thread, unless that is watching the link already.
    virtual void nudge() noexcept = 0;
    // The peer has nudged this end, and may not do so again.
    virtual void on_nudged() noexcept {}
    // Whether the peer is known to rely on polls, and whether probe() can show it taking a request.
    virtual bool peer_is_polling() const noexcept { return false; }
    virtual bool can_see_pickup() const noexcept { return false; }
    // Whether the peer's last frame was part of a stream, on a link whose frames say so.
    virtual bool peer_is_streaming() const noexcept { return false; }
    // Says whether this side has output that it has not been able to push. The peer may also learn
    // that from input which stops amid a frame.
    virtual void set_blocked(bool /*blocked*/) noexcept {}
    virtual bool peer_is_blocked() const noexcept { return false; }
    // Lets the peer's probe() see an acknowledgement that is being held back.
    virtual void publish(Ack /*ack*/) noexcept {}
    // Says whether this side's consumer is asleep until its requests complete. It then cannot
    // probe, so the peer must take all its input and hold nothing back.
    virtual void set_waiting(bool /*waiting*/) noexcept {}
    virtual bool peer_is_waiting() const noexcept { return false; }

    // -- Direct access to the peer's memory

    enum class Reach : uint8_t { none, by_copy, mapped };
    enum class Placed : uint8_t {
        no,  // the request is to be pushed whole
        partly,
        wholly,
        unconfirmed,  // a Send is in place, and completes when the peer acknowledges it
    };
    // Whether place() is worth trying. A Send would use the receive numbered `credit`.
    virtual Reach reach(const Frame& /*request*/, uint32_t /*credit*/) noexcept {
        return Reach::none;
    }
    // Follows reach(), once the peer has executed everything pushed. Carries out a bounded part of
    // the request, from `offset` on.
    virtual Placed place(const Frame& /*request*/, const Sgl& /*local*/, uint32_t& /*offset*/,
                         Ack /*ack*/) noexcept {
        return Placed::no;
    }
    // Whether place() could carry out a pushed Write or Read, were the peer not polling.
    virtual bool can_retract(const Frame& /*request*/) noexcept { return false; }
    // Takes back the last `count` requests pushed, unless the peer has begun one of them. After
    // that the peer does not count as polling.
    virtual bool retract(uint32_t /*count*/) noexcept { return false; }

    // -- The peer's direct access to this side's memory

    virtual void grant(const Grant& /*grant*/) noexcept {}
    // How many of the oldest receives grant_receive() can take. The grants last until a watch()
    // without polls_for_receives.
    virtual uint32_t max_receive_grants() const noexcept { return 0; }
    virtual void grant_receive(const ReceiveGrant& /*grant*/) noexcept {}
    // Precedes close(). Passes up the Sends that the peer has placed and may have completed.
    virtual void take_placed_sends(FrameSink& /*sink*/) noexcept {}
    // Withdraws the grants of a key, or with every_key all of them. Returns false while the peer
    // may still be using one, and the caller must then ask again.
    virtual bool revoke(uint32_t /*key*/) noexcept { return true; }

    // -- For `datinfo --pid`. These may be slow, and may throw.

    // Adds a RailReport (provider/core/spi/report.hpp) for each path that the link's packets take.
    virtual void describe_rails(std::vector<RailReport>& /*rails*/) const {}

    // What this side can see of the other.
    struct PeerReport {
        enum class Delivery : uint8_t {
            complete,     // all that was flushed has reached the peer's host
            in_transit,   // some has not been acknowledged
            socket_full,  // some waits until the peer reads its socket
        };

        pid_t process = 0;            // 0 if it is not known
        std::optional<bool> stopped;  // empty if it is not known
        Delivery delivery = Delivery::complete;
    };
    virtual PeerReport describe_peer() const { return {}; }

    // -- These need no lock

    // Counts the requests that the peer has placed because this side was not polling.
    virtual uint32_t placements_by_peer() const noexcept { return 0; }
    // Whether the peer has given up on Watcher::poller, and treats this side as not polling.
    virtual bool peer_gave_up() const noexcept { return false; }
};

}  // namespace dapple::soft
