#include "provider/core/spi/tcp_socket.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "dat/common/status.hpp"

namespace dapple::tcp {

// With SO_REUSEADDR on both, an outgoing socket that happens to get a listener's port does not stop
// that listener's bind, even in TIME_WAIT. Two listeners still exclude each other.
Descriptor open(sa_family_t family) {
    Descriptor result =
        checked(Descriptor::open(
                    [&] { return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }),
                "create a TCP socket");
    set_option(result.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    return result;
}

Descriptor listen(const Address& at, std::initializer_list<int> taken) {
    Descriptor result = open(at.family());
    if (at.family() == AF_INET6) set_option(result.get(), IPPROTO_IPV6, IPV6_V6ONLY, 1);
    // The kernel lowers the backlog to net.core.somaxconn.
    if (bind(result.get(), at.get(), at.size()) == 0 && ::listen(result.get(), INT_MAX) == 0) {
        return result;
    }
    const int problem = errno;
    if (std::ranges::count(taken, problem) != 0) return {};
    const std::string action = "listen on " + at.text();
    errno = problem;
    fail_errno(action.c_str());
}

int connect(int socket, const Address& remote) noexcept {
    const bool started = syscall(SYS_connect, socket, remote.get(), remote.size()) == 0;
    return started || errno == EINPROGRESS ? 0 : errno;
}

bool set_option(int socket, int level, int name, int value) noexcept {
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

}  // namespace dapple::tcp
