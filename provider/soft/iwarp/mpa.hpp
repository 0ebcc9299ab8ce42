// MPA's request and reply frames (RFC 5044 section 7, RFC 6581), and the parameters that they
// negotiate. Nothing here touches a socket.
#pragma once

#include <array>
#include <optional>

#include "provider/soft/iwarp/terminate.hpp"

namespace dapple::soft::iwarp {

enum class Role : uint8_t { initiator, responder };

// An MPA request or reply frame, without the consumer's private data.
struct MpaFrame {
    // The IRD or ORD of a peer that does not state one.
    static constexpr uint16_t unknown_depth = 0x3fff;

    Role sender = Role::initiator;
    uint8_t revision = 2;
    bool markers = false;
    bool crc = false;
    bool rejected = false;
    bool dapple = false;
    bool echoes = false;    // a reply that repeats the request's reserved flag
    bool enhanced = false;  // the fields below are on the wire (RFC 6581)
    bool peer_to_peer = false;
    bool write_rtr = false;
    bool read_rtr = false;
    uint16_t ird = unknown_depth;
    uint16_t ord = unknown_depth;

    bool operator==(const MpaFrame&) const = default;
};

inline constexpr uint32_t mpa_header_size = 20;
inline constexpr uint32_t enhancement_size = 4;
inline constexpr uint32_t longest_mpa_frame =
    mpa_header_size + enhancement_size + max_connection_data;

std::byte* put_mpa_frame(std::byte* out, const MpaFrame& mpa_frame, Bytes private_data) noexcept;

// Collects one MPA frame from a stream, and never asks for a byte past its end.
class MpaFrameReader {
public:
    enum class State : uint8_t { incomplete, invalid, complete };

    explicit MpaFrameReader(Role sender) noexcept { frame_.sender = sender; }

    // Returns the space for the next bytes, while the frame is incomplete.
    std::span<std::byte> room() noexcept { return {bytes_.data() + size_, wanted_ - size_}; }
    State advance(size_t count) noexcept;

    const MpaFrame& mpa_frame() const noexcept { return frame_; }
    Bytes private_data() const noexcept;
    // Says why the frame is invalid.
    const char* problem() const noexcept { return problem_; }

private:
    const char* read_header() noexcept;
    void read_enhancement() noexcept;

    std::array<std::byte, longest_mpa_frame> bytes_{};
    size_t size_ = 0;
    size_t wanted_ = mpa_header_size;
    MpaFrame frame_;
    const char* problem_ = nullptr;
};

// The ready-to-receive message, by which the initiator lets the responder send.
enum class Rtr : uint8_t { none, write, read };

struct MpaParams {
    bool crc = false;
    bool dapple = false;  // both ends set Dapple's flag; the hellos will confirm it
    Rtr rtr = Rtr::none;
    uint8_t reads_out = 0;   // how many reads and atomics may be outstanding
    bool can_probe = false;  // an empty Read may be sent at any time
};

MpaFrame make_request(bool want_crc) noexcept;
MpaFrame make_reply(const MpaFrame& request, bool want_crc) noexcept;
// Checks a reply that accepts the request, and returns the Terminate cause if the initiator cannot
// use its parameters.
std::optional<Cause> reply_error(const MpaFrame& reply) noexcept;
MpaParams negotiate(Role own, const MpaFrame& request, const MpaFrame& reply) noexcept;

}  // namespace dapple::soft::iwarp
