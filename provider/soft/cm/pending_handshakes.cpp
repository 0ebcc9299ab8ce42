#include "provider/soft/cm/pending_handshakes.hpp"

#include <sys/epoll.h>

#include "dat/common/status.hpp"

namespace dapple::soft {
namespace {

constexpr size_t most_newcomers = 1024;

}  // namespace

Lobby::Newcomer::Newcomer(Lobby& lobby, std::unique_ptr<RequestReader> reader,
                          const OfferHandler& taker)
    : greeter(std::move(reader)),
      handler(taker),
      watch(lobby.owner_.reactor, [this, &lobby](uint32_t) { lobby.hear(*this); }),
      deadline(lobby.owner_.reactor, [this, &lobby] { lobby.evict(*this); }) {}

void Lobby::admit(std::unique_ptr<RequestReader> greeter, const OfferHandler& handler) {
    if (newcomers_.size() == most_newcomers) evict_oldest();
    Newcomer& newcomer = newcomers_.emplace_back(*this, std::move(greeter), handler);
    newcomer.position = std::prev(newcomers_.end());
    if (!newcomer.watch.set(newcomer.greeter->descriptor(), EPOLLIN)) return evict(newcomer);
    newcomer.deadline.start(time_limit_);
    hear(newcomer);
}

void Lobby::hear(Newcomer& newcomer) noexcept {
    auto state = RequestReader::State::stray;
    guarded("connection request", [&] {
        state = newcomer.greeter->read();
        if (state != RequestReader::State::complete) return;
        newcomer.watch.clear();
        newcomer.handler(newcomer.greeter->offer());
    });
    if (state == RequestReader::State::stray) count_stray();
    if (state != RequestReader::State::incomplete) newcomers_.erase(newcomer.position);
}

void Lobby::evict(Newcomer& newcomer) noexcept {
    count_stray();
    newcomers_.erase(newcomer.position);
}

bool Lobby::evict_oldest() noexcept {
    if (newcomers_.empty()) return false;
    evict(newcomers_.front());
    return true;
}

void Lobby::evict_those_for(const OfferHandler& handler) noexcept {
    newcomers_.remove_if([&](const Newcomer& newcomer) { return &newcomer.handler == &handler; });
}

}  // namespace dapple::soft
