// The Unix socket beside a segment. It carries the handshake, wake-ups and the files of mappable
// regions, and its end tells that the peer has gone.
#pragma once

#include <array>
#include <cstring>
#include <optional>

#include "provider/soft/link.hpp"
#include "provider/soft/shm/peer.hpp"

namespace dapple::soft::shm {

enum class Message : uint8_t { request = 1, accept, reject, refuse, wake_up, region };

// The first three fields keep their places in every version.
struct Greeting {
    Message type;
    std::array<char, 7> magic;
    uint32_t version;
    uint32_t data_size;
    Identity identity;
    sockaddr_in6 address;  // the sender's IA's, of either family
    uint32_t pointer_size;
    std::array<std::byte, max_connection_data> data;

    static Greeting make(Message type, const Identity& identity, const Address& address,
                         Bytes data) noexcept;
    bool is_compatible() const noexcept;
    Bytes private_data() const noexcept { return Bytes(data).first(data_size); }
};

// Comes with the file that holds a granted region.
struct RegionNotice {
    Message type;
    std::array<uint8_t, 3> reserved;
    uint32_t key;
    uint64_t file_offset;
    uint64_t length;
    uint64_t index;  // of the grant
};

struct Received {
    enum class Outcome : uint8_t { message, nothing, end };

    // A copy of the message, if it has this size.
    template <typename T>
    std::optional<T> as() const noexcept {
        if (size != sizeof(T)) return std::nullopt;
        T message;
        std::memcpy(&message, bytes.data(), sizeof message);
        return message;
    }
    Message type() const noexcept { return static_cast<Message>(bytes[0]); }

    Outcome outcome = Outcome::nothing;
    size_t size = 0;
    std::array<std::byte, sizeof(Greeting) + 1> bytes;
    std::array<Descriptor, 2> files;
};

// Neither blocks. Files that are -1 are left out.
bool send_bytes(int socket, Bytes message, std::array<int, 2> files) noexcept;
Received receive_message(int socket) noexcept;

template <typename T>
bool send_message(int socket, const T& message, std::array<int, 2> files = {-1, -1}) noexcept {
    return send_bytes(socket, std::as_bytes(std::span(&message, 1)), files);
}

Descriptor open_control_socket();
// False, with errno set, on failure.
bool bind_to(int socket, const ServiceAddress& at) noexcept;
bool connect_to(int socket, const ServiceAddress& at) noexcept;
// The process at the other end, if it is this user's: abstract names have no permissions.
std::optional<pid_t> trusted_process(int socket) noexcept;

}  // namespace dapple::soft::shm
