// Turns a stream of FPDUs into frames. It makes no system call, trusts nothing that it reads, and
// gives the same result wherever the stream is cut.
#pragma once

#include <array>

#include "provider/soft/iwarp/open_requests.hpp"
#include "provider/soft/iwarp/terminate.hpp"
#include "provider/soft/memory/block_pool.hpp"

namespace dapple::soft::iwarp {

// Receives the parser's output. Every call but placement() comes after the FPDU's CRC has passed.
// The parser stops for good when a call returns false, and after on_terminate() or on_error().
class ParserSink {
public:
    // These follow LinkOwner's rules. The address of a Send or a read response is its offset in the
    // message.
    virtual Spans placement(const Frame& frame, uint32_t offset, uint32_t length,
                            std::span<iovec> out) noexcept = 0;
    virtual bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept = 0;
    virtual bool on_response(const OpenRequest& request, const Frame& frame, uint32_t placed,
                             Bytes rest) noexcept = 0;
    virtual bool on_hello(uint16_t version) noexcept = 0;
    virtual bool on_nudge_address(NudgeAddress address) noexcept = 0;
    virtual bool on_ack(Ack ack) noexcept = 0;
    virtual bool on_control(ControlState control) noexcept = 0;

    virtual void on_terminate(Cause cause) noexcept = 0;
    // The stream is bad or, with Cause::local_catastrophe, memory has run out.
    virtual void on_error(Cause cause) noexcept = 0;

protected:
    ~ParserSink() = default;
};

class Parser : NonCopyable {
public:
    Parser(ParserSink& sink, OpenRequests& open, BlockPool& pool) noexcept
        : sink_(sink), open_(open), pool_(pool) {}

    void check_crcs(bool on) noexcept { crc_ = on; }
    void accept_control_writes(bool on) noexcept { control_writes_ = on; }

    // Consumes all of `input`, passing up every FPDU that it completes. Returns false once the
    // parser has stopped.
    bool feed(Bytes input) noexcept;

    // Returns buffers that the stream's next bytes may be received into directly, bypassing feed(),
    // or none. They cover part of a long payload, never its tail. `out` has room for max_segments.
    Spans direct_buffers(std::span<iovec> out) noexcept;
    // Records that the first `count` bytes of what direct_buffers() just returned have been filled.
    void commit_direct(Spans buffers, size_t count) noexcept;

    // Counts the bytes left of the current FPDU, as far as they are known. This is never zero.
    uint32_t wanted() const noexcept;
    // Whether the current FPDU's message goes on after it.
    bool message_continues() const noexcept { return in_body_ && !header_.last; }
    bool is_amid_fpdu() const noexcept { return raw_size_ != 0; }
    // Returns the part of the FPDU that a Terminate should quote. Valid during a call to the sink.
    Bytes echo() const noexcept { return {raw_.data(), echo_size_}; }

private:
    // A message whose segments are arriving.
    struct Message {
        bool open = false;
        Op op = Op::write;
        uint32_t stag = 0;
        uint64_t offset = 0;  // the offset that its next segment must have
    };

    // The inline buffer must hold any payload that RDMAP interprets. A payload this short is also
    // not worth placing directly.
    static constexpr uint32_t inline_size = 128;

    bool take_header(Bytes& input) noexcept;
    bool take_body(Bytes& input) noexcept;
    uint32_t placeable() const noexcept;
    Spans ask_destination(uint32_t length, std::span<iovec> out) noexcept;
    std::byte* keep() noexcept;
    bool finish(const std::byte* rest) noexcept;
    bool stop(Cause cause) noexcept;

    // These are in parser_checks.cpp.
    bool read_header() noexcept;
    bool check_tagged(const Message& message) noexcept;
    bool check_untagged(const Message& message, uint32_t queue) noexcept;
    bool check_control_write() noexcept;
    bool deliver(Bytes rest) noexcept;
    bool deliver_control_write(FieldReader fields) noexcept;
    bool deliver_read_request(Bytes payload) noexcept;
    bool deliver_atomic_request(FieldReader fields) noexcept;
    bool deliver_response(Bytes rest) noexcept;

    ParserSink& sink_;
    OpenRequests& open_;
    BlockPool& pool_;
    bool crc_ = false;
    bool control_writes_ = false;
    bool stopped_ = false;

    // A peer may interleave the segments of one message of each kind.
    Message untagged_;
    Message write_;
    Message read_response_;
    std::array<uint32_t, queue_count> next_msn_{1, 1, 1, 1};

    // The current FPDU. Its body is `placed_` bytes at their placement, then `kept_` held here.
    bool in_body_ = false;
    bool is_control_write_ = false;
    bool placing_ = false;
    uint8_t raw_size_ = 0;
    uint8_t echo_size_ = 0;
    uint32_t placed_ = 0;
    uint32_t kept_ = 0;
    Crc sum_;
    Header header_{};
    Frame frame_{};
    std::array<std::byte, longest_echo> raw_{};
    std::array<std::byte, inline_size + longest_trailer> inline_buffer_{};
    BlockPool::Block block_;
};

}  // namespace dapple::soft::iwarp
