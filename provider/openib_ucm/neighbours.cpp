#include "provider/openib_ucm/neighbours.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cinttypes>
#include <climits>
#include <cstdio>

#include "dat/common/status.hpp"

namespace dapple::verbs::ucm {
namespace {

// Returns a socket that `call` has bound or connected to the name for `presence`, or none.
template <typename Call>
Descriptor socket_at(uint64_t presence, Call call) noexcept {
    sockaddr_un name{AF_UNIX, {}};
    const int length = std::snprintf(&name.sun_path[1], sizeof name.sun_path - 1,
                                     "dapple-ucm-%016" PRIx64, presence);
    const socklen_t size = offsetof(sockaddr_un, sun_path) + 1 + length;
    Descriptor made = Descriptor::open(
        [] { return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
    if (made && call(made.get(), reinterpret_cast<const sockaddr*>(&name), size) != 0) made.reset();
    return made;
}

}  // namespace

Neighbours::Neighbour::Neighbour(Neighbours& all, uint64_t presence, Descriptor connected)
    : socket(std::move(connected)),
      watch(all.reactor_, [&all, presence](uint32_t) { all.on_hang_up(presence); }) {}

Neighbours::Neighbours(Reactor& reactor, std::function<void(uint64_t)> on_gone)
    : reactor_(reactor),
      on_gone_(std::move(on_gone)),
      presence_(random_value<uint64_t>() | 1),
      listener_(socket_at(presence_, bind)) {
    // The kernel lowers the backlog to net.core.somaxconn. A sandbox may refuse Unix sockets, and
    // the IA works without this one.
    if (listener_) listen(listener_.get(), INT_MAX);
}

void Neighbours::watch(uint64_t presence) noexcept {
    if (presence == presence_ || neighbours_.contains(presence)) return;
    Descriptor socket = socket_at(presence, connect);
    if (!socket) return;
    guarded("watching a peer", [&] {
        Neighbour& added =
            neighbours_.try_emplace(presence, *this, presence, std::move(socket)).first->second;
        if (!added.watch.set(added.socket.get(), EPOLLIN)) neighbours_.erase(presence);
    });
}

void Neighbours::on_hang_up(uint64_t presence) noexcept {
    on_gone_(presence);
    neighbours_.erase(presence);
}

}  // namespace dapple::verbs::ucm
