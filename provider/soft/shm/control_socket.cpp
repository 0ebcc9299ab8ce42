#include "provider/soft/shm/control_socket.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cinttypes>
#include <cstdio>

#include "provider/soft/shm/segment.hpp"

namespace dapple::soft::shm {
namespace {

constexpr std::array<char, 7> magic = {'d', 'a', 'p', 'l', 's', 'h', 'm'};
constexpr size_t max_files = 2;

// Room for the SCM_RIGHTS data of one message.
struct alignas(cmsghdr) FileSpace {
    std::array<std::byte, CMSG_SPACE(max_files * sizeof(int))> bytes;
};

// A listener's name in the abstract namespace of unix(7). It is no file, and vanishes with its
// socket.
class Name {
public:
    explicit Name(const ServiceAddress& at) noexcept {
        address_.sun_family = AF_UNIX;
        const int length = std::snprintf(&address_.sun_path[1], sizeof address_.sun_path - 1,
                                         "dapple/%u/%s/%" PRIu64, geteuid(),
                                         at.address.numeric().data(), at.qualifier);
        size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
    }

    const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&address_); }
    socklen_t size() const noexcept { return size_; }

private:
    sockaddr_un address_{};
    socklen_t size_;
};

}  // namespace

HandshakeMessage HandshakeMessage::make(Message type, const Identity& identity,
                                        const Address& address, Bytes data) noexcept {
    HandshakeMessage message{};
    message.type = type;
    message.magic = shm::magic;
    message.version = protocol_version;
    message.pointer_size = sizeof(void*);
    message.identity = identity;
    std::memcpy(&message.address, address.get(), address.size());
    message.data_size = static_cast<uint32_t>(std::min(data.size(), message.data.size()));
    std::copy_n(data.begin(), message.data_size, message.data.begin());
    return message;
}

bool HandshakeMessage::is_compatible() const noexcept {
    return magic == shm::magic && version == protocol_version && pointer_size == sizeof(void*) &&
           data_size <= data.size();
}

// These are raw calls because their callers hold locks, and the C library's are cancellation
// points.
bool send_bytes(int socket, Bytes message, std::array<int, 2> files) noexcept {
    iovec payload{const_cast<std::byte*>(message.data()), message.size()};
    msghdr header{};
    header.msg_iov = &payload;
    header.msg_iovlen = 1;
    FileSpace space{};
    const size_t size = (std::remove(files.begin(), files.end(), -1) - files.begin()) * sizeof(int);
    if (size != 0) {
        header.msg_control = &space;
        header.msg_controllen = CMSG_SPACE(size);
        cmsghdr* const rights = CMSG_FIRSTHDR(&header);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(size);
        std::memcpy(CMSG_DATA(rights), files.data(), size);
    }
    return syscall(SYS_sendmsg, socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

Received receive_message(int socket, int flags) noexcept {
    Received received;
    iovec payload{received.bytes.data(), received.bytes.size()};
    FileSpace space{};
    msghdr header{};
    header.msg_iov = &payload;
    header.msg_iovlen = 1;
    header.msg_control = &space;
    header.msg_controllen = sizeof space;

    Descriptor::ForkGuard no_fork;
    const auto receive = [&] {
        return syscall(SYS_recvmsg, socket, &header, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    };
    long size = receive();
    // If the peer closed its socket with messages unread, the kernel returns ECONNRESET once,
    // before the messages that the peer had sent. Those are still wanted.
    const bool reset = size < 0 && errno == ECONNRESET;
    if (reset) size = receive();
    if (size <= 0) {
        if (size == 0 || errno != EAGAIN) {
            received.outcome = reset ? Received::Outcome::reset : Received::Outcome::end;
        }
        return received;
    }
    received.outcome = Received::Outcome::message;
    received.size = static_cast<size_t>(size);
    received.files_lost = (header.msg_flags & MSG_CTRUNC) != 0;
    const cmsghdr* const rights = CMSG_FIRSTHDR(&header);
    if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        std::array<int, max_files> files = {-1, -1};
        std::memcpy(files.data(), CMSG_DATA(rights),
                    std::min<size_t>(rights->cmsg_len - CMSG_LEN(0), sizeof files));
        for (size_t i = 0; i < max_files; ++i) received.files[i] = no_fork.adopt(files[i]);
    }
    return received;
}

void discard_message(int socket) noexcept {
    syscall(SYS_recvfrom, socket, nullptr, 0UL, MSG_DONTWAIT, nullptr, nullptr);
}

Descriptor open_control_socket() {
    return checked(Descriptor::open([] {
                       return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
                   }),
                   "create a Unix socket");
}

bool bind_to(int socket, const ServiceAddress& at) noexcept {
    const Name name(at);
    return bind(socket, name.get(), name.size()) == 0;
}

bool connect_to(int socket, const ServiceAddress& at) noexcept {
    const auto connect_at = [&](const Address& address) {
        const Name name({address, at.qualifier});
        return connect(socket, name.get(), name.size()) == 0;
    };
    return connect_at(at.address) ||
           (errno == ECONNREFUSED && connect_at(Address::wildcard(at.address.family())));
}

std::optional<pid_t> trusted_process(int socket) noexcept {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid()) {
        return std::nullopt;
    }
    return peer.pid;
}

}  // namespace dapple::soft::shm
