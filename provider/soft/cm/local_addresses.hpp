// The addresses of one IA: where it listens, which one it tells its peers, and which it dials from.
#pragma once

#include "provider/core/sys/address.hpp"

namespace dapple::soft {

class LocalAddresses {
public:
    // `named` is what resolve_ia_addresses() returns. Throws Failure.
    explicit LocalAddresses(const std::vector<Address>& named);

    // A listener has a socket at each of these. None covers another, and [::] is for IPv6 alone.
    const std::vector<Address>& bound() const noexcept { return bound_; }
    std::string text() const;  // those, separated by commas
    // The address for dat_ia_query, which is never a wildcard.
    const Address& advertised() const noexcept { return advertised_; }

    // Returns the member of bound() that covers `address`, or null.
    const Address* covering(const Address& address) const noexcept;
    // Returns the IA's best address for reaching `remote`. It may be one that cannot reach it.
    Address source_for(const Address& remote) const noexcept;

private:
    void add(const Address& address);
    Address choose_advertised(const std::vector<Address>& named) const;

    std::vector<Address> bound_;
    Address advertised_;
};

}  // namespace dapple::soft
