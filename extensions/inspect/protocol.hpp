// How datinfo asks an IA of another process about itself.
//
// Each IA has a Unix datagram socket with an abstract name, so it leaves no file, and answering
// takes no further descriptor and no state. One datagram holds a Request, and one holds the reply,
// which is a JSON object: {"error": TEXT}, the IA, or a page {"items": [...], "next": CURSOR}. The
// last page of a list has no "next". The kernel tells each side who the other is.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

namespace dapple::inspect {

// The whole name is PREFIX PID/RANDOM, with the ID that the process has in its own namespace.
inline constexpr std::string_view name_prefix = "dapple-inspect/";
inline constexpr size_t max_reply_size = size_t{128} * 1024;

// The numbers are fixed, since datinfo and the library may be of different versions.
enum class Question : uint64_t {
    adapter = 1,
    listeners = 2,
    shared_queues = 3,
    endpoints = 4,
    set_log_mask = 5,  // answered as `adapter` is
};

struct Request {
    Question question;
    uint64_t argument;  // the mask, or a list's cursor, which starts at 0
};

struct SocketName {
    SocketName() = default;
    explicit SocketName(std::string_view name) noexcept {
        address.sun_family = AF_UNIX;
        const size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
        size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
    }
    const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&address); }

    sockaddr_un address{};
    socklen_t size = sizeof address;
};

struct Datagram {
    size_t size;  // it was cut if this is more than the room for it
    SocketName source;
    ucred sender;
};

// Takes a datagram from a socket that has SO_PASSCRED, without waiting. There is room for the
// credentials alone, so the kernel drops any descriptors that came with it.
inline std::optional<Datagram> receive(int socket, std::span<std::byte> room) noexcept {
    Datagram datagram{};
    iovec payload{room.data(), room.size()};
    alignas(cmsghdr) std::byte control[CMSG_SPACE(sizeof(ucred))];
    msghdr header{};
    header.msg_name = &datagram.source.address;
    header.msg_namelen = sizeof datagram.source.address;
    header.msg_iov = &payload;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof control;
    const ssize_t size = recvmsg(socket, &header, MSG_DONTWAIT | MSG_TRUNC);
    const cmsghdr* const credentials = size >= 0 ? CMSG_FIRSTHDR(&header) : nullptr;
    if (credentials == nullptr || credentials->cmsg_type != SCM_CREDENTIALS) return std::nullopt;
    datagram.size = static_cast<size_t>(size);
    datagram.source.size = header.msg_namelen;
    std::memcpy(&datagram.sender, CMSG_DATA(credentials), sizeof datagram.sender);
    return datagram;
}

}  // namespace dapple::inspect
