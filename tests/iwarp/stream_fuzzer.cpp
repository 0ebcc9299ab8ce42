// Fuzzes all that a peer can send: an MPA frame, and the FPDUs behind it. Besides not crashing,
// the parser must give the same result for the stream whole and in pieces.
//
// The first byte chooses the set-up: bit 0 a reply rather than a request, bit 1 no MPA frame at
// all, bit 2 CRCs, bit 3 no control writes. It also seeds the cuts.
#include <algorithm>
#include <cstdlib>

#include "provider/soft/iwarp/mpa.hpp"
#include "tests/iwarp/transcript.hpp"

namespace {

using namespace dapple;
using namespace dapple::soft::iwarp;
using dapple::test::iwarp::Transcript;

void insist(bool condition) {
    if (!condition) std::abort();
}

bool take_mpa_frame(MpaFrameReader& reader, Bytes& input, size_t step) {
    auto state = MpaFrameReader::State::incomplete;
    while (state == MpaFrameReader::State::incomplete && !input.empty()) {
        const size_t count = std::min({step, input.size(), reader.room().size()});
        insist(count != 0);
        std::copy_n(input.begin(), count, reader.room().begin());
        input = input.subspan(count);
        state = reader.advance(count);
    }
    return state == MpaFrameReader::State::complete;
}

// False if the connection would end here.
bool shake_hands(Role sender, Bytes& input) {
    MpaFrameReader reader(sender);
    MpaFrameReader slow_reader(sender);
    Bytes again = input;
    const bool complete = take_mpa_frame(reader, input, SIZE_MAX);
    insist(complete == take_mpa_frame(slow_reader, again, 1));
    if (!complete) return false;
    const MpaFrame& mpa_frame = reader.mpa_frame();
    insist(mpa_frame == slow_reader.mpa_frame() && input.size() == again.size());
    insist(reader.private_data().size() <= soft::max_connection_data);

    if (sender == Role::responder) {
        insist(negotiate(Role::initiator, make_request(false), mpa_frame).reads_out <=
               soft::max_reads);
        return !mpa_frame.rejected && !reply_error(mpa_frame);
    }
    // Whatever the request, our reply is one that we would accept.
    std::array<std::byte, longest_mpa_frame> frame{};
    Bytes reply(frame.data(),
                put_mpa_frame(frame.data(), make_reply(mpa_frame, false), reader.private_data()));
    MpaFrameReader initiator(Role::responder);
    insist(take_mpa_frame(initiator, reply, SIZE_MAX) && !reply_error(initiator.mpa_frame()));
    return true;
}

void expect_responses(Transcript& transcript) {
    transcript.open.add({OpenRequest::Kind::probe, 0, 0});
    transcript.open.add({OpenRequest::Kind::atomic, 0, 0});
    transcript.open.add({OpenRequest::Kind::read, 300, 1});
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    if (size == 0) return 0;
    const uint8_t setup = data[0];
    Bytes input = std::as_bytes(std::span(data + 1, size - 1));
    const Role sender = (setup & 1) != 0 ? Role::responder : Role::initiator;
    if ((setup & 2) == 0 && !shake_hands(sender, input)) return 0;

    Transcript whole((setup & 4) != 0, (setup & 8) == 0);
    Transcript split((setup & 4) != 0, (setup & 8) == 0);
    expect_responses(whole);
    expect_responses(split);
    whole.feed(input);
    uint64_t state = setup + size;
    split.feed_erratically(input, [&](size_t limit) {
        state = state * 6364136223846793005 + 1442695040888963407;
        return (state >> 33) % limit;
    });
    insist(whole.lines == split.lines && !split.tail_was_placed);
    return 0;
}
