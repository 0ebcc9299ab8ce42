// Paths that lose, damage or mark packets, or that carry only short ones.
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/rails/far_host.hpp"
#include "tests/rails/traffic.hpp"
#include "tests/support/os/filter.hpp"
#include "tests/support/os/usage.hpp"

namespace dapple::test {
namespace {

std::string in_percent(int percent, const char* action) {
    return text("numgen random mod 100 < ", percent, " ", action);
}

void require_root() {
    if (geteuid() != 0) skip("nftables rewrites packets only for root");
}

void expect_shorter_packets(const std::function<void(const FarHost&, int mtu)>& narrow) {
    constexpr int mtu = 1400;
    constexpr int ip_and_udp_headers = 28;
    FarHost far(Traffic::target(on_one_rail));
    narrow(far, mtu);
    Traffic traffic(far, on_one_rail);
    traffic.run(10);
    CHECK_AT_MOST(mtu - ip_and_udp_headers, rail_counter("rail0", "packet_size"));
    traffic.finish();
}

}  // namespace

DAPPLE_TEST(transfers_survive_loss_on_both_rails) {
    FarHost far(Traffic::target(on_both_rails));
    far.filter(Host::both, in_percent(5, "drop"));
    Traffic traffic(far, on_both_rails);
    traffic.run(50);
    CHECK(counter(traffic.ep.handle, "retransmissions") > 0);
    traffic.finish();
}

// A namespace cannot lower net.core.rmem_max, so the requests for larger buffers are ignored.
DAPPLE_TEST(the_window_fits_the_socket_buffer_of_an_ordinary_host) {
    constexpr size_t ordinary = 208 * kib;
    if (std::stoull(read_file("/proc/sys/net/core/rmem_default")) > ordinary) {
        skip("net.core.rmem_default is above 208 KiB");
    }
    require_system_call_filters();
    const auto keep_default_buffers = [] {
        for (const uint32_t option : {SO_RCVBUF, SO_SNDBUF}) {
            filter_system_call(SYS_setsockopt, SECCOMP_RET_ERRNO, ArgumentIs{2, option});
        }
    };
    FarHost far([&](Channel& near) {
        keep_default_buffers();
        Traffic::target(on_one_rail)(near);
    });
    keep_default_buffers();
    Traffic traffic(far, on_one_rail);
    traffic.run(50);
    CHECK_AT_MOST(ordinary, rail_counter("rail0", "window_bytes"));
    traffic.finish();
}

// A veth pair does not verify UDP's checksum, so only the link's own can find the damage.
DAPPLE_TEST(rewritten_packets_are_counted_and_sent_again) {
    require_root();
    FarHost far(Traffic::target(on_one_rail));
    Traffic traffic(far, on_one_rail);
    far.filter(Host::both, "udp length > 1000 " + in_percent(5, "@th,4096,16 set 0"));
    traffic.run(20);
    CHECK(rail_counter("rail0", "checksum_errors") > 0);
    sleep_until([&] { return counter(traffic.adapter.ia, "crc_errors") > 0; }, "the IA's count");
    traffic.finish();
}

DAPPLE_TEST(rewritten_ecn_marks_are_counted) {
    require_root();
    FarHost far(Traffic::target(on_one_rail));
    far.filter(Host::far, "ip ecn ect0 " + in_percent(5, "ip ecn set ce"));
    Traffic traffic(far, on_one_rail);
    traffic.run(20);
    CHECK(rail_counter("rail0", "congestion_marks") > 0);
    traffic.finish();
}

DAPPLE_TEST(a_path_that_drops_long_packets_in_silence) {
    expect_shorter_packets([](const FarHost& far, int mtu) {
        far.filter(Host::both, text("meta length > ", mtu, " drop"));
    });
}

DAPPLE_TEST(a_route_with_a_small_mtu) {
    expect_shorter_packets([](const FarHost& far, int mtu) {
        far.run(Host::both, text("ip route change 192.0.2.0/24 dev rail0 mtu ", mtu));
    });
}

DAPPLE_TEST(reject_connect_and_close_survive_heavy_loss) {
    constexpr int count = 12;
    FarHost far([](Channel& near) {
        Adapter adapter(on_both_rails);
        const Listener listener(adapter);
        near.put(listener.service);
        for (int round = 0; round < count; ++round) {
            CHECK_OK(dat_cr_reject(listener.next_request(), 0, nullptr));
            const Endpoint ep = adapter.endpoint();
            const Buffer in = adapter.buffer(4 * kib);
            ep.receive(in);
            listener.accept(ep);
            ep.receives.expect_completion(0);
            in.expect_pattern(round);
            ep.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        }
        near.meet();
        listener.requests.expect_empty();
    });
    far.filter(Host::both, in_percent(25, "drop"));
    Adapter adapter(on_both_rails);
    const auto service = far.get<Service>();
    for (int round = 0; round < count; ++round) {
        const Context context("round ", round);
        const Endpoint rejected = adapter.endpoint();
        start_connect(rejected, service);
        rejected.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);

        const Endpoint ep = adapter.endpoint();
        start_connect(ep, service);
        ep.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
        ep.send(adapter.buffer(4 * kib).fill(round));
        ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        ep.requests.expect_completion(0);
        ep.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    }
    far.meet();
}

// The far end hears nothing of the close, and goes on sending until a reset gets through.
DAPPLE_TEST(packets_for_a_closed_endpoint_are_counted_and_never_delivered) {
    set_setting("DAPL_CLOSE_TIMEOUT_MS", "100");
    FarHost far([](Channel& near) {
        Adapter adapter(on_one_rail);
        const Endpoint ep = accept_from(near, adapter, adapter.endpoint());
        ep.write(adapter.buffer(kib).fill(1), near.get<Buffer>());
        expect_flushes(ep.requests, 1);
        ep.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    });
    Adapter adapter(on_one_rail);
    const Endpoint ep = connect_to(far, adapter.endpoint());
    const Buffer region = adapter.buffer(kib);
    far.filter(Host::far, "drop");
    CHECK_OK(dat_ep_free(ep.handle));
    far.put(region);
    sleep_until([&] { return counter(adapter.ia, "stray_packets") > 0; }, "a stray packet");
    far.remove_filters();
    far.join();
    region.expect_clear();
}

}  // namespace dapple::test
