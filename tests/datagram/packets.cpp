// The wire formats, and what the software provider makes of packets that are late or wrong.
#include <unistd.h>

#include "extensions/ud/message.hpp"
#include "provider/soft/udp/packet.hpp"
#include "tests/datagram/station.hpp"

namespace dapple::test {
namespace {

using ib::ud::Message;
using soft::udp::Packet;
using soft::udp::PortMapping;

std::string in_hex(Bytes bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string out;
    for (const std::byte byte : bytes) {
        out += {digits[std::to_integer<size_t>(byte) / 16],
                digits[std::to_integer<size_t>(byte) % 16]};
    }
    return out;
}

Bytes bytes_of(std::string_view characters) { return std::as_bytes(std::span(characters)); }

DAPPLE_TEST(the_layouts_are_those_of_the_manual) {
    Message::Buffer message;
    CHECK_EQUAL(
        "01010002"
        "0000000a0000000b"
        "0000000000000007"
        "0000000000000009"
        "0000000000000008"
        "6869",
        in_hex(
            Message{Message::Kind::request, {7, 9}, 8, {10, 11}, bytes_of("hi")}.encode(message)));
    Packet::Header header;
    CHECK_EQUAL(
        "44550101"
        "0000000000000005"
        "0000000a0000000b",
        in_hex(Packet{Packet::Kind::datagram, 5, {10, 11}}.encode(header)));
    CHECK_EQUAL(
        "44550102"
        "0000000000000005"
        "0000000000000006"
        "0000000000001234",
        in_hex(Packet{Packet::Kind::message, 5, {}, 6, 0x1234}.encode(header)));
    PortMapping::Buffer mapping;
    CHECK_EQUAL(
        "44550103"
        "0000000000000005"
        "0000000000001234"
        "abcd01",
        in_hex(PortMapping{5, 0x1234, 0xabcd, true}.encode(mapping)));
}

DAPPLE_TEST(a_message_may_be_padded_but_not_short_or_of_another_version) {
    Message::Buffer buffer{};
    const Bytes whole =
        Message{Message::Kind::accept, {1, 2}, 0, {}, bytes_of("abc")}.encode(buffer);
    CHECK_EQUAL("616263", in_hex(Message::decode(buffer).value().private_data));
    for (size_t size = 0; size < whole.size(); ++size) CHECK(!Message::decode(whole.first(size)));
    buffer[0] = std::byte{2};
    CHECK(!Message::decode(whole));
}

// Plays another IA by hand, toward one station of this process.
class HandMadePeer {
public:
    explicit HandMadePeer(Station& station) {
        const DatagramEndpoint asker{station.endpoint()};
        const Bytes lookup = soft::udp::lookup_request();
        asker.ask(station.listener.service,
                  {reinterpret_cast<const char*>(lookup.data()), lookup.size()});
        const Resolution answer(asker.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED));
        mapping = PortMapping::decode(bytes_of(answer.data)).value();
        const Address to = Address::loopback(AF_INET).with_port(mapping.port);
        CHECK_EQUAL(0, ::connect(socket_.get(), to.get(), to.size()));
    }

    void send_bytes(Bytes bytes) const {
        CHECK_EQUAL(bytes.size(), ::send(socket_.get(), bytes.data(), bytes.size(), 0));
    }
    void send(const Packet& packet) const {
        Packet::Header buffer;
        const Bytes header = packet.encode(buffer);
        std::vector<std::byte> bytes(header.begin(), header.end());
        bytes.insert(bytes.end(), packet.payload.begin(), packet.payload.end());
        send_bytes(bytes);
    }
    void send(const Message& message) const {
        Message::Buffer buffer;
        send({Packet::Kind::message,
              mapping.incarnation,
              {},
              99,
              mapping.qualifier,
              message.encode(buffer)});
    }
    Message expect(Message::Kind kind, Where where = {}) {
        check(becomes_ready(socket_.get()), "a message arrives", where);
        const ssize_t size = recv(socket_.get(), input_.data(), input_.size(), 0);
        const Packet packet = Packet::decode(Bytes(input_).first(size)).value();
        const Message message = Message::decode(packet.payload).value();
        check_equal(kind, message.kind, "the message's kind", where);
        return message;
    }

    PortMapping mapping;

private:
    Descriptor socket_ = Descriptor::open([] { return socket(AF_INET, SOCK_DGRAM, 0); });
    std::array<std::byte, 1024> input_{};
};

DAPPLE_IA_TEST(a_request_that_comes_again_gets_the_same_answer_and_no_event, on_soft) {
    using enum Message::Kind;
    Station station;
    HandMadePeer peer(station);
    const Message asked{request, {5, 1}, 1, {3, 4}};
    for (int i = 0; i < 2; ++i) {
        peer.send(asked);
        peer.expect(pending);
    }
    station.ep.accept(station.next_request(), "yes");
    CHECK_EQUAL(3, station.ep.expect(DAT_IB_UD_PASSIVE_REMOTE_AH).address.qpn);
    peer.expect(accept);
    station.listener.close();
    peer.send(asked);
    CHECK_EQUAL("796573", in_hex(peer.expect(accept).private_data));

    peer.send(Message{release, {5, 1}, 2});
    peer.send(asked);
    station.await_count("duplicate_requests", 3);
    CHECK_EQUAL(1, station.records());
    peer.send(Message{request, {5, 2}, 2});
    peer.expect(pending);
    peer.expect(refuse);
    peer.send(Message{release, {5, 2}, 3});
    station.listener.requests.expect_empty();
}

DAPPLE_IA_TEST(packets_for_an_earlier_process_or_endpoint_are_counted_and_not_delivered, on_soft) {
    Station station;
    HandMadePeer peer(station);
    peer.send(Message{Message::Kind::request, {5, 1}, 1});
    peer.expect(Message::Kind::pending);
    station.ep.accept(station.next_request());
    const Mailbox box = peer.expect(Message::Kind::accept).mailbox;
    peer.send(Message{Message::Kind::release, {5, 1}, 2});
    const Buffer in = station.buffer(100);
    station.ep.receive(in);

    const uint64_t now = peer.mapping.incarnation;
    constexpr auto datagram = Packet::Kind::datagram;
    peer.send({datagram, now + 1, box, 0, 0, bytes_of("a")});
    peer.send({datagram, now, {box.number + 1, box.key}, 0, 0, bytes_of("b")});
    peer.send({datagram, now, {box.number, box.key + 1}, 0, 0, bytes_of("c")});
    peer.send(Message{Message::Kind::accept, {6, 1}});
    peer.send({datagram, now, box, 0, 0, bytes_of("d")});
    station.ep.receives.expect_completion(0);
    CHECK_EQUAL('d', in.data[header_room]);
    CHECK_EQUAL(4, counter(station.ia, "stray_packets"));
}

DAPPLE_IA_TEST(nonsense_is_counted_and_harms_nothing, on_soft) {
    Station station;
    const HandMadePeer peer(station);
    const uint64_t now = peer.mapping.incarnation;
    const std::vector<std::byte> too_long(2 * size_t{soft::udp::mtu});
    peer.send_bytes({});
    peer.send_bytes(bytes_of("this is no packet of the software provider's"));
    peer.send_bytes(bytes_of("DU\2\1 of a version that is yet to come"));
    peer.send({Packet::Kind::datagram, now, {}, 0, 0, too_long});
    peer.send({Packet::Kind::message, now, {}, 0, 0, bytes_of("short")});
    peer.send(Message{Message::Kind{77}});
    station.await_count("malformed_frames", 6);
    const Resolved link = resolve(station.ep, station, station.ep);
    expect_delivery(station, station.ep, link.active.address, station, station.ep);
}

}  // namespace
}  // namespace dapple::test
