// Feeds scm's parser a stream, a piece at a time. It decides within one buffer, and what it accepts
// survives being encoded and decoded again.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstdlib>

#include "provider/openib_common/message.hpp"

using namespace dapple;
using namespace dapple::verbs::cm;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    FuzzedDataProvider input(data, size);
    const auto piece = input.ConsumeIntegralInRange<size_t>(1, UINT8_MAX);
    std::vector<std::byte> stream = input.ConsumeRemainingBytes<std::byte>();
    // The zeros let a short input reach the fields behind the header's length check.
    stream.resize(sizeof(Message::Buffer));

    StreamInput result{StreamInput::State::incomplete};
    for (size_t arrived = 0; result.state == StreamInput::State::incomplete;) {
        if (arrived == stream.size()) std::abort();
        arrived = std::min(arrived + piece, stream.size());
        // The copy has the exact size, so that the sanitizer sees a read beyond it.
        result = decode_stream(std::vector(stream.data(), stream.data() + arrived));
    }
    if (result.state == StreamInput::State::malformed) return 0;

    socket_address(result.message.destination);
    Message::Buffer first;
    Message::Buffer second;
    const Bytes encoded = result.message.encode(first);
    const StreamInput again = decode_stream(encoded);
    if (again.state != StreamInput::State::complete ||
        !std::ranges::equal(encoded, again.message.encode(second))) {
        std::abort();
    }
    return 0;
}
