#include "provider/soft/progress/nudge.hpp"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "dat/common/status.hpp"
#include "provider/core/sys/wire_fields.hpp"

namespace dapple::soft {

class NudgeSockets::Socket : NonCopyable {
public:
    Socket(ProgressThreads& threads, const PortRange& ports, const Address& local)
        : descriptor(checked(open_udp_socket(local.family()), "create a UDP socket for nudges")),
          address(ports.bind(descriptor.get(), local)),
          task_(threads, Task::Kind::brief, [this](uint32_t) { return read(); }) {
        if (!task_.watch(descriptor.get(), EPOLLIN)) fail_errno("listen for nudges");
    }

    const Descriptor descriptor;
    const Address address;
    Mutex lock{LockRank::link};
    std::unordered_map<uint64_t, Task*> tasks_by_token;

private:
    // Anything but a known token is ignored, and gets no answer. Returns true if more may be
    // waiting.
    bool read() noexcept {
        constexpr int batch = 64;
        for (int count = 0; count < batch; ++count) {
            // The extra byte shows up a longer datagram, which recv would cut to a token's size.
            std::array<std::byte, sizeof(uint64_t) + 1> datagram;
            const ssize_t size = recv(descriptor.get(), datagram.data(), datagram.size(), 0);
            if (size < 0 && errno == EAGAIN) return false;
            if (size != sizeof(uint64_t)) continue;
            const std::lock_guard guard(lock);
            const auto found = tasks_by_token.find(FieldReader(datagram).get<uint64_t>());
            if (found != tasks_by_token.end()) found->second->submit(Task::nudged);
        }
        return true;
    }

    Task task_;
};

NudgeSockets::NudgeSockets(ProgressThreads& threads, const PortRange& ports)
    : threads_(threads), ports_(ports) {}

NudgeSockets::~NudgeSockets() = default;

std::shared_ptr<NudgeSockets::Socket> NudgeSockets::socket_at(const Address& local) {
    sockets_.remove_if([](const std::weak_ptr<Socket>& socket) { return socket.expired(); });
    for (const std::weak_ptr<Socket>& known : sockets_) {
        if (auto socket = known.lock(); socket->address.same_host(local)) return socket;
    }
    auto socket = std::make_shared<Socket>(threads_, ports_, local);
    sockets_.push_back(socket);
    return socket;
}

NudgeSockets::Registration::Registration(NudgeSockets& sockets, const Address& local, Task& task)
    : socket_(sockets.socket_at(local)) {
    const std::lock_guard guard(socket_->lock);
    socket_->tasks_by_token.emplace(token_, &task);
}

NudgeSockets::Registration::~Registration() {
    const std::lock_guard guard(socket_->lock);
    socket_->tasks_by_token.erase(token_);
}

NudgeAddress NudgeSockets::Registration::address() const noexcept {
    return {socket_->address.port(), token_};
}

void NudgeSockets::Registration::send(const Address& peer, NudgeAddress to) const noexcept {
    const uint64_t token = swap_for_wire(to.token);
    const Address target = peer.with_port(to.port);
    // This is a raw call because the C library's sendto is a cancellation point.
    syscall(SYS_sendto, socket_->descriptor.get(), &token, sizeof token,
            MSG_DONTWAIT | MSG_NOSIGNAL, target.get(), target.size());
}

}  // namespace dapple::soft
