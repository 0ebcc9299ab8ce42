// Turns messages into FPDUs and hands them to the socket.
#pragma once

#include <optional>

#include "provider/soft/iwarp/mpa.hpp"
#include "provider/soft/iwarp/open_requests.hpp"
#include "provider/soft/iwarp/send_buffer.hpp"

namespace dapple::soft::iwarp {

class Transmitter : NonCopyable {
public:
    Transmitter(SendBuffer& send_buffer, OpenRequests& open) noexcept
        : send_buffer_(send_buffer), open_(open) {}

    // Call set_params() before pushing the handshake's FPDUs, and set_peer() before pushing
    // messages.
    void set_params(const MpaParams& params) noexcept;
    void set_peer(bool dapple) noexcept;

    void push_hello() noexcept;
    void push_nudge_address(NudgeAddress address) noexcept;
    void push_rtr(Rtr rtr) noexcept;

    // These follow Link's rules.
    Link::Pushed push(const Frame& message, const Sgl& payload, uint32_t& offset, Ack ack) noexcept;
    bool push_status(Ack ack, ControlState control) noexcept;
    bool flush() noexcept;
    void push_final_fpdus(Ack ack, std::optional<Cause> cause, Bytes echo) noexcept;

    // Whether the last push() was refused because too many reads are outstanding, rather than for
    // lack of room.
    bool awaits_response() const noexcept { return refused_read_ && open_.size() >= reads_out_; }
    void probe_answered() noexcept { probing_ = false; }
    // For a foreign peer that cannot be probed, counts the requests that the socket has taken.
    std::optional<uint32_t> presumed_executed() const noexcept;

private:
    struct Batch;

    bool push_ack(Ack ack) noexcept;
    bool push_request(const Frame& request) noexcept;
    bool push_fixed(const Frame& message) noexcept;
    Link::Pushed copy_fragments(const Frame& message, const Sgl& payload,
                                uint32_t& offset) noexcept;
    bool gather_fragments(const Frame& message, Spans payload, uint32_t& offset) noexcept;
    Header header_at(const Frame& message, uint32_t offset) const noexcept;
    std::byte* put_trailing_immediate(std::byte* out, const Frame& message) const noexcept;
    void count(const Frame& message) noexcept;
    void probe() noexcept;
    void push_probe() noexcept;

    SendBuffer& send_buffer_;
    OpenRequests& open_;
    bool crc_ = false;
    bool dapple_ = false;
    bool can_probe_ = false;
    uint8_t reads_out_ = 0;
    uint32_t longest_payload_ = 0;

    uint32_t send_msn_ = 1;
    uint32_t atomic_response_msn_ = 1;
    Ack ack_{0, 0};  // the last one sent
    ControlState control_{.wanted = 0};
    bool mid_message_ = false;
    bool refused_read_ = false;

    // A foreign peer acknowledges nothing, but it answers a Read only after executing all requests
    // before it, so an empty Read (a probe) serves as an acknowledgement. These count requests as
    // Ack does.
    bool probing_ = false;
    uint32_t pushed_ = 0;
    uint32_t covered_ = 0;  // those that a Read or a probe will confirm
    uint32_t written_ = 0;
};

}  // namespace dapple::soft::iwarp
