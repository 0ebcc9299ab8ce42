// Listening for one qualifier, on every kind of link that the IA has.
//
// Whatever connects costs bounded memory and time until it has stated a request, and nothing that
// it does or leaves undone holds up the others.
#pragma once

#include <list>

#include "provider/soft/connection.hpp"

namespace dapple::soft {

// The sockets, of all an IA's listeners, that have yet to state their request.
class Lobby : Pinned {
public:
    using OfferHandler = std::function<void(std::unique_ptr<Offer>)>;

    Lobby(TransportOwner& owner, Clock::duration time_limit)
        : owner_(owner), time_limit_(time_limit) {}

    void admit(std::unique_ptr<Greeter> greeter, const OfferHandler& handler);
    // False if it is empty.
    bool evict_oldest() noexcept;
    void evict_those_for(const OfferHandler& handler) noexcept;
    void count_stray() noexcept { owner_.traffic.add(TrafficCounter::stray_connections); }

private:
    struct Newcomer {
        Newcomer(Lobby& lobby, std::unique_ptr<Greeter> reader, const OfferHandler& taker);

        std::unique_ptr<Greeter> greeter;
        const OfferHandler& handler;
        Watch watch;
        Timer deadline;
        std::list<Newcomer>::iterator position;
    };

    void hear(Newcomer& newcomer) noexcept;
    void evict(Newcomer& newcomer) noexcept;

    TransportOwner& owner_;
    Clock::duration time_limit_;
    std::list<Newcomer> newcomers_;
};

class SoftListener final : public Listener {
public:
    SoftListener(Commons& commons, Lobby& lobby, const Rendezvous& at, InvitationHandler handler);
    ~SoftListener() override { lobby_.evict_those_for(on_offer_); }

    // False if the place is taken.
    bool open(LinkKind& kind);

private:
    struct Door {
        Door(SoftListener& listener, LinkKind& link_kind, Descriptor listening);

        LinkKind& kind;
        Descriptor socket;
        Watch watch;
        Timer reopening;
        bool shortage_reported = false;
    };

    void accept_from(Door& door) noexcept;

    Commons& commons_;
    Lobby& lobby_;
    Rendezvous at_;
    Lobby::OfferHandler on_offer_;
    std::list<Door> doors_;
};

}  // namespace dapple::soft
