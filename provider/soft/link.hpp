// The seam below the software transport. A link carries frames in order between two connections;
// receives, keys, credits, completions and progress all stay above it.
//
// Links are created and destroyed under the control lock. Their methods run under the endpoint's
// lock, never block, and keep no pointer into the consumer's memory after they return, since a
// region may be freed between any two calls. The exception is what a peer is left to access, which
// revoke() takes back. A system call made on the data path must not be a cancellation point.
#pragma once

#include <sys/uio.h>

#include <bit>
#include <cstdint>
#include <memory>
#include <span>

#include "provider/core/spi/transport.hpp"

namespace dapple::soft {

inline constexpr uint32_t max_segments = 32;
// Reads and atomics that one side may have unanswered.
inline constexpr uint32_t max_reads = 32;
inline constexpr uint32_t max_connection_data = 248;
// The end of a transfer that lands last (guarantee 2). A link that cuts a message into frames
// leaves at least this much for the last one.
inline constexpr uint32_t tail_size = 8;

// The longest message for push_short().
inline constexpr uint32_t short_size = 4096;
// No region has this key.
inline constexpr uint32_t every_key = 0;

// Local memory, already checked against its keys.
using Spans = std::span<const iovec>;

enum class FrameType : uint8_t {
    send,
    write,
    immediate,  // uses up a receive, and reports the length of the Write just before it
    read,
    fetch_add,
    compare_swap,
    read_response,
    atomic_response,
};

// What each side tells the other all the time. Both count from the connection's start and wrap.
struct alignas(uint64_t) Ack {
    // Requests executed. A Write with an immediate counts as two, as it is two on an iWARP wire.
    uint32_t executed = 0;
    // Receives set aside for the peer.
    uint32_t credits = 0;

    bool operator==(const Ack& other) const noexcept {
        return std::bit_cast<uint64_t>(*this) == std::bit_cast<uint64_t>(other);
    }
};

// What each side tells the other rarely. Like Ack, a later one supersedes an earlier.
struct ControlState {
    uint32_t wanted = 0;   // the credits that it is waiting for
    bool closing = false;  // it has begun, or learnt of, a graceful disconnect
    bool drained = false;  // all its requests are complete

    bool operator==(const ControlState&) const = default;
};

// A whole message on its way down to a link; one fragment of a message on its way up. A message's
// fragments are consecutive: only a status may come between them.
struct Frame {
    FrameType type;
    bool last = true;             // upward: it ends its message
    bool solicited = false;       // send, immediate, write with_immediate
    bool invalidates = false;     // send: `key` is to be invalidated
    bool with_immediate = false;  // write: stands for itself and then a FrameType::immediate
    uint32_t length = 0;          // of the payload; for a read, of what is asked for
    uint32_t key = 0;             // write, read, atomics; a response echoes reply_key
    uint32_t immediate = 0;
    uint64_t address = 0;  // of the first payload byte; a read_response echoes reply_address
    uint64_t operand = 0;  // to add or compare with; in an atomic_response, the old value
    uint64_t swap = 0;
    // Set by a link in the reads and atomics that it passes up, for its own use.
    uint32_t reply_key = 0;
    uint64_t reply_address = 0;
};

// Why a connection is being ended.
enum class Fault : uint8_t {
    none,  // a disconnect
    invalid_key,
    wrong_zone,
    out_of_bounds,
    no_privilege,
    misaligned,
    cannot_invalidate,
    message_too_long,
    no_receive,
    bad_receive,  // the receive's own memory cannot be written
    too_many_reads,
    protocol,  // nonsense from the peer
    local,     // a failure that the peer did not cause
};

struct Termination {
    Fault fault = Fault::none;
    FrameType type = FrameType::send;  // of the frame at fault
    Ack ack;                           // the request at fault is the first one not executed
};

struct LinkTraits {
    // The peer takes part in Ack and ControlState. If not, the link itself reports `executed`, as
    // well as the peer allows, and ignores what it is told to send of either.
    bool flow_control = true;
    bool immediate_data = true;
    bool atomics = true;
    bool reads = true;
    // Input shows on the descriptor, so looking for it costs a system call, and output is worth
    // holding back to share one.
    bool socket_bound = false;
    // The peer may be told what destination() answers, and be slow to let go of it.
    bool shares_destinations = false;
    // It is of the class that provider.cpp gives to FastCalls (express.hpp), and no other may be.
    bool short_messages = false;
};

// What a peer may do to a region without this side's help.
struct Grant {
    uint32_t key;
    uint32_t privileges;
    uint64_t address;  // as the key addresses it
    uint64_t length;
    std::byte* memory;
    int file;  // holds the memory, or is -1
    uint64_t file_offset;
};

// A connection, as its link sees it. After a call that returns false, and after the last four,
// the link has been closed and should return at once.
class LinkOwner {
public:
    virtual ChannelOwner& endpoint() noexcept = 0;  // for its lock and counters

    virtual void on_established(const Path& path, const LinkTraits& traits,
                                Bytes private_data) noexcept = 0;

    // One whole fragment. Its first `placed` bytes are already where destination() said, and
    // `rest` is the others, which include the last tail_size.
    virtual bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept = 0;
    // Where `length` bytes of a fragment's payload belong, from `offset` on; `out` has room for
    // max_segments. The answer holds until the link returns. If it is empty, the link keeps the
    // remaining bytes itself and gives them to on_frame().
    virtual Spans destination(const Frame& frame, uint32_t offset, uint32_t length,
                              std::span<iovec> out) noexcept = 0;
    virtual bool on_ack(Ack ack) noexcept = 0;
    virtual bool on_control(ControlState control) noexcept = 0;

    // The peer has sent nonsense. A link that can tell it more exactly may instead do so itself.
    virtual void on_malformed() noexcept { on_ended(CloseReason::broken, {}); }
    // Nobody listens at the address dialled, or this kind of link cannot be set up to it.
    virtual void on_absent() noexcept = 0;
    // The peer has ended the connection for `fault`, which its next unexecuted request caused.
    virtual void on_terminated(Fault fault) noexcept = 0;
    // Any other end, reported only after all input that preceded it.
    virtual void on_ended(CloseReason reason, Bytes reject_data) noexcept = 0;

protected:
    ~LinkOwner() = default;
};

class Link : public Interface {
public:
    // Begins the handshake.
    virtual void start() noexcept = 0;
    // Tells the peer, if it can, and gives up the descriptor. May be called from inside any call
    // to the owner; only destruction follows.
    virtual void close(const Termination& termination) noexcept = 0;

    // -- Output

    // Takes as much of a message as it can, from `offset` on, in bounded time, and advances
    // `offset`. True once it has all. `payload` is the whole message's. A failure shows later, as
    // input.
    virtual bool push(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept = 0;
    // A cheaper push() for a Send or Write in one piece, which takes all of it or nothing.
    virtual bool push_short(const Frame& /*message*/, const std::byte* /*payload*/,
                            Ack /*ack*/) noexcept {
        return false;
    }
    // False if there is no room for it now.
    virtual bool push_status(Ack ack, ControlState control) noexcept = 0;
    // Sends what the two above have only buffered. False if some is left.
    virtual bool flush() noexcept = 0;

    // -- Input

    // False only if receive() would find nothing. Called without the lock, even after close().
    virtual bool may_have_input() const noexcept = 0;
    // Passes up a bounded amount of input. True if there was any.
    virtual bool receive() noexcept = 0;

    // -- Sleeping

    virtual int descriptor() const noexcept = 0;
    // The epoll events to wait for, in the handshake too. `blocked` says that output is waiting
    // for room.
    virtual uint32_t events(bool blocked) const noexcept = 0;
    // The descriptor is ready, or was a moment ago. Once established, receive() follows.
    virtual void on_ready(uint32_t epoll_events) noexcept = 0;
    // Sees to it that the descriptor becomes ready when there is input or, if `blocked`, room.
    // False if there is some already that would not show there.
    virtual bool arm(bool /*blocked*/) noexcept { return true; }
    // A consumer is polling, so the descriptor need not become ready.
    virtual void disarm() noexcept {}

    // -- Placement without the peer's help

    enum class Reach : uint8_t { none, by_copy, mapped };
    enum class Placed : uint8_t { no, partly, wholly };

    // Whether place() is worth trying for this write, read or atomic.
    virtual Reach reach(const Frame& /*request*/) const noexcept { return Reach::none; }
    // Carries out a bounded part of it, from `offset` on, between `local` and the peer's memory.
    // Called only when the peer has executed everything pushed. After `no`, it is pushed whole.
    virtual Placed place(const Frame& /*request*/, Spans /*local*/, uint32_t& /*offset*/) noexcept {
        return Placed::no;
    }
    // A cheaper place(), with no reach() before it, for mapped memory that was lately placed in.
    virtual bool place_short(const Frame& /*request*/, std::byte* /*local*/) noexcept {
        return false;
    }
    // Changes while the peer works through requests by placing them itself.
    virtual uint32_t peer_placements() const noexcept { return 0; }
    virtual void grant(const Grant& /*grant*/) noexcept {}
    // Withdraws a grant, or with every_key all, even after close(). False while the peer may still
    // be using it: ask again. Waits only for a copy that nothing can cancel.
    virtual bool revoke(uint32_t /*key*/) noexcept { return true; }
};

// A connection request that has been read in full. Destroying it undecided refuses it.
class LinkRequest : public Interface {
public:
    virtual const Address& remote() const noexcept = 0;
    virtual Bytes private_data() const noexcept = 0;
    // After a Failure it is still undecided. The answer goes out in Link::start().
    virtual std::unique_ptr<Link> accept(LinkOwner& owner, Bytes private_data) = 0;
    virtual void reject(Bytes private_data) noexcept = 0;
};

// Reads the request on a socket that a listener has just accepted.
class RequestReader : public Interface {
public:
    enum class State : uint8_t { incomplete, stray, complete };

    virtual int descriptor() const noexcept = 0;
    // Reads what is there, which may be nothing.
    virtual State read() = 0;
    // Once complete.
    virtual std::unique_ptr<LinkRequest> offer() = 0;
};

// Where a listener is.
struct ServiceAddress {
    Address address;  // with the qualifier's port
    DAT_CONN_QUAL qualifier;
};

struct DialSpec {
    Address local;  // the IA's
    ServiceAddress remote;
    bool same_host;
    Bytes private_data;
    uint8_t type_of_service;
};

// One kind of link, for one IA. Runs under the control lock, and may throw Failure.
class LinkKind : public Interface {
public:
    // A non-blocking listening socket; empty if the place is taken.
    virtual Descriptor listen(const ServiceAddress& at) = 0;
    virtual std::unique_ptr<RequestReader> greet(Descriptor accepted, const ServiceAddress& at) = 0;
    virtual std::unique_ptr<Link> dial(LinkOwner& owner, const DialSpec& spec) = 0;

    // As in Transport.
    virtual void thread_started() noexcept {}
    virtual void thread_stopping() noexcept {}
};

}  // namespace dapple::soft
