// Guarantee 6 on a slow link: data that is leaving the socket counts as movement.
#include "tests/isolation/fixtures.hpp"
#include "tests/support/os/sandbox.hpp"

namespace dapple::test {

// The message takes over two seconds, but the socket accepts all of it at once.
DAPPLE_TEST(a_graceful_disconnect_waits_while_the_socket_drains) {
    constexpr size_t size = 512 * kib;
    set_setting("DAPL_CLOSE_TIMEOUT_MS", text(700 * slowdown()).c_str());
    enter_own_network();
    // The receiver has its own network namespace, so that its acknowledgements are not slowed.
    Peer receiver([](Channel& sender) {
        enter_own_network();
        sender.meet();
        sender.await();
        run_command("ip address add 192.0.2.2/24 dev far && ip link set far up");
        become_ordinary_user();
        Adapter adapter("dapl-tcp:far");
        const Buffer in = adapter.buffer(size);
        const Endpoint endpoint = adapter.endpoint();
        endpoint.receive(in);
        accept_from(sender, adapter, endpoint);
        endpoint.receives.expect_completion(0);
        in.expect_pattern(1);
        endpoint.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    });
    receiver.meet();
    run_command(text("ip link add near type veth peer name far netns ", receiver.pid(),
                     " && ip address add 192.0.2.1/24 dev near && ip link set near up"
                     " && echo 4096 4194304 4194304 >/proc/sys/net/ipv4/tcp_wmem"
                     " && tc qdisc add dev near root tbf burst 8k limit 8m rate ",
                     2000 / slowdown(), "kbit"));
    receiver.notify();
    become_ordinary_user();

    Adapter adapter("dapl-tcp:near");
    const Endpoint endpoint = connect_to(receiver, adapter.endpoint());
    endpoint.send(adapter.buffer(size).fill(1));
    endpoint.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    endpoint.requests.expect_completion(0);
    endpoint.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

}  // namespace dapple::test
