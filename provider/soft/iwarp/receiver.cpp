#include "provider/soft/iwarp/receiver.hpp"

#include <algorithm>
#include <cerrno>

#include "provider/soft/iwarp/socket.hpp"

namespace dapple::soft::iwarp {
namespace {

// On the caller's stack: a 16 KiB message with its framing and a notice.
constexpr size_t read_ahead_size = 16 * 1024 + 128;
// Enough to finish one FPDU of a long message and learn where the next one goes.
constexpr size_t bridge_size = tail_size + longest_trailer + untagged_header_size;
constexpr size_t intake_budget = 1024 * 1024;

// False unless `result` is a count of bytes.
bool record(Intake& intake, ssize_t result) noexcept {
    if (result > 0) {
        intake.any = true;
    } else if (result != -EAGAIN) {
        intake.ended = true;
        intake.error = static_cast<int>(-result);
    }
    return result > 0;
}

}  // namespace

Intake take_input(int socket, Parser& parser) noexcept {
    alignas(cache_line) std::array<std::byte, read_ahead_size> buffer;
    std::array<iovec, max_segments + 1> spans;
    Intake intake;
    for (size_t total = 0; total < intake_budget;) {
        const Spans landing = parser.landing(std::span(spans).first(max_segments));
        size_t direct = 0;
        size_t ahead = buffer.size();
        ssize_t result = 0;
        if (landing.empty()) {
            result = tcp::receive(socket, buffer);
        } else {
            for (size_t i = 0; i < landing.size(); ++i) {
                spans[i] = landing[i];
                direct += landing[i].iov_len;
            }
            if (parser.message_continues()) ahead = bridge_size;
            spans[landing.size()] = {buffer.data(), ahead};
            result = tcp::receive(socket, Spans(spans.data(), landing.size() + 1));
        }
        if (!record(intake, result)) break;

        const auto got = static_cast<size_t>(result);
        if (direct != 0) parser.landed(landing, std::min(got, direct));
        if (got > direct && !parser.feed({buffer.data(), got - direct})) break;
        // A short read has emptied the socket.
        if (got < direct + ahead) break;
        total += got;
    }
    return intake;
}

Intake take_within_fpdu(int socket, Parser& parser) noexcept {
    std::array<std::byte, longest_fixed_fpdu> buffer;
    const size_t most = std::min<size_t>(buffer.size(), parser.wanted());
    const ssize_t result = tcp::receive(socket, std::span(buffer).first(most));
    Intake intake;
    if (record(intake, result)) parser.feed({buffer.data(), static_cast<size_t>(result)});
    return intake;
}

}  // namespace dapple::soft::iwarp
