// The layout of the message of scm and ucm, and the mistakes of uDAPL 2.1.10 that are tolerated.
#include <algorithm>
#include <vector>

#include "provider/openib_common/message.hpp"
#include "tests/support/test.hpp"

namespace dapple::verbs::cm {
namespace {

using Octets = std::vector<std::byte>;
using enum StreamInput::State;

void put(Octets& out, size_t offset, std::initializer_list<int> values) {
    for (const int value : values) out.at(offset++) = static_cast<std::byte>(value);
}

// A request with the private data "hi", written out by its offsets.
Octets request(size_t header_size = 148) {
    Octets bytes(header_size + 2);
    put(bytes, 0, {0, 9, 0, 1, 0x11, 0x12, 0x21, 0x22, 0, 0, 0, 3, 0, 0, 0, 4, 0, 2});
    put(bytes, 20, {0, 0, 0, 5, 0, 0, 0, 6, 7, 0, 0, 8, 3});
    put(bytes, 38, {0, 9, 0, 0x0a, 0x0b, 0x0c, 0xfe, 0x80});
    put(bytes, 63, {2});
    put(bytes, header_size, {'h', 'i'});
    return bytes;
}

std::string data_of(const Message& message) {
    const Bytes data = message.data.bytes();
    return {reinterpret_cast<const char*>(data.data()), data.size()};
}

Message from_datagram(const Octets& bytes) {
    const std::optional<Message> message = decode_datagram(bytes);
    CHECK(message.has_value());
    return message.value_or(Message());
}

DAPPLE_TEST(every_field_is_at_udapls_offset) {
    const Message message = from_datagram(request());
    CHECK_EQUAL(Op::request, message.op);
    CHECK(message.source_port == 0x1112 && message.destination_port == 0x2122);
    CHECK(message.source_qpn == 3 && message.destination_qpn == 4);
    CHECK(message.source_id == 5 && message.destination_id == 6);
    CHECK(message.reads_in == 7 && message.resends == 8 && message.mtu == 3);
    CHECK(message.source.lid == 9 && message.source.qpn == 0x0a0b0c);
    CHECK(message.source.gid[1] == std::byte{0x80} && message.source.type == QpType::rc);
    CHECK_EQUAL("hi", data_of(message));
    Message::Buffer buffer;
    CHECK(std::ranges::equal(request(), message.encode(buffer)));
}

DAPPLE_TEST(a_stream_is_incomplete_until_its_last_byte) {
    const Octets bytes = request();
    for (size_t size = 0; size < bytes.size(); ++size) {
        CHECK_EQUAL(incomplete, decode_stream(Bytes(bytes).first(size)).state);
    }
    CHECK_EQUAL("hi", data_of(decode_stream(bytes).message));
}

DAPPLE_TEST(the_long_header_is_read_in_an_old_version_and_in_a_second_attempt) {
    Octets bytes = request(150);
    CHECK_EQUAL("hi", data_of(decode_stream(bytes).message));
    CHECK_EQUAL(0, decode_stream(bytes).message.padding_on_stream());
    put(bytes, 0, {0, 6});
    CHECK_EQUAL(incomplete, decode_stream(Bytes(bytes).first(150)).state);
    const Message old = decode_stream(bytes).message;
    CHECK_EQUAL("hi", data_of(old));
    CHECK_EQUAL(2, old.padding_on_stream());
    CHECK(old.reads_in == 0 && old.mtu == 0);
}

DAPPLE_TEST(a_datagram_has_no_more_data_than_its_length_allows) {
    Octets bytes = request();
    put(bytes, 16, {0, 60});
    CHECK_EQUAL("hi", data_of(from_datagram(bytes)));
    bytes.resize(147);
    CHECK(!decode_datagram(bytes));
}

DAPPLE_TEST(a_bad_version_operation_size_qpn_or_type_is_malformed) {
    for (const auto& [offset, value] :
         {std::pair(1, 5), {3, 0}, {3, 8}, {17, 69}, {40, 1}, {63, 3}}) {
        const test::Context context("offset ", offset);
        Octets bytes = request();
        put(bytes, offset, {value});
        CHECK_EQUAL(malformed, decode_stream(bytes).state);
    }
    CHECK_EQUAL(malformed, decode_stream(std::as_bytes(std::span("GET", 4))).state);
}

DAPPLE_TEST(a_copied_request_does_not_agree_to_the_routed_gid) {
    Message offer = from_datagram(request());
    offer.routed_gid = gid_of(Address::loopback(AF_INET));
    Message::Buffer buffer;
    const Bytes encoded = offer.encode(buffer);
    Octets bytes(encoded.begin(), encoded.end());
    CHECK(from_datagram(bytes).routed_gid == offer.routed_gid);
    put(bytes, 3, {2});
    CHECK(!from_datagram(bytes).routed_gid);
}

}  // namespace
}  // namespace dapple::verbs::cm
