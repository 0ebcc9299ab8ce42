// IA parameters, attributes, and the messages for what a person must fix.
#include <netinet/in.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "tests/support/os/usage.hpp"
#include "tests/verbs/lab.hpp"

namespace dapple::test::lab {
namespace {

void expect_refusal(const std::string& parameters, const char* reason) {
    const Context context("parameters \"", parameters, "\"");
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE handle = DAT_HANDLE_NULL;
    // Without the error class, as uDAPL 2.1.10 returns it.
    CHECK_EQUAL(DAT_RETURN{DAT_INVALID_ADDRESS},
                dat_ia_open(ia(parameters).c_str(), 8, &async, &handle));
    CHECK_CONTAINS(dapple_open_failure(), reason);
}

DAPPLE_TEST(every_form_of_parameters_finds_its_device_and_address) {
    struct Case {
        const char* parameters;
        const char* device;
        const char* address;
    };
    const std::string first = ia();
    run("echo '192.0.2.1 roce-host' >>/etc/hosts");
    for (const Case& each : std::array<Case, 8>{{{"rx0 0", "rxe0", roce_address},
                                                 {"rx0", "rxe0", roce_address},
                                                 {"192.0.2.1 0", "rxe0", roce_address},
                                                 {"roce-host 0", "rxe0", roce_address},
                                                 {"rxe0 1", "rxe0", roce_address},
                                                 {"sw0 0", "siw0", iwarp_address},
                                                 {"198.51.100.1 1", "siw0", iwarp_address},
                                                 {"siw0 1", "siw0", iwarp_address}}}) {
        const Context context(each.parameters);
        const Adapter adapter(ia(each.parameters));
        CHECK_EQUAL(each.device, adapter.attribute("DAT_IB_DEVICE_NAME"));
        const sockaddr_storage expected = ipv4(each.address);
        CHECK(std::memcmp(&expected, adapter.limits.ia_address_ptr, sizeof(sockaddr_in)) == 0);
    }
}

DAPPLE_TEST(an_ia_named_by_device_and_port_carries_traffic) {
    Link link("rxe0 1");
    expect_message_passes(link.a, link.client, link.b, link.server);
}

DAPPLE_TEST(each_failure_to_open_gives_its_cause) {
    expect_refusal("mlx4_0 1", "no RDMA device mlx4_0; it has ");
    expect_refusal("rxe0 2", "rxe0 has no port 2");
    expect_refusal("rxe0 one", "\"one\" is no port number");
    expect_refusal("ib0 0", "no interface ib0");
    expect_refusal("lo 0", "no usable RDMA device serves lo (127.0.0.1");
    expect_refusal("192.0.2.77 0", "is not an address of this host");
    expect_refusal("", "parameters are empty");
}

DAPPLE_TEST(opening_and_failing_to_open_leave_nothing_behind) {
    const auto cycle = [] {
        const Link link;
        expect_refusal("rxe0 2", "no port 2");
    };
    cycle();
    const int descriptors = count_descriptors();
    const size_t threads = list_threads().size();
    for (int i = 0; i < 3; ++i) cycle();
    CHECK_EQUAL(descriptors, count_descriptors());
    sleep_until([&] { return list_threads().size() <= threads; }, "the IAs' threads to end");
}

DAPPLE_TEST(ipv6_carries_traffic) {
    for (const char* parameters : {"2001:db8:1::1 0", "2001:db8:2::1 0"}) {
        const Context context(parameters);
        Link link(parameters);
        CHECK_EQUAL(AF_INET6, query(link.server).remote_ia_address_ptr->sa_family);
        expect_message_passes(link.a, link.client, link.b, link.server);
    }
}

DAPPLE_TEST(an_address_of_the_other_family_is_refused_at_once) {
    const Adapter v4(ia());
    const sockaddr_storage v6 = Adapter(ia("2001:db8:1::1 0")).address();
    const Endpoint endpoint = v4.endpoint();
    CHECK_RETURNS(DAT_INVALID_ADDRESS, try_connect(endpoint, {v6, 4000}));
    CHECK_EQUAL(DAT_EP_STATE_UNCONNECTED, endpoint.state());
}

DAPPLE_TEST(the_named_attributes_are_stocks_in_stocks_order) {
    const Adapter adapter(ia());
    const std::string port = "/sys/class/infiniband/rxe0/ports/1";
    const auto line_of = [](const std::string& path) {
        const std::string contents = read_file(path);
        return contents.substr(0, contents.find('\n'));
    };
    const std::vector<std::pair<std::string, std::string>> expected = {
        {"DAT_IB_PROVIDER_NAME", "CMA"},
        {"DAT_IB_DEVICE_NAME", "rxe0"},
        {"DAT_IB_CONNECTIVITY_MODE", "DIRECT"},
        {"DAT_IB_RDMA_READ", "TRUE"},
        {"DAT_IB_NODE_GUID", line_of("/sys/class/infiniband/rxe0/node_guid")},
        {"DAT_IB_GID", line_of(port + "/gids/0")},
        {"DAT_IB_TRANSPORT_MTU", "1024"},
        {"DAT_IB_PORT_STATUS", "ACTIVE"},
        {"DAT_IB_PORT_NUMBER", "1"},
        {"DAT_EXTENSION_INTERFACE", "TRUE"},
        {"DAT_IB_FETCH_AND_ADD", "TRUE"},
        {"DAT_IB_CMP_AND_SWAP", "TRUE"},
        {"DAT_IB_IMMED_DATA", "TRUE"}};
    CHECK_AT_MOST(adapter.provider.num_provider_specific_attr, expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
        CHECK_EQUAL(expected[i].first, adapter.provider.provider_specific_attr[i].name);
        CHECK_EQUAL(expected[i].second, adapter.provider.provider_specific_attr[i].value);
    }
    CHECK_EQUAL(56, adapter.provider.max_private_data_size);
}

DAPPLE_TEST(settings_lower_the_depth_and_the_mtu) {
    setenv("DAPL_WR_MAX", "100", 1);
    setenv("DAPL_IB_MTU", "600", 1);
    const Adapter adapter(ia());
    CHECK_EQUAL(100, adapter.limits.max_dto_per_ep);
    CHECK_EQUAL("512", adapter.attribute("DAT_IB_TRANSPORT_MTU"));
}

DAPPLE_TEST(an_inline_limit_beyond_the_devices_is_lowered) {
    setenv("DAPL_MAX_INLINE", "4096", 1);
    for (const char* parameters : {roce, iwarp}) {
        Link link(parameters);
        expect_message_passes(link.a, link.client, link.b, link.server);
    }
}

}  // namespace
}  // namespace dapple::test::lab
