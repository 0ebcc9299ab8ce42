// The Unix socket beside a segment. It carries the handshake, wake-ups and the files of mappable
// regions, and its end tells that the peer has gone.
#pragma once

#include <array>
#include <cstring>
#include <optional>

#include "provider/soft/carrier.hpp"
#include "provider/soft/shm/peer.hpp"

namespace dapple::soft::shm {

enum class Message : uint8_t {
    request = 1,
    accept,  // comes with the segment's file and the sender's liveness lock
    reject,
    refuse,
    wake_up,
    region,         // comes with the file that holds a granted region
    liveness_lock,  // comes with the connecting end's, if the accept asked for it
    busy,           // the listener is short of something, and the request should be made again
    unusable,       // the listener cannot use shared memory with this peer
};

// The first three fields keep their places in every version.
struct HandshakeMessage {
    Message type;
    std::array<char, 7> magic;
    uint32_t version;
    uint32_t data_size;
    Identity identity;
    sockaddr_in6 address;  // the sender's IA's, of either family
    uint16_t pointer_size;
    uint16_t wants_liveness_lock;
    uint32_t connection;  // in an accept: LinkTraits::identity
    std::array<std::byte, max_connection_data> data;

    static HandshakeMessage make(Message type, const Identity& identity, const Address& address,
                                 Bytes data) noexcept;
    bool is_compatible() const noexcept;
    Bytes private_data() const noexcept { return Bytes(data).first(data_size); }
};

struct RegionMessage {
    Message type;
    std::array<uint8_t, 7> reserved;
    uint64_t tag;
    uint64_t file_offset;
    uint64_t length;
    uint64_t index;  // of the grant
};

struct Received {
    enum class Outcome : uint8_t { message, nothing, end, reset };

    // Returns a copy of the message, if it has the size of a T.
    template <typename T>
    std::optional<T> as() const noexcept {
        if (size != sizeof(T)) return std::nullopt;
        T message;
        std::memcpy(&message, bytes.data(), sizeof message);
        return message;
    }
    Message type() const noexcept { return static_cast<Message>(bytes[0]); }

    Outcome outcome = Outcome::nothing;
    bool files_lost = false;  // for lack of descriptors
    size_t size = 0;
    std::array<std::byte, sizeof(HandshakeMessage) + 1> bytes;
    std::array<Descriptor, 2> files;
};

// Neither of these blocks. Files that are -1 are left out. With MSG_PEEK the message stays queued.
bool send_bytes(int socket, Bytes message, std::array<int, 2> files) noexcept;
Received receive_message(int socket, int flags = 0) noexcept;
void discard_message(int socket) noexcept;

template <typename T>
bool send_message(int socket, const T& message, std::array<int, 2> files = {-1, -1}) noexcept {
    return send_bytes(socket, std::as_bytes(std::span(&message, 1)), files);
}

Descriptor open_control_socket();
// These two return false, with errno set, on failure. A connect also finds a wildcard's listener.
bool bind_to(int socket, const ServiceAddress& at) noexcept;
bool connect_to(int socket, const ServiceAddress& at) noexcept;
// Returns the process at the other end only if it is this user's, as abstract names have no
// permissions.
std::optional<pid_t> trusted_process(int socket) noexcept;

}  // namespace dapple::soft::shm
