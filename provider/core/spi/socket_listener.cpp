#include "provider/core/spi/socket_listener.hpp"

#include <sys/epoll.h>

#include "dat/common/status.hpp"

namespace dapple {

constexpr auto shortage_pause = std::chrono::milliseconds(20);

SocketListener::SocketListener(Reactor& reactor, PendingHandshakes& pending, Descriptor socket,
                               ReaderFactory make_reader)
    : pending_(pending),
      socket_(std::move(socket)),
      make_reader_(std::move(make_reader)),
      watch_(reactor, [this](uint32_t) { accept_batch(); }),
      resume_(reactor, [this] {
          if (!watch_.set(socket_.get(), EPOLLIN)) resume_.start(shortage_pause);
      }) {
    if (!watch_.set(socket_.get(), EPOLLIN)) fail_errno("watch a listening socket");
}

void SocketListener::accept_batch() noexcept {
    constexpr int batch = 32;
    for (int accepted = 0; accepted < batch; ++accepted) {
        Descriptor socket = Descriptor::open(
            [&] { return accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); });
        if (socket) {
            guarded("connection request",
                    [&] { pending_.add(make_reader_(std::move(socket)), *this); });
            continue;
        }
        const int problem = errno;
        if (problem != EMFILE && problem != ENFILE && problem != ENOBUFS && problem != ENOMEM)
            return;
        // accept4 takes a descriptor before it looks for a connection, so only the first failure of
        // a batch shows that one is waiting.
        if (accepted != 0 || pending_.evict_oldest()) return;
        if (!std::exchange(shortage_logged_, true)) {
            log::error(
                "connection requests are waiting for descriptors or memory; raise ulimit -n");
        }
        watch_.clear();
        return resume_.start(shortage_pause);
    }
}

}  // namespace dapple
