// MPA's request and reply frames (RFC 5044 section 7, RFC 6581), and what two ends agree by them.
// Nothing here touches a socket.
#pragma once

#include <array>
#include <optional>

#include "provider/soft/iwarp/terminate.hpp"

namespace dapple::soft::iwarp {

enum class Role : uint8_t { initiator, responder };

// A request or a reply, without the consumer's private data.
struct Greeting {
    // A read depth that the peer leaves unsaid.
    static constexpr uint16_t unknown_depth = 0x3fff;

    Role sender = Role::initiator;
    uint8_t revision = 2;
    bool markers = false;
    bool crc = false;
    bool rejected = false;
    bool dapple = false;
    bool echoes = false;    // a reply that repeats the request's reserved flag
    bool enhanced = false;  // the rest is on the wire
    bool peer_to_peer = false;
    bool write_rtr = false;
    bool read_rtr = false;
    uint16_t ird = unknown_depth;
    uint16_t ord = unknown_depth;

    bool operator==(const Greeting&) const = default;
};

inline constexpr uint32_t greeting_header_size = 20;
inline constexpr uint32_t enhancement_size = 4;
inline constexpr uint32_t longest_greeting =
    greeting_header_size + enhancement_size + max_connection_data;

std::byte* put_greeting(std::byte* out, const Greeting& greeting, Bytes private_data) noexcept;

// Collects one greeting, and never asks for a byte past its end.
class GreetingReader {
public:
    enum class State : uint8_t { incomplete, invalid, complete };

    explicit GreetingReader(Role sender) noexcept { greeting_.sender = sender; }

    // Where the next bytes go, while it is incomplete.
    std::span<std::byte> room() noexcept { return {bytes_.data() + size_, wanted_ - size_}; }
    State advance(size_t count) noexcept;

    const Greeting& greeting() const noexcept { return greeting_; }
    Bytes private_data() const noexcept;
    // Why it is invalid.
    const char* objection() const noexcept { return objection_; }

private:
    const char* read_header() noexcept;
    void read_enhancement() noexcept;

    std::array<std::byte, longest_greeting> bytes_{};
    size_t size_ = 0;
    size_t wanted_ = greeting_header_size;
    Greeting greeting_;
    const char* objection_ = nullptr;
};

// The message by which the initiator lets the responder send.
enum class Rtr : uint8_t { none, write, read };

struct Terms {
    bool crc = false;
    bool dapple = false;  // the flag bits say so, and the first FPDUs will confirm it
    Rtr rtr = Rtr::none;
    uint8_t reads_out = 0;   // reads and atomics that may be unanswered
    bool can_probe = false;  // an empty Read may be sent at any time
};

Greeting make_request(bool want_crc) noexcept;
Greeting make_reply(const Greeting& request, bool want_crc) noexcept;
// Why the initiator cannot live with a reply that accepts its request.
std::optional<Cause> objection_to(const Greeting& reply) noexcept;
Terms agree(Role own, const Greeting& request, const Greeting& reply) noexcept;

}  // namespace dapple::soft::iwarp
