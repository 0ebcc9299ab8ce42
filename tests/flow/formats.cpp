// Packets, records and setup messages, against the layouts in dapple-flow(7).
#include "provider/soft/flow/records.hpp"
#include "provider/soft/flow/setup.hpp"
#include "tests/support/test.hpp"

namespace dapple::soft::flow {
namespace {

using Octets = std::vector<std::byte>;

// Spaces only set the fields apart.
Octets from_hex(std::string digits) {
    std::erase(digits, ' ');
    Octets bytes;
    for (size_t i = 0; i < digits.size(); i += 2) {
        bytes.push_back(static_cast<std::byte>(std::stoi(digits.substr(i, 2), nullptr, 16)));
    }
    return bytes;
}

Octets with_byte(Octets bytes, size_t offset, uint8_t value) {
    bytes.at(offset) = std::byte{value};
    return bytes;
}

template <typename T>
T must(std::optional<T> parsed, test::Where where = {}) {
    if (!parsed) test::fail("it was taken for malformed", where);
    return *std::move(parsed);
}

// ---- Packets

Octets sample_packet() {
    return from_hex(
        "00000000 01 02 03 01 1122334455667788 0000000000000005 0000000000000600"
        "0000000000000700 00000008 00000009 0000000a 000000000000000e 00000003 abcd");
}

DAPPLE_TEST(a_packet_has_the_documented_layout) {
    Acknowledgement ack{.received = 0x700, .room = 8, .marks = 9, .delay_us = 10, .numbers = {}};
    CHECK(ack.numbers.insert({11, 14}));
    const Header header{Header::Kind::data, 2, ConnectionId{0x1122334455667788}, 5, 0x600, true};
    Octets bytes(sample_packet().size());
    std::ranges::copy(from_hex("abcd"), header.put(bytes.data(), &ack));
    CHECK(bytes == sample_packet());

    const Packet packet = must(Packet::parse(bytes));
    CHECK(std::ranges::equal(packet.payload, from_hex("abcd")));
    const Acknowledgement parsed = must(Acknowledgement::parse(packet.ack));
    Octets again(bytes.size());
    std::ranges::copy(packet.payload, packet.put(again.data(), &parsed));
    CHECK(again == bytes);
}

DAPPLE_TEST(the_checksum_is_crc32c_and_finds_any_changed_bit) {
    Octets bytes = from_hex("00000000 313233343536373839");
    seal(bytes, Checksum::crc32c);
    CHECK(bytes == from_hex("e3069283 313233343536373839"));
    CHECK(is_intact(bytes, Checksum::crc32c));
    for (size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
        Octets changed = bytes;
        changed[bit / 8] ^= static_cast<std::byte>(1 << bit % 8);
        CHECK(!is_intact(changed, Checksum::crc32c));
    }
    CHECK(!is_intact(Bytes(bytes).first(3), Checksum::crc32c));
}

DAPPLE_TEST(malformed_packets_are_refused) {
    Octets bytes = sample_packet();
    for (size_t size = 0; size < bytes.size() - 2; ++size) {
        CHECK(!Packet::parse(Bytes(bytes).first(size)));
    }
    for (const uint8_t kind : {0, 4}) CHECK(!Packet::parse(with_byte(bytes, 4, kind)));
    for (const size_t count : {16, 24}) CHECK(!Packet::parse(with_byte(bytes, count, 0x40)));
    for (const uint8_t range_size : {0, 14}) {
        const Octets changed = with_byte(bytes, 63, range_size);
        CHECK(!Acknowledgement::parse(must(Packet::parse(changed)).ack));
    }
    bytes.resize(largest_packet_size);
    CHECK(Packet::parse(bytes));
    CHECK(!Packet::parse(with_byte(bytes, 7, Acknowledgement::max_ranges + 1)));
    bytes.emplace_back();
    CHECK(!Packet::parse(bytes));
}

// ---- Records

Record::Kind kind_of(const Octets& bytes, size_t rest_of_block = StreamBuffer::block_size) {
    return Record::parse(bytes, rest_of_block).kind;
}

DAPPLE_TEST(frames_have_the_documented_layouts) {
    const std::pair<FrameType, const char*> layouts[] = {
        {FrameType::send, "02 01 0002 00000001 00000002 00000009 00000003 0000"},
        {FrameType::write,
         "03 01 0002 00000001 00000002 00000009 00000003 00000004 0000000000000005 0000"},
        {FrameType::immediate, "04 01 0000 00000001 00000002 00000004"},
        {FrameType::read, "05 01 0000 00000001 00000002 00000002 00000003 0000000000000005"},
        {FrameType::fetch_add,
         "06 01 0000 00000001 00000002 00000003 0000000000000005 0000000000000006"},
        {FrameType::compare_swap,
         "07 01 0000 00000001 00000002 00000003 0000000000000005 0000000000000006"
         "0000000000000007"},
        {FrameType::read_response, "08 01 0002 00000001 00000002 00000009 0000"},
        {FrameType::atomic_response, "09 01 0000 00000001 00000002 0000000000000006"}};
    for (const auto& [type, layout] : layouts) {
        const test::Context context(layout);
        const Octets expected = from_hex(layout);
        const Frame frame{.type = type,
                          .solicited = true,
                          .length = 2,
                          .key = 3,
                          .immediate = 4,
                          .address = 5,
                          .operand = 6,
                          .swap = 7,
                          .remaining = 9};
        Octets bytes(expected.size());
        CHECK_EQUAL(header_size(type), put_frame(bytes.data(), frame, {1, 2}) - bytes.data());
        CHECK(bytes == expected);

        const Record record = Record::parse(expected, expected.size());
        CHECK_EQUAL(Record::Kind::frame, record.kind);
        CHECK_EQUAL(expected.size(), record.size);
        CHECK_EQUAL(!frame.has_payload(), record.frame.last);
        Octets again(expected.size());
        put_frame(again.data(), record.frame, record.ack);
        CHECK(again == expected);

        CHECK_EQUAL(Record::Kind::malformed, kind_of(expected, expected.size() - 1));
        for (bytes.pop_back(); !bytes.empty(); bytes.pop_back()) {
            CHECK_EQUAL(Record::Kind::incomplete, kind_of(bytes));
        }
    }
}

DAPPLE_TEST(a_status_has_the_documented_layout) {
    const ControlState control{.wanted = 3, .closing = true, .polling = true};
    Octets bytes(16);
    put_status(bytes.data(), {1, 2}, control);
    CHECK(bytes == from_hex("01 09 0000 00000001 00000002 00000003"));
    CHECK(Record::parse(bytes, bytes.size()).control == control);
}

DAPPLE_TEST(padding_is_zero_and_runs_to_the_end_of_its_block) {
    Octets bytes = from_hex("ffffff");
    put_padding(bytes);
    CHECK(bytes == Octets(3));
    CHECK_EQUAL(Record::Kind::padding, kind_of(bytes, 3));
    CHECK_EQUAL(Record::Kind::incomplete, kind_of(bytes, 4));
}

DAPPLE_TEST(malformed_records_are_refused) {
    for (const char* record :
         {"0a",                                                    // an unknown code
          "04 02 0000 00000001 00000002 00000004",                 // only a Send invalidates
          "02 04 0000 00000001 00000002 00000000 00000003",        // or has immediate data
          "04 00 0001 00000001 00000002 00000004 00",              // a payload where none is due
          "02 00 0000 00000001 00000002 00000009 00000003",        // an empty early fragment
          "02 00 0001 00000001 00000002 00000007 00000003 00"}) {  // a split tail
        const test::Context context(record);
        CHECK_EQUAL(Record::Kind::malformed, kind_of(from_hex(record)));
    }
}

DAPPLE_TEST(a_last_word_carries_the_fault_and_the_counts) {
    Flow::LastWord word = to_last_word({.fault = Fault::wrong_zone, .ack = {5, 6}});
    CHECK(std::ranges::equal(word, from_hex("00000002 00000005 00000006")));
    CHECK_EQUAL(Fault::wrong_zone, from_last_word(word).fault);
    CHECK(from_last_word(word).ack == Ack{5, 6});
    word[0] = std::byte{1};
    CHECK_EQUAL(Fault::local, from_last_word(word).fault);
}

// ---- Setup

PortAddress ipv4(const std::string& hex) {
    PortAddress port{.kind = PortAddress::Kind::udp4, .packet_size = 1472};
    std::ranges::copy(from_hex("ffff" + hex), port.host.begin() + 10);
    return port;
}

Octets sealed(Octets bytes) {
    seal(bytes, Checksum::crc32c);
    return bytes;
}

Octets sample_accept() {
    return sealed(
        from_hex("00000000 44464c57 0000000000000010 01 03 20 01 0002 0102 0000000000000003"
                 "0000000000000004 01 05 00000000000000000000ffff0a000001 0006 00000007 00000008"
                 "05c0 00000009 abcd"));
}

DAPPLE_TEST(a_setup_message_has_the_documented_layout) {
    const Octets data = from_hex("abcd");
    const PortAddress port{PortAddress::Kind::udp4, ipv4("0a000001").host, 6, 7, 8, 1472, 9};
    const SetupMessage accept{.kind = SetupMessage::Kind::accept,
                              .to = ConnectionId{0x10},
                              .proof = 4,
                              .type_of_service = 0x20,
                              .nudges = {0x102, 3},
                              .offers = {{port, 5}},
                              .private_data = data};
    const Octets bytes = sample_accept();
    CHECK(accept.encode() == bytes);
    CHECK(must(SetupMessage::parse(bytes)).encode() == bytes);
    CHECK(!Packet::parse(bytes));
}

DAPPLE_TEST(malformed_setup_messages_are_refused) {
    const Octets bytes = sample_accept();
    CHECK(!SetupMessage::parse(with_byte(bytes, 18, 0)));
    // The magic number, two kinds, the count of offers, the data's length, and a packet size.
    const std::pair<size_t, uint8_t> changes[] = {{4, 0},  {17, 0}, {17, 9},
                                                  {19, 2}, {21, 3}, {68, 0}};
    for (const auto& [offset, value] : changes) {
        CHECK(!SetupMessage::parse(sealed(with_byte(bytes, offset, value))));
    }
    for (size_t size = checksum_size; size < bytes.size(); ++size) {
        CHECK(!SetupMessage::parse(sealed({bytes.data(), bytes.data() + size})));
    }
}

DAPPLE_TEST(a_request_pays_for_its_answers) {
    using Kind = SetupMessage::Kind;
    const Octets data(max_connection_data);
    SetupMessage accept{.kind = Kind::accept, .to = ConnectionId{0}, .private_data = data};
    accept.offers.assign(max_rails, {ipv4("0a000001"), 0});
    const SetupMessage pending{Kind::pending, ConnectionId{0}};
    Octets request = SetupMessage{Kind::request, ConnectionId{1}}.encode();
    CHECK_AT_MOST(request.size(), pending.encode().size() + accept.encode().size());
    CHECK(SetupMessage::parse(request));
    CHECK(!SetupMessage::parse(sealed(with_byte(request, 15, 0))));
    request.pop_back();
    CHECK(!SetupMessage::parse(sealed(request)));
}

std::string pairs_of(const std::vector<PortAddress>& own, const std::vector<PortAddress>& peers,
                     bool same_host = false) {
    std::string pairs;
    for (const Pairing& pair : pair_ports(own, peers, same_host)) {
        pairs += test::text("(", pair.own, ",", pair.peers, ")");
    }
    return pairs;
}

DAPPLE_TEST(ports_pair_one_to_one_by_kind_and_longest_prefix) {
    const PortAddress roce{PortAddress::Kind::roce};
    const PortAddress loopback = ipv4("7f000001");
    CHECK_EQUAL("(1,0)(0,1)", pairs_of({ipv4("0a000101"), ipv4("0a000201")},
                                       {ipv4("0a000202"), ipv4("0a000102")}));
    CHECK_EQUAL("(0,1)", pairs_of({ipv4("0a000101")}, {ipv4("0a000202"), ipv4("0a000102")}));
    CHECK_EQUAL("(0,0)(1,1)", pairs_of({roce, roce}, {roce, roce}));
    CHECK_EQUAL("", pairs_of({roce}, {ipv4("0a000102")}));
    CHECK_EQUAL("", pairs_of({loopback}, {loopback}));
    CHECK_EQUAL("(0,0)", pairs_of({loopback}, {loopback}, true));
}

}  // namespace
}  // namespace dapple::soft::flow
