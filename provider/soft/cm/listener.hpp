// Listening for one qualifier, on every kind of link that the IA has.
#pragma once

#include <list>

#include "provider/soft/cm/pending_handshakes.hpp"
#include "provider/soft/connection.hpp"

namespace dapple::soft {

class SoftListener final : public Listener {
public:
    SoftListener(Commons& commons, Lobby& lobby, const ServiceAddress& at,
                 ConnectRequestHandler handler);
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
    ServiceAddress at_;
    Lobby::OfferHandler on_offer_;
    std::list<Door> doors_;
};

}  // namespace dapple::soft
