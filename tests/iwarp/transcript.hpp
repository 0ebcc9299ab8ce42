// A parser, and a record of all that it passes up. The record does not depend on how much of a
// payload was placed directly, so it must be the same however the stream is fed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "provider/soft/iwarp/parser.hpp"

namespace dapple::test::iwarp {

class Transcript final : soft::iwarp::ParserSink {
public:
    // Returns a number below its argument.
    using Chooser = std::function<size_t(size_t)>;

    explicit Transcript(bool crc, bool control_writes = true);

    void feed(Bytes stream) { parser_.feed(stream); }
    // In pieces, through feed() and direct_buffers(), with destinations split or refused.
    void feed_erratically(Bytes stream, const Chooser& choose);

    soft::iwarp::OpenRequests open;
    std::vector<std::string> lines;
    size_t bytes_placed = 0;
    bool tail_was_placed = false;

private:
    using Frame = soft::Frame;

    size_t receive_direct(Bytes piece);

    soft::Spans placement(const Frame& frame, uint32_t offset, uint32_t length,
                          std::span<iovec> out) noexcept override;
    bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept override;
    bool on_response(const soft::iwarp::OpenRequest& request, const Frame& frame, uint32_t placed,
                     Bytes rest) noexcept override;
    bool on_hello(uint16_t version) noexcept override;
    bool on_nudge_address(soft::NudgeAddress address) noexcept override;
    bool on_ack(soft::Ack ack) noexcept override;
    bool on_control(soft::ControlState control) noexcept override;
    void on_terminate(soft::iwarp::Cause cause) noexcept override;
    void on_error(soft::iwarp::Cause cause) noexcept override;

    [[gnu::format(printf, 2, 3)]] bool say(const char* format, ...);

    soft::BlockPool pool_;
    soft::BlockPool::Reservation blocks_{pool_, 3};
    soft::iwarp::Parser parser_{*this, open, pool_};
    std::vector<std::byte> payload_;
    const Chooser* choose_ = nullptr;
};

// How a line shows a payload: short ones as they are, long ones by a hash.
std::string digest(Bytes payload);

}  // namespace dapple::test::iwarp
