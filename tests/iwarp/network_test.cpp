// Dapple to Dapple where the network matters: addresses, ports, and peers that say nothing. Each
// test has network namespaces of its own.
#include <netinet/in.h>
#include <sched.h>
#include <unistd.h>

#include "tests/support/os/sandbox.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test::iwarp {
namespace {

constexpr std::chrono::milliseconds peer_timeout{2000};
constexpr size_t beyond_any_window = 48 * mib;

// Runs `body` on another host, 192.0.2.2 on its interface "far". This one is 192.0.2.1 on "near".
class OtherHost : public Peer {
public:
    explicit OtherHost(const std::function<void(Channel&)>& body)
        : Peer((prepare(), [&](Channel& parent) {
              enter_own_network();
              parent.meet();
              parent.await();
              run_command("ip address add 192.0.2.2/24 dev far && ip link set far up");
              body(parent);
          })) {
        meet();
        run_command(text("ip link add near type veth peer name far netns ", pid(),
                         " && ip address add 192.0.2.1/24 dev near && ip link set near up"));
        notify();
    }

private:
    static void prepare() {
        set_setting("DAPL_PEER_TIMEOUT_MS", text(peer_timeout.count()).c_str());
        enter_own_network();
    }
};

// With no address, packets vanish with no reset and no loss of carrier.
constexpr const char* lose_address = "ip address flush dev far";
constexpr const char* pull_cable = "ip link set far down";

// Once the other host is silent, this one writes `bytes` to it four times, or else nothing.
void expect_silence_to_break(const char* silencer, size_t bytes = 0) {
    OtherHost other([&](Channel& parent) {
        Adapter adapter("dapl-soft:far");
        exchange(parent, adapter, accept_from(parent, adapter, adapter.endpoint()));
        parent.put(adapter.buffer(bytes + 1));
        run_command(silencer);
        parent.meet();
        parent.await();
    });
    // It listens on loopback, and can still connect anywhere.
    Adapter adapter("dapl-soft");
    const Endpoint endpoint = connect_to(other, adapter.endpoint());
    CHECK_EQUAL("tcp", endpoint.link());
    exchange(other, adapter, endpoint);
    const auto target = other.get<Buffer>();
    other.meet();

    const auto start = std::chrono::steady_clock::now();
    const size_t writes = bytes != 0 ? 4 : 0;
    endpoint.receive({});
    for (size_t i = 0; i < writes; ++i) endpoint.write(adapter.buffer(bytes), target, i);
    endpoint.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    note(text("broken after ", taken.count(), " s, with a limit of 2 s"));
    expect_flushes(endpoint.receives, 1);
    CHECK_EQUAL(0, drain_in_order(endpoint.requests, writes));
    expect_no_events(endpoint);
    other.notify();
}

// Posts a Write that fills the window of a peer that has been stopped. Once resumed and notified,
// the peer checks the data.
struct StoppedPeer {
    StoppedPeer() {
        const auto target = other.get<Buffer>();
        other.stop();
        endpoint.write(source, target, 1);
    }

    OtherHost other{[](Channel& parent) {
        Adapter its("dapl-tcp:far");
        const Buffer target = its.buffer(beyond_any_window);
        accept_from(parent, its, its.endpoint());
        parent.put(target);
        parent.await();
        target.expect_pattern(5);
    }};
    Adapter adapter{"dapl-tcp:near"};
    Buffer source = adapter.buffer(beyond_any_window).fill(5);
    Endpoint endpoint = connect_to(other, adapter.endpoint());
};

void exchange_data(Adapter& a, const Endpoint& from, Adapter& b, size_t size) {
    const Buffer source = a.buffer(size).fill(size);
    const Buffer target = b.buffer(size);
    const Buffer back = a.buffer(size);
    from.perform({.op = Op::write, .local = source, .remote = target.remote()});
    from.perform({.op = Op::read, .local = back, .remote = target.remote()});
    back.expect_pattern(size);
}

}  // namespace

DAPPLE_TEST(works_over_ipv6) {
    if (access("/proc/net/if_inet6", F_OK) != 0) skip("the kernel has no IPv6");
    enter_own_network();
    Adapter server("dapl-tcp:::1");
    CHECK_EQUAL(AF_INET6, server.address().ss_family);
    for (const char* const name : {"dapl-tcp:::1", "dapl-tcp"}) {
        Adapter client(name);
        const Endpoint endpoint = client.endpoint();
        connect(endpoint, server, server.endpoint());
        exchange_data(client, endpoint, server, mib);
    }
}

DAPPLE_TEST(every_size_near_a_boundary_passes_its_crc) {
    set_setting("DAPL_TCP_CRC", "on");
    Adapter a("dapl-tcp");
    Adapter b("dapl-tcp");
    const Endpoint endpoint = a.endpoint();
    connect(endpoint, b, b.endpoint());
    for (const size_t boundary : {10, 128, 8192, 16384, 65472, 4 * 65472, 17 * 65472}) {
        for (size_t size = boundary - 9; size <= boundary + 9; ++size) {
            const Context context("size ", size);
            exchange_data(a, endpoint, b, size);
        }
    }
}

DAPPLE_TEST(an_outgoing_socket_does_not_take_a_listeners_port) {
    enter_own_network();
    run_command("echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range");
    const Adapter adapter("dapl-tcp");
    connect(adapter.endpoint(), adapter, adapter.endpoint());
    DAT_PSP_HANDLE point = DAT_HANDLE_NULL;
    const Evd requests = adapter.evd(DAT_EVD_CR_FLAG);
    CHECK_OK(dat_psp_create(adapter.ia, 40000, requests.handle, DAT_PSP_CONSUMER_FLAG, &point));
}

// With one ephemeral port, every attempt to reach that port is a socket dialling itself.
DAPPLE_TEST(a_socket_that_reaches_itself_has_found_no_listener) {
    enter_own_network();
    run_command("echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range");
    const Adapter adapter("dapl-tcp");
    const Endpoint endpoint = adapter.endpoint();
    start_connect(endpoint, {adapter.address(), 40000});
    endpoint.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    CHECK_EQUAL(0, counter(adapter.ia, "malformed_frames"));
}

DAPPLE_TEST(an_idle_connection_to_a_silent_peer_breaks) { expect_silence_to_break(lose_address); }

DAPPLE_TEST(a_busy_connection_to_a_silent_peer_breaks) {
    expect_silence_to_break(lose_address, 2 * mib);
}

DAPPLE_TEST(an_idle_connection_breaks_when_the_cable_is_pulled) {
    expect_silence_to_break(pull_cable);
}

DAPPLE_TEST(a_busy_connection_breaks_when_the_cable_is_pulled) {
    expect_silence_to_break(pull_cable, 64);
}

DAPPLE_TEST(a_stopped_peer_with_a_full_window_is_kept) {
    StoppedPeer stopped;
    settle(3 * peer_timeout);
    stopped.other.resume();
    stopped.endpoint.requests.expect_completion(1);
    stopped.endpoint.connection.expect_empty();
    stopped.other.notify();
    stopped.other.join();
}

DAPPLE_TEST(a_stopped_peer_that_then_falls_silent_is_dropped) {
    StoppedPeer stopped;
    settle(std::chrono::milliseconds(500));
    run_command(text("nsenter --net --target ", stopped.other.pid(), " ", lose_address));
    stopped.endpoint.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    stopped.endpoint.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    stopped.other.kill();
}

}  // namespace dapple::test::iwarp
