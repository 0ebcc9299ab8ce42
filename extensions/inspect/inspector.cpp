#include "extensions/inspect/inspector.hpp"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "extensions/inspect/answers.hpp"
#include "provider/core/ia.hpp"

namespace dapple::inspect {
namespace {

// In a user namespace, every user that it does not map appears as this one.
constexpr uid_t overflow_user = 65534;

bool every_user_is_mapped() noexcept {
    const Descriptor map =
        Descriptor::open([] { return open("/proc/self/uid_map", O_RDONLY | O_CLOEXEC); });
    // A kernel without user namespaces has no such file.
    if (!map) return errno == ENOENT && access("/proc/self", F_OK) == 0;
    std::array<char, 64> text{};
    return read(map.get(), text.data(), text.size() - 1) > 0 &&
           std::strstr(text.data(), " 4294967295") != nullptr;
}

class Inspector final : public Interface {
public:
    Inspector(Ia& ia, Descriptor socket)
        : ia_(ia), socket_(std::move(socket)), watch_(ia.reactor, [this](uint32_t) { serve(); }) {
        if (!watch_.set(socket_.get(), EPOLLIN)) fail_errno("watch the socket for datinfo");
    }

private:
    // One request is served in each round of the reactor, so that others get the control lock.
    void serve() {
        Request request{};
        const auto datagram =
            receive(socket_.get(), std::as_writable_bytes(std::span(&request, 1)));
        if (!datagram) return;
        if (!may_ask(datagram->sender.uid)) return refuse(datagram->source);
        reply(datagram->source,
              answer(ia_, datagram->size == sizeof request ? request : Request{}));
    }

    bool may_ask(uid_t user) const noexcept {
        return user == 0 || (user == geteuid() && (user != overflow_user || every_user_is_mapped_));
    }

    // Unread replies count against this socket, and another user must not be able to fill it.
    void refuse(const SocketName& asker) const noexcept {
        constexpr int max_unread = 32 * 1024;
        int unread = 0;
        if (ioctl(socket_.get(), SIOCOUTQ, &unread) != 0 || unread > max_unread) return;
        reply(asker, R"({"error":"only its own user and root may ask"})");
    }

    // A reply that cannot be sent at once is dropped.
    void reply(const SocketName& asker, std::string_view text) const noexcept {
        sendto(socket_.get(), text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL, asker.get(),
               asker.size);
    }

    Ia& ia_;
    // This is read at once, so that a process with no descriptor left can still answer.
    const bool every_user_is_mapped_ = every_user_is_mapped();
    const Descriptor socket_;
    Watch watch_;
};

}  // namespace

std::unique_ptr<Interface> open_inspector(Ia& ia) {
    // The random part keeps another process from taking the name first.
    const SocketName name(std::string(name_prefix) + std::to_string(getpid()) + '/' +
                          std::to_string(random_value<uint64_t>()));
    Descriptor own = Descriptor::open([] { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
    const int on = 1;
    if (own && setsockopt(own.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0 &&
        bind(own.get(), name.get(), name.size) == 0) {
        return std::make_unique<Inspector>(ia, std::move(own));
    }
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
        fail_errno("create the socket for datinfo");
    }
    log::trace(log::Topic::utility, "datinfo cannot ask this IA: its socket is refused (errno %d)",
               errno);
    return nullptr;
}

}  // namespace dapple::inspect
