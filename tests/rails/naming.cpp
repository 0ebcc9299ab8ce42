// Lists of rails, in an IA name and in dat.conf.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/rails/far_host.hpp"
#include "tests/rails/traffic.hpp"
#include "tests/sites/network.hpp"

namespace dapple::test {

DAPPLE_TEST(a_bad_list_is_refused_with_its_cause) {
    enter_own_network();
    std::string nine = "127.0.0.1";
    for (int host = 2; host <= 9; ++host) nine += text(",127.0.0.", host);
    for (const std::string& list : {text("lo,lo"), text("lo,"), text(",lo"), nine}) {
        expect_no_open("dapl-flow:" + list, DAT_INVALID_PARAMETER, "from 1 to 8 different rails");
    }
    expect_no_open("dapl-flow:lo,0.0.0.0", DAT_INVALID_ADDRESS, "is a wildcard");
    expect_no_open("dapl-flow:lo,192.0.2.9", DAT_INVALID_ADDRESS, "192.0.2.9");
    expect_no_open("dapl-flow:absent0/1", DAT_INVALID_ADDRESS, "no port of an RDMA device");
}

DAPPLE_TEST(rails_pair_by_subnet_whatever_their_order) {
    FarHost far(Traffic::target("dapl-flow:rail1,rail0"));
    far.limit_rails("50mbit");
    Traffic traffic(far, on_both_rails);
    traffic.run(2);
    far.filter(Host::both, "iifname rail1 drop");
    traffic.run(2);
    traffic.finish();
}

DAPPLE_TEST(rails_may_have_ipv6_addresses) {
    if (access("/proc/net/if_inet6", F_OK) != 0) skip("the kernel has no IPv6");
    FarHost far(Traffic::target(on_both_rails), AF_INET6);
    Traffic traffic(far, on_both_rails);
    CHECK_EQUAL("2001:db8::1", host_of(traffic.adapter));
    traffic.run(5);
    far.filter(Host::both, "iifname rail0 drop");
    traffic.run(5);
    traffic.finish();
}

DAPPLE_TEST(shm_and_flow_serve_this_host_and_the_other) {
    const std::string entry =
        R"(mixed u2.0 nonthreadsafe default libdaplsoft.so.2 dapl.2.0 "rail0,rail1 0 shm,flow" "")";
    const int file = memfd_create("dat.conf", MFD_CLOEXEC);
    CHECK_EQUAL(entry.size(), write(file, entry.data(), entry.size()));
    set_setting("DAT_OVERRIDE", text("/proc/self/fd/", file).c_str());
    FarHost far(Traffic::target("mixed"));
    Traffic traffic(far, "mixed");
    CHECK_EQUAL("flow", traffic.ep.link());
    traffic.run(2);

    Adapter neighbour("mixed");
    const Endpoint client = traffic.adapter.endpoint();
    const Endpoint server = neighbour.endpoint();
    connect(client, neighbour, server);
    CHECK_EQUAL("shm", client.link());
    exchange(traffic.adapter, client, neighbour, server);
    traffic.finish();
}

DAPPLE_TEST(an_ia_on_loopback_cannot_dial_another_host) {
    FarHost far([](Channel& near) {
        const Adapter adapter(on_one_rail);
        const Listener listener(adapter);
        near.put(listener.service);
        near.await();
    });
    const Capture errors(STDERR_FILENO);
    const Adapter adapter("dapl-flow");
    auto service = far.get<Service>();
    CHECK_RETURNS(DAT_INVALID_ADDRESS,
                  dat_ep_connect(adapter.endpoint().handle,
                                 reinterpret_cast<DAT_IA_ADDRESS_PTR>(&service.address),
                                 service.qualifier, DAT_TIMEOUT_INFINITE, 0, nullptr,
                                 DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
    CHECK_CONTAINS(errors.text(), "name an interface");
    far.notify();
}

}  // namespace dapple::test
