// Parses the input both as records and as a setup message. What is accepted stays within the input
// and the limits, and means the same when it is written again.
#include <cstdlib>

#include "provider/soft/flow/records.hpp"
#include "provider/soft/flow/setup.hpp"

namespace {

using namespace dapple;
using namespace dapple::soft;
using namespace dapple::soft::flow;

void insist(bool condition) {
    if (!condition) std::abort();
}

void check_frame(const Record& record, Bytes bytes) {
    constexpr size_t after_flags = 2;
    const size_t size = header_size(record.frame.type);
    insist(size + record.payload.size() == record.size);
    std::vector<std::byte> header(size);
    put_frame(header.data(), record.frame, record.ack);
    insist(std::ranges::equal(Bytes(header).subspan(after_flags),
                              bytes.first(size).subspan(after_flags)));
}

void parse_records(Bytes bytes, size_t bytes_to_come) {
    while (!bytes.empty()) {
        const Record record = Record::parse(bytes, bytes.size() + bytes_to_come);
        if (record.kind == Record::Kind::malformed) return;
        // A reader would wait for ever for more of a block that is whole.
        if (record.kind == Record::Kind::incomplete) return insist(bytes_to_come != 0);
        insist(record.size != 0 && record.size <= bytes.size());
        if (record.kind == Record::Kind::frame) check_frame(record, bytes);
        bytes = bytes.subspan(record.size);
    }
}

// The fuzzer could not find the checksum, so it is added here.
void parse_setup(std::vector<std::byte> bytes) {
    if (bytes.size() >= checksum_size) seal(bytes, Checksum::crc32c);
    const std::optional<SetupMessage> message = SetupMessage::parse(bytes);
    if (!message) return;
    const std::vector<std::byte> encoded = message->encode();
    const std::optional<SetupMessage> again = SetupMessage::parse(encoded);
    insist(encoded.size() <= bytes.size() && again && again->encode() == encoded);

    std::vector<PortAddress> ports(message->offers.size());
    std::ranges::transform(message->offers, ports.begin(), &SetupMessage::Offer::port);
    insist(pair_ports(ports, ports, true).size() == ports.size());
    insist(pair_ports(ports, ports, false).size() <= ports.size());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const Bytes bytes = std::as_bytes(std::span(data, size));
    for (const size_t bytes_to_come : {0, 1, 60'000}) parse_records(bytes, bytes_to_come);
    parse_setup({bytes.begin(), bytes.end()});
    return 0;
}
