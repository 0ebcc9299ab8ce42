#include "provider/soft/cm/listener.hpp"

#include <sys/epoll.h>

#include "dat/common/status.hpp"

namespace dapple::soft {
namespace {

constexpr auto shortage_pause = std::chrono::milliseconds(20);

class SoftConnectRequest final : public ConnectRequest {
public:
    SoftConnectRequest(Commons& commons, std::unique_ptr<LinkRequest> offer) noexcept
        : commons_(commons), offer_(std::move(offer)) {}

    const Address& remote() const noexcept override { return offer_->remote(); }
    Bytes private_data() const noexcept override { return offer_->private_data(); }
    void reject(Bytes data) override { offer_->reject(data); }

    std::unique_ptr<Channel> accept(const ChannelSpec& spec, Bytes data) override {
        auto connection = std::make_unique<Connection>(commons_, spec);
        connection->accept(*offer_, data);
        return connection;
    }

private:
    Commons& commons_;
    std::unique_ptr<LinkRequest> offer_;
};

}  // namespace

SoftListener::Door::Door(SoftListener& listener, LinkKind& link_kind, Descriptor listening)
    : kind(link_kind),
      socket(std::move(listening)),
      watch(listener.commons_.reactor,
            [this, &listener](uint32_t) { listener.accept_from(*this); }),
      reopening(listener.commons_.reactor, [this] {
          if (!watch.set(socket.get(), EPOLLIN)) reopening.start(shortage_pause);
      }) {
    if (!watch.set(socket.get(), EPOLLIN)) fail_errno("watch a listening socket");
}

SoftListener::SoftListener(Commons& commons, Lobby& lobby, const ServiceAddress& at,
                           ConnectRequestHandler handler)
    : commons_(commons),
      lobby_(lobby),
      at_(at),
      on_offer_([this, handler = std::move(handler)](std::unique_ptr<LinkRequest> offer) {
          handler(std::make_unique<SoftConnectRequest>(commons_, std::move(offer)));
      }) {}

bool SoftListener::open(LinkKind& kind) {
    Descriptor socket = kind.listen(at_);
    if (!socket) return false;
    doors_.emplace_back(*this, kind, std::move(socket));
    return true;
}

void SoftListener::accept_from(Door& door) noexcept {
    constexpr int batch = 32;
    for (int accepted = 0; accepted < batch; ++accepted) {
        Descriptor socket = Descriptor::open([&] {
            return accept4(door.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC);
        });
        if (socket) {
            guarded("connection request",
                    [&] { lobby_.admit(door.kind.greet(std::move(socket), at_), on_offer_); });
            continue;
        }
        const int problem = errno;
        if (problem != EMFILE && problem != ENFILE && problem != ENOBUFS && problem != ENOMEM)
            return;
        // accept() wants a descriptor before it looks for a connection, so only the first failure
        // of a batch says that one is waiting.
        if (accepted != 0 || lobby_.evict_oldest()) return;
        if (!std::exchange(door.shortage_reported, true)) {
            log::error(
                "connection requests are waiting for descriptors or memory; raise ulimit -n");
        }
        door.watch.clear();
        return door.reopening.start(shortage_pause);
    }
}

}  // namespace dapple::soft
