// Chooses the links to try for one connect, and when.
//
// A round tries shared memory and then TCP, first at the address given and, for one of this host's
// own, at the loopback address too. Rounds repeat for a short grace, since programs connect once
// and may beat their server to it.
#pragma once

#include <optional>
#include <vector>

#include "provider/soft/link.hpp"

namespace dapple::soft {

// The kinds of link that an IA uses. One may be null.
struct LinkKinds {
    LinkKind* shm;
    LinkKind* tcp;
};

ServiceAddress service_address(const Address& address, DAT_CONN_QUAL qualifier) noexcept;

class Dialer {
public:
    Dialer(LinkKinds kinds, const Address& local, const ConnectSpec& to, Clock::duration grace);

    // The round's next link, or null at its end. Throws Failure if none of the round's could
    // even be made.
    std::unique_ptr<Link> next(LinkOwner& owner);
    // How long to wait before another round, or nothing if the grace is over.
    std::optional<Clock::duration> pause() noexcept;
    // How an attempt ends when nothing has answered.
    CloseReason failure() const noexcept;

private:
    struct Candidate {
        LinkKind* kind;
        Address address;
    };

    void plan_round();

    LinkKinds kinds_;
    std::vector<std::byte> private_data_;
    DialSpec spec_;
    Address remote_;
    Clock::time_point give_up_;
    Clock::duration pause_;
    std::vector<Candidate> plan_;
    size_t tried_ = 0;
    bool last_round_ = false;
    bool made_any_ = false;
};

}  // namespace dapple::soft
