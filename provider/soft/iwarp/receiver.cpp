#include "provider/soft/iwarp/receiver.hpp"

#include <algorithm>
#include <cerrno>

#include "provider/soft/iwarp/socket.hpp"

namespace dapple::soft::iwarp {
namespace {

// A read-ahead holds a 16 KiB message with its framing and a control write.
constexpr size_t read_ahead_size = 16 * 1024 + 128;
// This much read-ahead finishes one FPDU of a long message and gets the next one's header.
constexpr size_t next_header_read_ahead = tail_size + longest_trailer + untagged_header_size;
constexpr size_t input_budget = 512 * 1024;

// Records the result of a receive call, and returns true if bytes arrived.
bool record(InputResult& input, ssize_t result) noexcept {
    if (result > 0) {
        input.any = true;
    } else if (result != -EAGAIN) {
        input.ended = true;
        input.error = static_cast<int>(-result);
    }
    return result > 0;
}

}  // namespace

InputResult take_input(int socket, Parser& parser, std::byte* block,
                       const FrameSink& sink) noexcept {
    const std::span buffer(block, read_ahead_size);
    std::array<iovec, max_segments + 1> spans;
    InputResult input;
    for (size_t total = 0; !input.more && sink.wants_input();) {
        const Spans buffers = parser.direct_buffers(std::span(spans).first(max_segments));
        size_t direct = 0;
        size_t ahead = buffer.size();
        ssize_t result = 0;
        if (buffers.empty()) {
            result = tcp::receive(socket, buffer);
        } else {
            for (size_t i = 0; i < buffers.size(); ++i) {
                spans[i] = buffers[i];
                direct += buffers[i].iov_len;
            }
            if (parser.message_continues()) ahead = next_header_read_ahead;
            spans[buffers.size()] = {buffer.data(), ahead};
            result = tcp::receive(socket, Spans(spans.data(), buffers.size() + 1));
        }
        if (!record(input, result)) break;

        const auto got = static_cast<size_t>(result);
        if (direct != 0) parser.commit_direct(buffers, std::min(got, direct));
        if (got > direct && !parser.feed({buffer.data(), got - direct})) break;
        // A short read has emptied the socket.
        if (got < direct + ahead) break;
        input.more = (total += got) >= input_budget;
    }
    return input;
}

InputResult take_within_fpdu(int socket, Parser& parser) noexcept {
    std::array<std::byte, longest_fixed_fpdu> buffer;
    const size_t limit = std::min<size_t>(buffer.size(), parser.wanted());
    const ssize_t result = tcp::receive(socket, std::span(buffer).first(limit));
    InputResult input;
    if (record(input, result)) parser.feed({buffer.data(), static_cast<size_t>(result)});
    return input;
}

}  // namespace dapple::soft::iwarp
