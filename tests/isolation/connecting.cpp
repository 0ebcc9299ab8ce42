// A passing shortage is not taken for the lack of a listener, and does not change the link. A real
// fall back to TCP is counted and logged.
#include <fcntl.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <deque>
#include <fstream>
#include <sstream>

#include "dat/common/sanitizers.hpp"
#include "tests/isolation/fixtures.hpp"
#include "tests/iwarp/raw_peer.hpp"
#include "tests/support/os/sandbox.hpp"

namespace dapple::test {
namespace {

using namespace std::chrono_literals;

void expect_established(const Evd& connection, size_t count) {
    for (size_t i = 0; i < count; ++i) connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

// Accepts from each process before it in the list, and connects to each one after it.
void join_all(Channel& parent, const char* ia, size_t index, size_t count) {
    const Adapter adapter(ia);
    const Listener listener(adapter, static_cast<DAT_COUNT>(count));
    std::vector<Endpoint> endpoints{adapter.endpoint({.depth = 1})};
    while (endpoints.size() < count - 1) {
        endpoints.push_back(adapter.endpoint(sharing_evds(endpoints.front())));
    }
    parent.put(listener.service);
    std::vector<Service> services(count);
    for (size_t i = index + 1; i < count; ++i) services[i] = parent.get<Service>();
    parent.meet();
    for (size_t i = index + 1; i < count; ++i) start_connect(endpoints[i - 1], services[i]);
    parent.notify();
    for (size_t i = 0; i < index; ++i) {
        CHECK_OK(dat_cr_accept(listener.next_request(), endpoints[i].handle, 0, nullptr));
    }
    expect_established(endpoints.front().connection, endpoints.size());
    for (const Endpoint& endpoint : endpoints) CHECK_EQUAL("shm", endpoint.link());
    parent.meet();
    CHECK_EQUAL(0, counter(adapter.ia, "link_fallbacks"));
}

// The kernel refuses to pass a descriptor (ETOOMANYREFS) while the user has more of them in transit
// than ulimit -n. A smaller job gets a lower limit, so that it meets this too.
void expect_all_to_all(const char* ia) {
    const size_t count = count_from_environment("DAPPLE_TEST_PROCESSES", 32);
    become_ordinary_user(count >= 96 ? 1024 : 4 * count + 32);
    std::deque<Peer> processes;
    for (size_t i = 0; i < count; ++i) {
        processes.emplace_back([=](Channel& parent) { join_all(parent, ia, i, count); });
    }
    for (size_t i = 0; i < count; ++i) {
        const auto service = processes[i].get<Service>();
        for (size_t earlier = 0; earlier < i; ++earlier) processes[earlier].put(service);
    }
    for (Peer& process : processes) process.await();
    // The later half starts late, as on a busy host, so that the requests to it pile up.
    for (size_t i = count / 2; i < count; ++i) processes[i].stop();
    for (Peer& process : processes) process.notify();
    for (size_t i = 0; i < count / 2; ++i) processes[i].await();
    for (size_t i = count / 2; i < count; ++i) processes[i].resume();
    for (size_t i = count / 2; i < count; ++i) processes[i].await();
    for (Peer& process : processes) process.await();
    for (Peer& process : processes) process.notify();
    for (Peer& process : processes) process.join();
}

// Accepts `count` connections over shared memory, and keeps them until it is notified.
void run_listener(Channel& parent, const char* ia, size_t count) {
    const Adapter adapter(ia);
    const Listener listener(adapter);
    parent.put(listener.service);
    for (size_t i = 0; i < count; ++i) {
        const Endpoint endpoint = adapter.endpoint();
        listener.accept(endpoint);
        CHECK_EQUAL("shm", endpoint.link());
    }
    parent.await();
}

void expect_stopped_listener_to_harm_no_other(const char* ia) {
    become_ordinary_user();
    Peer stopped([&](Channel& parent) { run_listener(parent, ia, 0); });
    Peer healthy([&](Channel& parent) {
        parent.await();
        run_listener(parent, ia, 1);
    });
    const auto silent = stopped.get<Service>();
    stopped.stop();
    const Adapter adapter(ia);
    // With two descriptors in each request, these would exceed the user's 1024 in transit.
    for (int i = 0; i < 520; ++i) {
        const Context context("attempt ", i);
        const Endpoint endpoint = adapter.endpoint({.depth = 1});
        start_connect(endpoint, silent, 1000);
        endpoint.connection.expect(DAT_CONNECTION_EVENT_TIMED_OUT);
        free_endpoint(endpoint);
    }
    healthy.notify();
    const Endpoint endpoint = adapter.endpoint();
    start_connect(endpoint, healthy.get<Service>());
    expect_established(endpoint.connection, 1);
    CHECK_EQUAL("shm", endpoint.link());
    healthy.notify();
    healthy.join();
    stopped.kill();
}

// A connection to a listener's shared-memory name, on which nothing will be said.
iwarp::RawPeer connect_silently(const Service& service) {
    sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
    const std::string path = text("dapple/", geteuid(), "/127.0.0.1/", service.qualifier);
    path.copy(&name.sun_path[1], sizeof name.sun_path - 1);
    const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + path.size());
    iwarp::RawPeer peer(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    CHECK(::connect(peer.socket(), reinterpret_cast<const sockaddr*>(&name), size) == 0);
    return peer;
}

// Two processes together leave more handshakes unfinished than the listener has descriptors.
void expect_request_to_pass_abandoned_ones(const char* ia, std::string_view link) {
    if (DAPPLE_SANITIZED && !DAPPLE_TSAN) skip("UBSan needs descriptors to check a pointer");
    become_ordinary_user();
    set_setting("DAPL_HANDSHAKE_TIMEOUT_MS", "3600000");
    const auto abandon_handshakes = [&](Channel& parent) {
        const auto service = parent.get<Service>();
        std::vector<iwarp::RawPeer> sockets(550);
        for (iwarp::RawPeer& each : sockets) {
            each = link == "shm" ? connect_silently(service) : iwarp::RawPeer(service);
        }
        parent.meet();
        parent.await();
    };
    std::deque<Peer> crowd;
    for (int i = 0; i < 2; ++i) crowd.emplace_back(abandon_handshakes);
    Peer server([&](Channel& parent) {
        const Adapter adapter(ia);
        const Endpoint endpoint = adapter.endpoint();
        const Listener listener(adapter);
        parent.put(listener.service);
        listener.accept(endpoint);
        parent.await();
    });
    const auto service = server.get<Service>();
    for (Peer& each : crowd) {
        each.put(service);
        each.meet();
    }
    settle(100ms);
    const Adapter adapter(ia);
    const Endpoint endpoint = adapter.endpoint();
    start_connect(endpoint, service);
    expect_established(endpoint.connection, 1);
    CHECK_EQUAL(link, endpoint.link());
    server.notify();
    server.join();
    for (Peer& each : crowd) each.notify();
}

void expect_full_backlog_to_delay_only(const char* ia) {
    enter_own_network();
    if (!(std::ofstream("/proc/sys/net/core/somaxconn") << 2 << std::flush)) {
        skip("cannot shorten the listen backlog of a new network namespace");
    }
    become_ordinary_user();
    set_setting("DAPL_CONNECT_GRACE_MS", "10");
    constexpr size_t count = 12;
    Peer server([&](Channel& parent) { run_listener(parent, ia, count); });
    const auto service = server.get<Service>();
    server.stop();
    const Adapter adapter(ia);
    const Evd connection = adapter.evd(DAT_EVD_CONNECTION_FLAG);
    for (size_t i = 0; i < count; ++i) {
        start_connect(adapter.endpoint({.connection = connection}), service);
    }
    settle(200ms);
    connection.expect_empty();
    server.resume();
    expect_established(connection, count);
    server.notify();
    server.join();
}

std::vector<std::string> lines_with(const std::string& log, std::string_view part) {
    std::vector<std::string> found;
    std::istringstream lines(log);
    for (std::string line; std::getline(lines, line);) {
        if (line.find(part) != std::string::npos) found.push_back(line);
    }
    return found;
}

}  // namespace

DAPPLE_TEST(all_to_all_uses_shared_memory_on_dapl_shm) { expect_all_to_all("dapl-shm"); }

DAPPLE_TEST(all_to_all_uses_shared_memory_on_dapl_soft) { expect_all_to_all("dapl-soft"); }

DAPPLE_TEST(a_stopped_listener_harms_no_other_on_dapl_shm) {
    expect_stopped_listener_to_harm_no_other("dapl-shm");
}

DAPPLE_TEST(a_stopped_listener_harms_no_other_on_dapl_soft) {
    expect_stopped_listener_to_harm_no_other("dapl-soft");
}

DAPPLE_TEST(a_request_passes_abandoned_handshakes_on_dapl_shm) {
    expect_request_to_pass_abandoned_ones("dapl-shm", "shm");
}

DAPPLE_TEST(a_request_passes_abandoned_handshakes_on_dapl_soft) {
    expect_request_to_pass_abandoned_ones("dapl-soft", "shm");
}

DAPPLE_TEST(a_request_passes_abandoned_handshakes_on_dapl_tcp) {
    expect_request_to_pass_abandoned_ones("dapl-tcp", "tcp");
}

DAPPLE_TEST(a_full_backlog_only_delays_on_dapl_shm) {
    expect_full_backlog_to_delay_only("dapl-shm");
}

DAPPLE_TEST(a_full_backlog_only_delays_on_dapl_soft) {
    expect_full_backlog_to_delay_only("dapl-soft");
}

DAPPLE_TEST(a_lack_of_descriptors_does_not_change_the_link) {
    if (DAPPLE_SANITIZED && !DAPPLE_TSAN) skip("UBSan needs descriptors to check a pointer");
    become_ordinary_user();
    constexpr size_t most_spare = 4;
    Peer server([](Channel& parent) { run_listener(parent, "dapl-soft", most_spare); });
    const auto service = server.get<Service>();
    const Adapter adapter("dapl-soft");
    for (size_t spare = 1; spare <= most_spare; ++spare) {
        const Context context(spare, " spare descriptors");
        const Endpoint endpoint = adapter.endpoint();
        Service to = service;
        std::vector<int> taken;
        for (int file = 0; (file = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0;) {
            taken.push_back(file);
        }
        for (size_t i = 0; i < spare; ++i, taken.pop_back()) close(taken.back());
        const DAT_RETURN code = dat_ep_connect(
            endpoint.handle, reinterpret_cast<DAT_IA_ADDRESS_PTR>(&to.address), to.qualifier,
            DAT_TIMEOUT_INFINITE, 0, nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
        settle();
        for (const int file : taken) close(file);
        // The call may report the shortage, or the attempt may outlast it.
        if (code != DAT_SUCCESS) {
            CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, code);
            start_connect(endpoint, service);
        }
        expect_established(endpoint.connection, 1);
        CHECK_EQUAL("shm", endpoint.link());
    }
    server.notify();
    server.join();
}

DAPPLE_TEST(a_fall_back_to_tcp_is_counted_and_logged_once_for_each_ia) {
    become_ordinary_user();
    unsetenv("DAPL_DBG_TYPE");
    const Capture log(STDERR_FILENO);
    const auto fallbacks_of_connection = [](const Adapter& from, const Adapter& to) {
        const Endpoint client = from.endpoint();
        connect(client, to, to.endpoint());
        return counter(client.handle, "link_fallbacks");
    };
    const Adapter tcp("dapl-tcp");
    const Adapter soft("dapl-soft");
    CHECK_EQUAL(0, fallbacks_of_connection(tcp, soft));
    CHECK_EQUAL(0, fallbacks_of_connection(Adapter("dapl-soft"), soft));
    CHECK_EQUAL(0, lines_with(log.text(), "over tcp").size());

    for (size_t opened = 1; opened <= 2; ++opened) {
        const Adapter dialling("dapl-soft");
        for (int i = 0; i < 3; ++i) CHECK_EQUAL(1, fallbacks_of_connection(dialling, tcp));
        CHECK_EQUAL(3, counter(dialling.ia, "link_fallbacks"));
        const std::vector<std::string> lines = lines_with(log.text(), "over tcp");
        CHECK_EQUAL(opened, lines.size());
        CHECK_CONTAINS(lines.back(), "listen");  // The cause is that nothing listens on shm.
    }
    CHECK_EQUAL(0, counter(tcp.ia, "link_fallbacks"));
    CHECK_EQUAL(0, counter(soft.ia, "link_fallbacks"));
}

}  // namespace dapple::test
