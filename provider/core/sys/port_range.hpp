// The ports that the library chooses for itself, which DAPL_PORT_RANGE confines.
#pragma once

#include <functional>

#include "provider/core/sys/address.hpp"

namespace dapple {

class PortRange {
public:
    // Reads the setting. Throws Failure.
    PortRange();

    uint16_t first() const noexcept { return first_; }
    uint16_t last() const noexcept { return last_; }

    // Offers each port to `take`, from a random start, and returns the first that it accepts.
    std::optional<uint16_t> find(const std::function<bool(uint16_t)>& take) const;

    // The port for a qualifier that cannot be its own. Both ends must have the same setting.
    uint16_t fold(DAT_CONN_QUAL qualifier) const noexcept;

    // Binds a UDP socket to a free port at `local`, and returns the two together. Every UDP socket
    // of the library is bound through this. Throws Failure.
    Address bind(int socket, const Address& local) const;

private:
    uint32_t size() const noexcept { return last_ - first_ + 1U; }

    // The default is where IANA's dynamic ports and Linux's ephemeral ones overlap, so no daemon
    // counts on having one of them.
    uint16_t first_ = 49152;
    uint16_t last_ = 60999;
    bool is_set_ = false;
};

}  // namespace dapple
