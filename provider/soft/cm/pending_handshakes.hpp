// The sockets, of all an IA's listeners, that have yet to state their request.
//
// Whatever connects costs bounded memory and time until it has stated a request, and nothing that
// it does or leaves undone holds up the others.
#pragma once

#include <list>

#include "provider/soft/link.hpp"

namespace dapple::soft {

class Lobby : NonCopyable {
public:
    using OfferHandler = std::function<void(std::unique_ptr<LinkRequest>)>;

    Lobby(TransportOwner& owner, Clock::duration time_limit)
        : owner_(owner), time_limit_(time_limit) {}

    void admit(std::unique_ptr<RequestReader> greeter, const OfferHandler& handler);
    // False if it is empty.
    bool evict_oldest() noexcept;
    void evict_those_for(const OfferHandler& handler) noexcept;
    void count_stray() noexcept { owner_.traffic.add(TrafficCounter::stray_connections); }

private:
    struct Newcomer {
        Newcomer(Lobby& lobby, std::unique_ptr<RequestReader> reader, const OfferHandler& taker);

        std::unique_ptr<RequestReader> greeter;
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

}  // namespace dapple::soft
