// The message with which uDAPL 2.1.10's scm and ucm set up a connection. dapple-openib_scm(7) gives
// its layout.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "provider/core/sys/address.hpp"
#include "provider/core/sys/basics.hpp"

namespace dapple::verbs::cm {

using Gid = std::array<std::byte, 16>;
// The 28 bytes in which a message gives a queue pair's address, or a socket's.
using Block = std::array<std::byte, sizeof(sockaddr_in6)>;

enum class QpType : uint8_t { rc = 2, ud = 4 };

// Returns the GID that stands for an IP address on RoCE.
Gid gid_of(const Address& address) noexcept;

struct QpAddress {
    uint16_t lid = 0;
    uint32_t qpn = 0;
    Gid gid{};
    QpType type = QpType::ud;

    static QpAddress from(const Block& block) noexcept;
    Block block(sa_family_t family = AF_UNSPEC) const noexcept;

    // A ucm IA's address is that of its queue pair for messages, in the form of an IPv6 address.
    // This returns nothing for a real IP address, which has no QPN.
    static std::optional<QpAddress> from(const Address& address) noexcept;
    Address ia_address() const noexcept;
};

// Returns the block that holds an IPv4 socket address. It is empty for any other family.
Block socket_block(const Address& address) noexcept;
std::optional<Address> socket_address(const Block& block) noexcept;

class PrivateData {
public:
    static constexpr size_t capacity = 68;

    PrivateData() = default;
    // Keeps at most `capacity` bytes.
    explicit PrivateData(Bytes bytes) noexcept;

    Bytes bytes() const noexcept { return Bytes(bytes_).first(size_); }

private:
    std::array<std::byte, capacity> bytes_{};
    uint8_t size_ = 0;
};

enum class Op : uint16_t {
    request = 1,
    reply,
    reject,  // by the consumer
    refuse,  // by the library
    ready,
    disconnect_request,
    disconnect_reply,
};

struct Message {
    static constexpr uint16_t current_version = 9;
    static constexpr size_t header_size = 148;
    // Before version 8, scm's header had this many bytes more.
    static constexpr size_t old_padding = 2;
    using Buffer = std::array<std::byte, header_size + old_padding + PrivateData::capacity>;

    Bytes encode(Buffer& buffer, size_t padding = 0) const noexcept;
    size_t padding_on_stream() const noexcept { return version < 8 ? old_padding : 0; }

    Op op = Op::request;
    // This is the version that was received. The current one is always sent.
    uint16_t version = current_version;

    // These are zero in scm. The two QPNs are those of the IAs' queue pairs for messages.
    uint16_t source_port = 0;
    uint16_t destination_port = 0;
    uint32_t source_qpn = 0;
    uint32_t destination_qpn = 0;
    uint32_t source_id = 0;
    uint32_t destination_id = 0;
    uint8_t resends = 0;

    // Each is zero if the sender's version lacks it. The MTU is an ibv_mtu.
    uint8_t reads_in = 0;
    uint8_t mtu = 0;
    QpAddress source{};  // the endpoint's queue pair
    Block destination{};
    PrivateData data{};

    // Only Dapple sends these, in bytes that uDAPL leaves zero and never reads.
    std::optional<Gid> routed_gid{};  // to be used in place of GID 0, if both messages have one
    uint64_t presence = 0;            // see Neighbours
    uint8_t type_of_service = 0;
};

// Decodes a datagram of ucm. Returns nothing if it is malformed.
std::optional<Message> decode_datagram(Bytes datagram) noexcept;

struct StreamInput {
    enum class State : uint8_t { incomplete, malformed, complete };

    State state;
    Message message{};
};
// Decodes all that has arrived so far on a socket of scm. A Message::Buffer is never incomplete.
StreamInput decode_stream(Bytes received) noexcept;

}  // namespace dapple::verbs::cm
