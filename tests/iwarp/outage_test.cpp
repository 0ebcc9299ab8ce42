// An idle connection outlasts an outage of most of DAPL_PEER_TIMEOUT_MS.
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "provider/soft/iwarp/liveness.hpp"
#include "tests/support/os/sandbox.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test::iwarp {
namespace {

using namespace std::chrono_literals;

void set_loopback(bool up) {
    ifreq request{.ifr_ifrn = {"lo"}, .ifr_ifru = {}};
    request.ifr_flags = up ? IFF_UP : 0;
    const int control = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK_EQUAL(0, ioctl(control, SIOCSIFFLAGS, &request));
    close(control);
}

DAPPLE_TEST(idle_connections_of_any_age_survive_a_short_outage) {
    set_setting("DAPL_PEER_TIMEOUT_MS", "10000");
    enter_own_network();
    Adapter a("dapl-tcp");
    Adapter b("dapl-tcp");
    // The outage meets each of these at a different point of its keepalive cycle.
    std::vector<std::pair<Endpoint, Endpoint>> connections;
    for (int i = 0; i < 8; ++i) {
        const auto& [client, server] = connections.emplace_back(a.endpoint(), b.endpoint());
        connect(client, b, server);
        settle(450ms);
    }
    const Deadline survivable(5900ms);
    set_loopback(false);
    settle(5s);
    set_loopback(true);
    if (survivable.passed()) skip("this machine was too busy to end the outage in time");
    for (const auto& [client, server] : connections) exchange(a, client, b, server);
}

DAPPLE_TEST(keepalive_covers_most_of_any_timeout_and_ends_within_it) {
    for (const std::chrono::seconds timeout : {10s, 14s, 27s, 30s, 41s, 600s, 86'400s}) {
        const Context context("timeout ", timeout.count());
        const int tcp = socket(AF_INET, SOCK_STREAM, 0);
        soft::iwarp::Liveness(timeout).prepare(tcp);
        const auto option = [tcp](int name) {
            int value = 0;
            socklen_t size = sizeof value;
            CHECK_EQUAL(0, getsockopt(tcp, IPPROTO_TCP, name, &value, &size));
            return value;
        };
        const int interval = option(TCP_KEEPINTVL);
        const int probes = option(TCP_KEEPCNT);
        // The kernel's timers may run an eighth late.
        CHECK_AT_MOST(timeout.count() * 8, (option(TCP_KEEPIDLE) + probes * interval) * 9);
        CHECK_AT_MOST((probes - 1) * interval * 10, timeout.count() * 6);
        close(tcp);
    }
}

}  // namespace
}  // namespace dapple::test::iwarp
