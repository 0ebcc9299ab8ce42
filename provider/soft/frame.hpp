// What two software queue pairs say to each other, whichever link carries it.
#pragma once

#include <bit>
#include <cstdint>

namespace dapple::soft {

inline constexpr uint32_t max_segments = 32;
// One side may have this many Reads and atomics that await their responses.
inline constexpr uint32_t max_reads = 32;
inline constexpr uint32_t max_connection_data = 248;
// The last bytes of a transfer, which land after all others (guarantee 2). A link that cuts a
// message into fragments leaves at least this much for the last one.
inline constexpr uint32_t tail_size = 8;

// A connection's 32-bit counts start here, so that its first few messages cross the wrap.
inline constexpr uint32_t first_count = UINT32_MAX - 2;

// Compares two counts that wrap.
constexpr bool is_ahead(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) > 0; }

enum class FrameType : uint8_t {
    send,
    write,
    immediate,  // uses a receive, and reports the length of the Write just before it
    read,
    fetch_add,
    compare_swap,
    read_response,
    atomic_response,
};

// Acknowledgements and credits. They accompany every frame, and a later Ack supersedes an earlier.
struct alignas(uint64_t) Ack {
    // The requests executed. A Write with immediate data counts as two, as it is two iWARP
    // messages. A Read counts only once its response has been sent.
    uint32_t executed = first_count;
    // The receives promised to the peer.
    uint32_t credits = first_count;

    bool operator==(const Ack& other) const noexcept {
        return std::bit_cast<uint64_t>(*this) == std::bit_cast<uint64_t>(other);
    }
};

// State that changes rarely. It is sent in a status frame when it does.
struct ControlState {
    uint32_t wanted = first_count;  // the count of credits that this side last asked for
    bool closing = false;           // this side has begun, or learnt of, a graceful disconnect
    bool drained = false;           // all of this side's requests are complete
    bool streaming = false;         // this side may be holding output back
    bool polling = false;           // this side may leave input or acknowledgements until nudged

    bool operator==(const ControlState&) const = default;
};

// Requests that the peer has been sent and has not acknowledged.
struct Backlog {
    uint32_t requests = 0;
    uint64_t bytes = 0;
};

// A whole message on its way down to a link, or one fragment of a message on its way up. The
// fragments of a message are consecutive: only a status may come between them.
struct Frame {
    FrameType type;
    bool last = true;             // upward: this fragment ends its message
    bool solicited = false;       // send, immediate, and write with_immediate
    bool invalidates = false;     // send: `key` is to be invalidated
    bool with_immediate = false;  // write: stands for itself and then a FrameType::immediate
    uint32_t length = 0;          // of the payload; for a read, of the data asked for
    uint32_t key = 0;             // write, read and atomics; a response echoes reply_key
    uint32_t immediate = 0;
    uint64_t address = 0;  // of the first payload byte; a read_response echoes reply_address
    uint64_t operand = 0;  // to add or compare with; in an atomic_response, the old value
    uint64_t swap = 0;
    uint32_t remaining = 0;  // upward: the message's bytes after this fragment, if the link knows
    // A link may set these in the Reads and atomics that it passes up, for its own use.
    uint32_t reply_key = 0;
    uint64_t reply_address = 0;

    constexpr bool is_atomic() const {
        return type == FrameType::fetch_add || type == FrameType::compare_swap;
    }
    constexpr bool needs_response() const { return type == FrameType::read || is_atomic(); }
    constexpr bool is_response() const {
        return type == FrameType::read_response || type == FrameType::atomic_response;
    }
    constexpr bool has_payload() const {
        return type == FrameType::send || type == FrameType::write ||
               type == FrameType::read_response;
    }
    constexpr bool uses_receive() const {
        return type == FrameType::send || type == FrameType::immediate || with_immediate;
    }
};

// Why a connection is being ended.
enum class Fault : uint8_t {
    none,  // a disconnect
    invalid_key,
    wrong_zone,
    out_of_bounds,
    no_privilege,
    bad_memory,  // a page of the region cannot be accessed, as when its file was truncated
    misaligned,
    cannot_invalidate,
    message_too_long,
    no_receive,
    bad_receive,  // the receive's own memory cannot be written
    too_many_reads,
    protocol,  // the peer broke the protocol
    local,     // a failure that the peer did not cause
};

// The last thing that one side tells the other.
struct Termination {
    Fault fault = Fault::none;
    FrameType type = FrameType::send;  // of the frame at fault
    Ack ack;                           // the request at fault is the first one not executed
};

}  // namespace dapple::soft
