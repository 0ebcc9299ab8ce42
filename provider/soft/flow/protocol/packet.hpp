// The packets that travel on a rail. dapple-flow(7) gives their layout.
#pragma once

#include <optional>

#include "provider/core/sys/basics.hpp"
#include "provider/soft/flow/protocol/range_set.hpp"

namespace dapple::soft::flow {

inline constexpr size_t max_rails = 8;

// Names one end of a connection. The active end draws its own at random.
enum class ConnectionId : uint64_t {};

constexpr ConnectionId other_end(ConnectionId id) {
    return ConnectionId{static_cast<uint64_t>(id) ^ 1};
}

// Whether a rail's packets carry a CRC. They need none if the device adds its own.
enum class Checksum : uint8_t { crc32c, none };

// Each packet starts with the CRC of its other bytes.
inline constexpr size_t checksum_size = 4;
void seal(std::span<std::byte> packet, Checksum checksum) noexcept;
bool is_intact(Bytes packet, Checksum checksum) noexcept;

// What one end has received. The last three fields concern only the subflow that carries it.
struct Acknowledgement {
    static constexpr size_t max_ranges = 8;
    using Numbers = RangeSet<max_ranges>;

    // `bytes` is a Packet::ack. Returns nothing if its ranges make no sense.
    static std::optional<Acknowledgement> parse(Bytes bytes) noexcept;

    uint64_t received;  // the stream has arrived up to here
    uint32_t room;      // and may be sent for this much further
    uint32_t marks;     // counts the packets that a switch has marked for congestion
    uint32_t delay_us;  // since the highest of `numbers` arrived
    Numbers numbers;
};

struct Header {
    enum class Kind : uint8_t {
        data = 1,
        close = 2,  // `offset` is the stream's length, and the payload is the sender's last word
        reset = 3,  // the sender has no such connection, or has no more use for it
    };

    static constexpr size_t size = 32;
    // A packet with this number is a bare acknowledgement, and is not acknowledged itself. Its
    // `offset` is how much of the stream its sender has ready.
    static constexpr uint64_t unnumbered = 0;

    // Returns where the payload goes. `ack` may be null.
    std::byte* put(std::byte* packet, const Acknowledgement* ack) const noexcept;

    Kind kind;
    uint8_t subflow;
    ConnectionId to;
    uint64_t number = unnumbered;  // a subflow never uses one twice, even to resend
    uint64_t offset = 0;           // of the payload, in the stream
    bool wants_prompt_ack = false;
};

struct Packet : Header {
    // Returns nothing for a packet that is malformed. The checksum is the caller's to check.
    static std::optional<Packet> parse(Bytes bytes) noexcept;

    Bytes ack;  // empty if there is none
    Bytes payload;
};

// Every path carries packets of the first size, as IPv6 demands it. The second fills a jumbo frame.
inline constexpr uint16_t safe_packet_size = 1232;
inline constexpr uint16_t largest_packet_size = 8972;
// This leaves room for some payload beside the longest acknowledgement.
inline constexpr uint16_t smallest_packet_size = 256;
// These are the limits of one UDP send with segmentation.
inline constexpr size_t max_batch_size = 65'000;
inline constexpr size_t max_batch_packets = 64;

// Returns the answer to `stray`, a packet for a connection that is not there.
std::array<std::byte, Header::size> make_reset(const Header& stray, Checksum checksum) noexcept;

}  // namespace dapple::soft::flow
