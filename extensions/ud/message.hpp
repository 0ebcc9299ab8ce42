// The messages of address resolution, the same on every transport. docs/extensions.md has their
// layout.
#pragma once

#include <compare>
#include <optional>

#include "provider/core/spi/datagram.hpp"

namespace dapple::ib::ud {

// Identifies one connect and all its retransmissions.
struct RequestId {
    uint64_t origin = 0;  // random, for each opening of an IA
    uint64_t sequence = 0;

    std::strong_ordering operator<=>(const RequestId&) const = default;
};

struct Message {
    static constexpr uint8_t version = 1;
    static constexpr size_t header_size = 36;
    static constexpr size_t max_data = UINT8_MAX;
    using Buffer = std::array<std::byte, header_size + max_data>;

    enum class Kind : uint8_t {
        request = 1,
        release,  // the active side is finished with this request
        pending,  // the request has arrived, and the consumer has yet to decide
        accept,
        reject,
        refuse,  // by anything but the consumer
    };

    Kind kind;
    RequestId id{};
    // Set by the active side: all its requests with a lower sequence number are finished.
    uint64_t floor = 0;
    Mailbox mailbox{};  // the sender's, in a request or an accept
    Bytes private_data{};

    Bytes encode(Buffer& buffer) const noexcept;
    // The result points into `bytes`, which a transport may have padded.
    static std::optional<Message> decode(Bytes bytes) noexcept;

    void send(Route& route) const noexcept;
};

}  // namespace dapple::ib::ud
