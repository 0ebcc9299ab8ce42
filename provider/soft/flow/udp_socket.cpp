#include "provider/soft/flow/udp_socket.hpp"

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>

// This needs struct timespec.
#include <linux/errqueue.h>

#include "dat/common/status.hpp"

namespace dapple::soft::flow {
namespace {

// Linux has these from 4.18 and 5.0, and older C libraries do not name them.
constexpr int udp_segment = 103;
constexpr int udp_gro = 104;

bool set_int(int socket, int level, int name, int value) noexcept {
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

template <typename T>
void add_control(msghdr& message, int level, int type, T value) noexcept {
    auto* const header = reinterpret_cast<cmsghdr*>(static_cast<std::byte*>(message.msg_control) +
                                                    message.msg_controllen);
    header->cmsg_len = CMSG_LEN(sizeof value);
    header->cmsg_level = level;
    header->cmsg_type = type;
    std::memcpy(CMSG_DATA(header), &value, sizeof value);
    message.msg_controllen += CMSG_SPACE(sizeof value);
}

template <typename T>
std::optional<T> find_control(msghdr& message, int level, int type) noexcept {
    for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr;
         header = CMSG_NXTHDR(&message, header)) {
        if (header->cmsg_level != level || header->cmsg_type != type) continue;
        T value;
        std::memcpy(&value, CMSG_DATA(header), sizeof value);
        return value;
    }
    return std::nullopt;
}

}  // namespace

UdpSocket::UdpSocket(sa_family_t family)
    : family_(family), descriptor_(checked(open_udp_socket(family), "create a UDP socket")) {
    // One socket takes the bursts of all peers. The kernel lowers this to net.core.[rw]mem_max.
    constexpr int room = 4 << 20;
    set_int(descriptor(), SOL_SOCKET, SO_RCVBUF, room);
    set_int(descriptor(), SOL_SOCKET, SO_SNDBUF, room);
    set_option(IP_RECVERR, IPV6_RECVERR, 1);
    for (size_t index = 0; index < batch; ++index) reset_slot(index);
}

UdpSocket::UdpSocket(const PortRange& ports, const Address& local) : UdpSocket(local.family()) {
    address_ = ports.bind(descriptor(), local);
}

bool UdpSocket::bind(const Address& local) {
    address_ = local;
    if (::bind(descriptor(), local.get(), local.size()) == 0) return true;
    if (errno != EADDRINUSE) fail_errno("bind a UDP socket");
    return false;
}

bool UdpSocket::set_option(int ipv4_name, int ipv6_name, int value) noexcept {
    return family_ == AF_INET ? set_int(descriptor(), SOL_IP, ipv4_name, value)
                              : set_int(descriptor(), SOL_IPV6, ipv6_name, value);
}

void UdpSocket::prepare_for_data() noexcept {
    static_assert(IP_PMTUDISC_DO == IPV6_PMTUDISC_DO);
    set_option(IP_MTU_DISCOVER, IPV6_MTU_DISCOVER, IP_PMTUDISC_DO);
    set_option(IP_TOS, IPV6_TCLASS, IPTOS_ECN_ECT0);
    set_option(IP_RECVTOS, IPV6_RECVTCLASS, 1);
    set_int(descriptor(), SOL_UDP, udp_gro, 1);
    // A kernel that lacks segmentation would ignore the request in a send, and not refuse it.
    can_segment_ = set_int(descriptor(), SOL_UDP, udp_segment, 0);
}

uint32_t UdpSocket::receive_buffer_size() const noexcept {
    int size = 0;
    socklen_t length = sizeof size;
    getsockopt(descriptor(), SOL_SOCKET, SO_RCVBUF, &size, &length);
    return size;
}

// ---- Sending

int UdpSocket::send_message(const Address& to, Bytes bytes, uint16_t segment_size,
                            uint8_t type_of_service) noexcept {
    alignas(cmsghdr) std::array<std::byte, 2 * CMSG_SPACE(sizeof(int))> control{};
    iovec piece{const_cast<std::byte*>(bytes.data()), bytes.size()};
    msghdr message{};
    message.msg_name = const_cast<sockaddr*>(to.get());
    message.msg_namelen = to.size();
    message.msg_iov = &piece;
    message.msg_iovlen = 1;
    message.msg_control = control.data();
    if (segment_size != 0) add_control(message, SOL_UDP, udp_segment, segment_size);
    if (type_of_service != 0) {
        const int with_ecn = (type_of_service & ~IPTOS_ECN_MASK) | IPTOS_ECN_ECT0;
        add_control(message, family_ == AF_INET ? SOL_IP : SOL_IPV6,
                    family_ == AF_INET ? IP_TOS : IPV6_TCLASS, with_ecn);
    }
    // The kernel gives an ICMP error to the socket's next call, whichever peer that is for.
    constexpr int attempts = 3;
    for (int attempt = 0; attempt < attempts; ++attempt) {
        const long sent = message.msg_controllen != 0
                              ? syscall(SYS_sendmsg, descriptor(), &message, 0)
                              : syscall(SYS_sendto, descriptor(), bytes.data(), bytes.size(), 0,
                                        to.get(), to.size());
        if (sent >= 0) return 0;
        if (errno == EAGAIN || errno == ENOBUFS) break;
        has_errors_ = true;
    }
    return errno;
}

void UdpSocket::send_segments(const Address& to, Bytes datagrams, size_t segment_size,
                              uint8_t type_of_service) noexcept {
    const bool tries_batch = datagrams.size() > segment_size && can_segment_;
    if (tries_batch) {
        const int error = send_message(to, datagrams, segment_size, type_of_service);
        // IPsec and some devices refuse a batch with these two. So does a route with a small MTU.
        if (error != EIO && error != EINVAL) return;
    }
    while (!datagrams.empty()) {
        const Bytes one = datagrams.first(std::min(datagrams.size(), segment_size));
        if (send(to, one, type_of_service) != 0) return;
        datagrams = datagrams.subspan(one.size());
    }
    if (tries_batch) can_segment_ = false;
}

// ---- Receiving

void UdpSocket::reset_slot(size_t index) noexcept {
    Slot& slot = slots_[index];
    slot.buffer = {buffers_.data() + index * largest_datagram, largest_datagram};
    msghdr& message = messages_[index].msg_hdr;
    message.msg_name = slot.from.get();
    message.msg_namelen = sizeof slot.from;
    message.msg_iov = &slot.buffer;
    message.msg_iovlen = 1;
    message.msg_control = slot.control.data();
    message.msg_controllen = slot.control.size();
}

bool UdpSocket::receive(Receiver& receiver, uint32_t epoll_events) noexcept {
    if ((epoll_events & EPOLLERR) != 0) has_errors_ = true;
    const long count = syscall(SYS_recvmmsg, descriptor(), messages_.data(), batch, 0, nullptr);
    if (count < 0 && errno != EAGAIN) return has_errors_ = true;

    for (long index = 0; index < count; ++index) {
        msghdr& message = messages_[index].msg_hdr;
        const Slot& slot = slots_[index];
        const size_t size = messages_[index].msg_len;
        const int traffic_class =
            family_ == AF_INET ? find_control<uint8_t>(message, SOL_IP, IP_TOS).value_or(0)
                               : find_control<int>(message, SOL_IPV6, IPV6_TCLASS).value_or(0);
        const std::optional<int> segment_size = find_control<int>(message, SOL_UDP, udp_gro);
        receiver.on_datagram({{static_cast<std::byte*>(slot.buffer.iov_base), size},
                              segment_size ? static_cast<size_t>(*segment_size) : size,
                              IPTOS_ECN(traffic_class) == IPTOS_ECN_CE,
                              slot.from});
        reset_slot(index);
    }
    if (count == batch) return true;
    return has_errors_.load(std::memory_order_relaxed) && receive_errors(receiver);
}

bool UdpSocket::receive_errors(Receiver& receiver) noexcept {
    constexpr int max_errors = 64;
    has_errors_ = false;
    for (int count = 0; count < max_errors; ++count) {
        msghdr message = messages_[0].msg_hdr;
        const long size = syscall(SYS_recvmsg, descriptor(), &message, MSG_ERRQUEUE);
        if (size < 0) return false;
        const auto error = family_ == AF_INET
                               ? find_control<sock_extended_err>(message, SOL_IP, IP_RECVERR)
                               : find_control<sock_extended_err>(message, SOL_IPV6, IPV6_RECVERR);
        if (!error) continue;
        receiver.on_error(static_cast<int>(error->ee_errno), Bytes(buffers_.data(), size),
                          slots_[0].from);
    }
    return has_errors_ = true;
}

// Within a host, the ICMP error for an empty datagram has arrived by the time the send returns.
bool may_have_udp_listener(const Address& address) noexcept {
    const Descriptor probe = open_udp_socket(address.family());
    int error = 0;
    socklen_t length = sizeof error;
    return !probe || connect(probe.get(), address.get(), address.size()) != 0 ||
           ::send(probe.get(), "", 0, 0) != 0 ||
           getsockopt(probe.get(), SOL_SOCKET, SO_ERROR, &error, &length) != 0 ||
           error != ECONNREFUSED;
}

}  // namespace dapple::soft::flow
