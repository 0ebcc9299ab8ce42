#include "tests/iwarp/transcript.hpp"

#include <algorithm>
#include <cstdarg>
#include <cstdio>

namespace dapple::test::iwarp {

std::string digest(Bytes payload) {
    const std::string_view view(reinterpret_cast<const char*>(payload.data()), payload.size());
    return view.size() <= 16 ? std::string(view)
                             : std::to_string(std::hash<std::string_view>()(view));
}

Transcript::Transcript(bool crc, bool control_writes) {
    parser_.check_crcs(crc);
    parser_.accept_control_writes(control_writes);
}

void Transcript::feed_erratically(Bytes stream, const Chooser& choose) {
    choose_ = &choose;
    while (!stream.empty()) {
        constexpr std::array<size_t, 4> scales = {1, 30, 3000, 100'000};
        const size_t size = std::min(stream.size(), 1 + choose(scales[choose(scales.size())]));
        const size_t direct = choose(2) == 0 ? receive_direct(stream.first(size)) : 0;
        if (!parser_.feed(stream.subspan(direct, size - direct))) break;
        stream = stream.subspan(size);
    }
    choose_ = nullptr;
}

// Does what a scattered read would.
size_t Transcript::receive_direct(Bytes piece) {
    std::array<iovec, soft::max_segments> room{};
    const soft::Spans buffers = parser_.direct_buffers(room);
    size_t done = 0;
    for (const iovec& span : buffers) {
        const size_t part = std::min(span.iov_len, piece.size() - done);
        std::copy_n(piece.data() + done, part, static_cast<std::byte*>(span.iov_base));
        done += part;
    }
    if (!buffers.empty()) parser_.commit_direct(buffers, done);
    return done;
}

soft::Spans Transcript::placement(const Frame& frame, uint32_t offset, uint32_t length,
                                  std::span<iovec> out) noexcept {
    if (choose_ == nullptr || (*choose_)(16) == 15) return {};
    if (offset + length + soft::tail_size > frame.length) tail_was_placed = true;
    payload_.resize(frame.length);
    const size_t cut = (*choose_)(length + 1);
    out[0] = {payload_.data() + offset, cut};
    out[1] = {payload_.data() + offset + cut, length - cut};
    return out.first(2);
}

bool Transcript::on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept {
    constexpr std::array names = {"send",      "write",        "immediate",     "read",
                                  "fetch_add", "compare_swap", "read_response", "atomic_response"};
    bytes_placed += placed;
    payload_.resize(placed);
    payload_.insert(payload_.end(), rest.begin(), rest.end());

    std::string& line = lines.emplace_back(names.at(static_cast<size_t>(frame.type)));
    const auto field = [&](const char* name, uint64_t value) {
        if (value != 0) line.append(" ").append(name).append("=").append(std::to_string(value));
    };
    if (!frame.last) line += " more";
    if (frame.solicited) line += " solicited";
    if (frame.invalidates) line += " invalidates";
    field("length", frame.length);
    field("key", frame.key);
    field("address", frame.address);
    field("immediate", frame.immediate);
    field("operand", frame.operand);
    field("swap", frame.swap);
    field("reply_key", frame.reply_key);
    field("reply_address", frame.reply_address);
    if (!payload_.empty()) line.append(" ").append(digest(payload_));
    payload_.clear();
    return true;
}

bool Transcript::on_response(const soft::iwarp::OpenRequest& /*request*/, const Frame& frame,
                             uint32_t placed, Bytes rest) noexcept {
    return on_frame(frame, placed, rest);
}

bool Transcript::on_hello(uint16_t version) noexcept { return say("hello %u", version); }

bool Transcript::on_nudge_address(soft::NudgeAddress address) noexcept {
    return say("nudge %u %llx", address.port, static_cast<unsigned long long>(address.token));
}

bool Transcript::on_ack(soft::Ack ack) noexcept {
    return say("ack %u %u", ack.executed, ack.credits);
}

bool Transcript::on_control(soft::ControlState control) noexcept {
    return say("control %u %d %d", control.wanted, control.closing, control.drained);
}

void Transcript::on_terminate(soft::iwarp::Cause cause) noexcept {
    say("terminate %04x", static_cast<unsigned>(cause));
}

void Transcript::on_error(soft::iwarp::Cause cause) noexcept {
    say("error %04x", static_cast<unsigned>(cause));
}

bool Transcript::say(const char* format, ...) {
    std::array<char, 64> line{};
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(line.data(), line.size(), format, arguments);
    va_end(arguments);
    lines.emplace_back(line.data());
    return true;
}

}  // namespace dapple::test::iwarp
