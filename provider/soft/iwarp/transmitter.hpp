// Turns messages into FPDUs and hands them to the socket.
#pragma once

#include <optional>

#include "provider/soft/iwarp/mpa.hpp"
#include "provider/soft/iwarp/open_requests.hpp"
#include "provider/soft/iwarp/outbox.hpp"

namespace dapple::soft::iwarp {

class Transmitter : NonCopyable {
public:
    Transmitter(Outbox& outbox, OpenRequests& open) noexcept : outbox_(outbox), open_(open) {}

    // The handshake's FPDUs follow the first, and messages the second.
    void set_terms(const Terms& terms) noexcept;
    void set_peer(bool dapple) noexcept;

    void push_hello() noexcept;
    void push_rtr(Rtr rtr) noexcept;

    // As in Link.
    bool push(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept;
    bool push_status(Ack ack, ControlState control) noexcept;
    bool flush() noexcept;
    void push_last_words(Ack ack, std::optional<Cause> cause, Bytes echo) noexcept;

    // The last push() was refused until the peer answers a request, not for lack of room.
    bool awaits_answer() const noexcept { return refused_read_ && open_.size() >= reads_out_; }
    void probe_answered() noexcept { probing_ = false; }
    // Toward a foreign peer that cannot be probed, the requests that the socket has taken.
    std::optional<uint32_t> presumed_executed() const noexcept;

private:
    struct Batch;

    bool push_ack(Ack ack) noexcept;
    bool push_request(const Frame& request) noexcept;
    bool push_fixed(const Frame& message) noexcept;
    bool copy_fragments(const Frame& message, Spans payload, uint32_t& offset) noexcept;
    bool gather_fragments(const Frame& message, Spans payload, uint32_t& offset) noexcept;
    Header header_at(const Frame& message, uint32_t offset) const noexcept;
    std::byte* put_sequel(std::byte* out, const Frame& message) const noexcept;
    void count(const Frame& message) noexcept;
    void probe() noexcept;
    void push_probe() noexcept;

    Outbox& outbox_;
    OpenRequests& open_;
    bool crc_ = false;
    bool dapple_ = false;
    bool can_probe_ = false;
    uint8_t reads_out_ = 0;
    uint32_t longest_payload_ = 0;

    uint32_t send_msn_ = 1;
    uint32_t atomic_response_msn_ = 1;
    Ack ack_;  // the last sent
    ControlState control_;
    bool mid_message_ = false;
    bool refused_read_ = false;

    // A foreign peer acknowledges nothing, but it answers a Read only after executing all before
    // it. These count requests as Ack does.
    bool probing_ = false;
    uint32_t pushed_ = 0;
    uint32_t covered_ = 0;  // by a read or a probe
    uint32_t written_ = 0;
};

}  // namespace dapple::soft::iwarp
