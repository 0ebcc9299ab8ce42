// Chooses the links to try for one connect, and when.
//
// A round tries each carrier in order, first at each address given and, if one is this host's, at
// the loopback address too. Rounds repeat for a short grace, since programs connect once
// and may do so before their server listens. A passing shortage starts the round again, however
// late it is.
#pragma once

#include <optional>
#include <vector>

#include "provider/soft/carrier.hpp"
#include "provider/soft/cm/local_addresses.hpp"

namespace dapple::soft {

// An IA's carriers, the preferred one first.
using Carriers = std::vector<std::unique_ptr<Carrier>>;

ServiceAddress service_address(const Address& address, DAT_CONN_QUAL qualifier,
                               const PortRange& ports) noexcept;

class Dialer {
public:
    Dialer(const Carriers& carriers, const LocalAddresses& local, const PortRange& ports,
           const ConnectSpec& to, Clock::duration grace);

    // Returns the round's next attempt, or null at its end. Throws Failure if not even a first
    // attempt can be made.
    std::unique_ptr<Handshake> next(LinkOwner& owner);
    // These concern the last attempt.
    Carrier& carrier() const noexcept { return *plan_[tried_ - 1].carrier; }
    void note_failure(DialFailure failure) noexcept;
    // Returns why a carrier that is preferred to the last attempt's failed, or null if none did.
    const char* fallback_cause() const noexcept;

    // Returns how long to wait before another round, or nothing if the grace is over.
    std::optional<Clock::duration> pause() noexcept;
    // Returns how the connect ends when no round has succeeded, and logs what a person must fix.
    CloseReason give_up() const noexcept;

private:
    struct Candidate {
        Carrier* carrier;
        const DialSpec* spec;
    };

    void plan_round();

    const Carriers& carriers_;
    std::vector<std::byte> private_data_;
    std::vector<DialSpec> places_;
    Clock::time_point give_up_;
    Clock::duration pause_;
    std::vector<Candidate> plan_;
    size_t tried_ = 0;
    bool last_round_ = false;
    bool made_any_ = false;
    bool busy_ = false;
    bool reached_any_ = false;  // some dial failed for another reason than its route
    std::optional<DialFailure> first_carrier_failure_;
};

}  // namespace dapple::soft
