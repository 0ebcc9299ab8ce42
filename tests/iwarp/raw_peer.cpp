#include "tests/iwarp/raw_peer.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cerrno>

namespace dapple::test::iwarp {
namespace {

void set_int_option(int socket, int level, int name, int value) {
    CHECK(setsockopt(socket, level, name, &value, sizeof value) == 0);
}

sockaddr_storage with_port(const Service& service) {
    sockaddr_storage address = service.address;
    // The port lies in the same place in both families.
    reinterpret_cast<sockaddr_in&>(address).sin_port = htons(service.qualifier);
    return address;
}

}  // namespace

RawPeer::RawPeer(const Service& service, Where where)
    : socket_(::socket(service.address.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const sockaddr_storage address = with_port(service);
    set_int_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
    check(::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
          "the raw peer connects", where);
}

RawPeer::~RawPeer() {
    if (socket_ >= 0) close(socket_);
}

void RawPeer::put(const Octets& octets, Where where) const {
    for (size_t done = 0; done < octets.size();) {
        check(becomes_ready(socket_, POLLOUT), "the link reads its input", where);
        const ssize_t sent =
            send(socket_, octets.data() + done, octets.size() - done, MSG_NOSIGNAL | MSG_DONTWAIT);
        check(sent > 0, "the raw peer can send", where);
        done += sent;
    }
}

void RawPeer::reset() {
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    CHECK(setsockopt(socket_, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once) == 0);
    close(std::exchange(socket_, -1));
}

Octets RawPeer::get(size_t count, Where where) const {
    Octets octets(count);
    for (size_t done = 0; done < count;) {
        check(becomes_ready(socket_), "the link sends something", where);
        const ssize_t got = recv(socket_, octets.data() + done, count - done, 0);
        check(got > 0, "the stream goes on", where);
        done += got;
    }
    return octets;
}

Octets RawPeer::get_mpa_frame(Where where) const {
    const Octets header = get(20, where);
    return header + get(header.number(18, 2), where);
}

Octets RawPeer::get_segment(Where where) const {
    const Octets length_field = get(2, where);
    const size_t length = length_field.number(0, 2);
    const Octets frame = length_field + get((length + 5) / 4 * 4 + 2, where);
    Octets segment = frame.slice(2, length);
    check_equal(fpdu(segment), frame, "the FPDU", where);
    return segment;
}

void RawPeer::answer_probe(Where where) const {
    const Octets request = get_segment(where);
    check_equal(hex("4141"), request.slice(0, 2), "the probe's control field", where);
    check_equal(0, request.number(30, 4), "the probe's size", where);
    put_segment(tagged(op::read_response, request.number(18, 4), request.number(22, 8)), where);
}

Octets RawPeer::expect_terminate(uint16_t code, Where where) const {
    const Octets segment = get_segment(where);
    check_equal(terminate(code).slice(0, 20),
                segment.slice(0, std::min<size_t>(20, segment.size())), "the Terminate", where);
    expect_end(where);
    return segment.slice(18, segment.size() - 18);
}

void RawPeer::expect_end(Where where) const {
    check(becomes_ready(socket_), "the link closes the connection", where);
    char extra = 0;
    const ssize_t got = recv(socket_, &extra, 1, 0);
    check(got == 0 || (got < 0 && errno == ECONNRESET), "nothing comes before the end", where);
}

bool RawPeer::has_input() const { return becomes_ready(socket_, POLLIN, {}); }

RawListener::RawListener(int segment_size)
    : listening_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    auto& host = reinterpret_cast<sockaddr_in&>(service.address);
    host.sin_family = AF_INET;
    host.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    service.qualifier = qualifier_.value();
    const sockaddr_storage address = with_port(service);
    const int socket = listening_.socket();
    set_int_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    if (segment_size != 0) set_int_option(socket, IPPROTO_TCP, TCP_MAXSEG, segment_size);
    CHECK(bind(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    CHECK(listen(socket, 8) == 0);
}

RawPeer RawListener::accept(Where where) const {
    check(becomes_ready(listening_.socket()), "the link connects", where);
    return RawPeer(accept4(listening_.socket(), nullptr, nullptr, SOCK_CLOEXEC));
}

ForeignConnection::ForeignConnection(Adapter& adapter, uint16_t peer_ird, Where where)
    : endpoint(adapter.endpoint({}, where)) {
    Listener listener(adapter, 8, where);
    peer = RawPeer(listener.service, where);
    peer.put(mpa_request(0x50, 2, write_rtr_words(peer_ird, 8)), where);
    CHECK_OK(dat_cr_accept(listener.next_request(where), endpoint.handle, 0, nullptr));
    check_equal(mpa_reply(0x50, 2, write_rtr_words(32, peer_ird)), peer.get_mpa_frame(where),
                "the reply", where);
    peer.put_segment(tagged(op::write, 1, 0), where);
    endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    listener.close(where);
}

Octets write_rtr_words(uint16_t ird, uint16_t ord) {
    return big_endian(0x8000 | ird, 2) + big_endian(0x8000 | ord, 2);
}

Octets contents(const Buffer& buffer) { return copy_of(buffer.data, buffer.data + buffer.size); }

uint64_t address_of(const Buffer& buffer) { return buffer.remote().virtual_address; }

}  // namespace dapple::test::iwarp
