// An IA on every address, or on a list of them, and a connect to a peer that has several.
#include <unistd.h>

#include <dat2/dat.hpp>

#include <set>

#include "tests/datagram/station.hpp"
#include "tests/sites/network.hpp"

namespace dapple::test {
namespace {

constexpr size_t piece = 64 * kib;

// Writes its piece of the server's region, says so in a Send, and then sends a datagram.
auto client_of(const char* server_address, const char* link, size_t index) {
    return [=](Channel& server) {
        const Service service{address_of(server_address), server.get<DAT_CONN_QUAL>()};
        Station self({}, "dapl-soft");
        const Endpoint ep = self.endpoint();
        start_connect(ep, service);
        ep.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
        CHECK_EQUAL(link, ep.link());

        const Buffer target = server.get<Buffer>().slot(index, piece);
        ep.perform({Op::write, self.buffer(piece).fill(index), target.remote()});
        const Buffer message = self.buffer(8);
        message.set_word(index);
        ep.perform({Op::send, message});

        server.await();
        const Buffer answer = self.buffer(header_room + 8);
        self.ep.receive(answer);
        self.ep.ask(service);
        self.ep.send_to(self.ep.expect(DAT_IB_UD_REMOTE_AH).address, message);
        self.ep.receives.expect_completion(0);
        CHECK_EQUAL(index, answer.slice(header_room, 8).word());
        server.meet();
    };
}

void serve_two_interfaces_ipv6_and_shared_memory(const char* ia, const char* near_address) {
    enter_own_site();
    Neighbour first("net1", "192.0.2.1/24", "192.0.2.2/24", client_of("192.0.2.1", "tcp", 0));
    Neighbour second("net2", "198.51.100.1/24", "198.51.100.2/24",
                     client_of("198.51.100.1", "tcp", 1));
    Neighbour third("net3", "2001:db8::1/64", "2001:db8::2/64", client_of("2001:db8::1", "tcp", 2));
    Peer near(client_of(near_address, "shm", 3));
    const std::array<Peer*, 4> clients{&first, &second, &third, &near};

    Station server({}, ia);
    CHECK_EQUAL("192.0.2.1", host_of(server));
    const Buffer region = server.buffer(clients.size() * piece);
    const Buffer messages = server.buffer(clients.size() * 8);
    const DAT_SRQ_HANDLE srq = server.srq(clients.size());
    const Evd receives = server.evd(DAT_EVD_DTO_FLAG);
    for (size_t i = 0; i < clients.size(); ++i) {
        DAT_LMR_TRIPLET segment = messages.slot(i, 8).local();
        CHECK_OK(dat_srq_post_recv(srq, 1, &segment, cookie(i)));
        clients[i]->put(server.listener.qualifier.value());
        server.listener.accept(server.endpoint({.srq = srq, .receives = receives}));
    }
    for (Peer* client : clients) client->put(region);
    std::set<uint64_t> senders;
    for (size_t i = 0; i < clients.size(); ++i) {
        const auto completion = dto(receives.expect(DAT_DTO_COMPLETION_EVENT));
        const uint64_t sender = messages.slot(completion.user_cookie.as_64, 8).word();
        region.slot(sender, piece).expect_pattern(sender);
        senders.insert(sender);
    }
    CHECK_EQUAL(clients.size(), senders.size());

    const Buffer datagram = server.buffer(header_room + 8);
    for (Peer* client : clients) {
        server.ep.receive(datagram);
        client->notify();
        server.ep.accept(server.next_request());
        const Resolution sender = server.ep.expect(DAT_IB_UD_PASSIVE_REMOTE_AH);
        server.ep.receives.expect_completion(0);
        server.ep.send_to(sender.address, datagram.slice(header_room, 8));
        client->meet();
    }
}

// Returns the link by which a connect from this host is made, or "" if it is refused.
std::string link_to(const Adapter& server, const Listener& listener, const char* address,
                    const char* client_ia = "dapl-soft") {
    const Adapter client(client_ia);
    const Endpoint ep = client.endpoint();
    start_connect(ep, {address_of(address), listener.qualifier.value()});
    std::optional<DAT_EVENT> request;
    const auto refused = [&] { return ep.state() == DAT_EP_STATE_DISCONNECTED; };
    sleep_until([&] { return (request = listener.requests.try_dequeue()) || refused(); },
                "an outcome");
    if (!request) return "";
    CHECK_OK(dat_cr_accept(request->event_data.cr_arrival_event_data.cr_handle,
                           server.endpoint().handle, 0, nullptr));
    ep.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    return ep.link();
}

void add_two_networks() {
    enter_own_site();
    add_interface("net1", "192.0.2.1/24");
    add_interface("net2", "198.51.100.1/24");
    run_command("ip address add 2001:db8::1/64 dev net2 nodad");
}

}  // namespace

DAPPLE_TEST(a_wildcard_serves_two_interfaces_ipv6_and_shared_memory_at_once) {
    serve_two_interfaces_ipv6_and_shared_memory("dapl-soft:[::]", "::1");
}

DAPPLE_TEST(a_list_serves_two_interfaces_ipv6_and_shared_memory_at_once) {
    serve_two_interfaces_ipv6_and_shared_memory("dapl-soft:lo,net1,net2,[2001:db8::1]",
                                                "127.0.0.1");
}

DAPPLE_TEST(an_ia_is_reached_at_its_addresses_and_no_others) {
    set_setting("DAPL_CONNECT_GRACE_MS", "0");
    add_two_networks();
    const Adapter list("dapl-soft:net2,[2001:db8::1]");
    const Listener on_list(list);
    CHECK_EQUAL("shm", link_to(list, on_list, "198.51.100.1"));
    CHECK_EQUAL("tcp", link_to(list, on_list, "2001:db8::1", "dapl-tcp"));
    CHECK_EQUAL("", link_to(list, on_list, "192.0.2.1"));
    CHECK_EQUAL("", link_to(list, on_list, "127.0.0.1"));

    const Adapter all("dapl-soft:0.0.0.0");
    const Listener on_all(all);
    add_interface("later", "203.0.113.1/24");
    for (const char* address : {"192.0.2.1", "203.0.113.1", "127.0.0.1"}) {
        const Context context(address);
        CHECK_EQUAL("shm", link_to(all, on_all, address));
        CHECK_EQUAL("tcp", link_to(all, on_all, address, "dapl-tcp"));
    }
}

DAPPLE_TEST(the_query_gives_an_address_that_peers_can_dial) {
    struct Case {
        const char* list;
        const char* advertised;
        const char* bound;
    };
    add_two_networks();
    for (const Case& each :
         std::array<Case, 6>{{{"0.0.0.0", "192.0.2.1", "0.0.0.0"},
                              {"[::]", "192.0.2.1", "0.0.0.0,::"},
                              {"net2,0.0.0.0", "198.51.100.1", "0.0.0.0"},
                              {"lo,net2", "198.51.100.1", "127.0.0.1,198.51.100.1"},
                              {"net1,192.0.2.1", "192.0.2.1", "192.0.2.1"},
                              {"[::1]", "::1", "::1"}}}) {
        const Context context(each.list);
        const Adapter adapter(text("dapl-soft:", each.list));
        CHECK_EQUAL(each.advertised, host_of(adapter));
        CHECK_EQUAL(each.bound, adapter.attribute(DAPPLE_ATTR_ADDRESSES));
        connect(adapter.endpoint(), adapter, adapter.endpoint());
    }
    CHECK_EQUAL("127.0.0.1", Adapter("dapl-soft").attribute(DAPPLE_ATTR_ADDRESSES));
    run_command("ip link set net1 down");
    CHECK_EQUAL("198.51.100.1", host_of(Adapter("dapl-soft:0.0.0.0")));
}

DAPPLE_TEST(a_wildcard_on_a_host_with_no_network_warns) {
    enter_own_site();
    const Capture log(STDERR_FILENO);
    CHECK_EQUAL("127.0.0.1", host_of(Adapter("dapl-soft:[::]")));
    CHECK_CONTAINS(log.text(), "no interface is up");
}

DAPPLE_TEST(a_qualifier_taken_at_any_address_is_in_use) {
    add_two_networks();
    const std::array<std::pair<const char*, const char*>, 5> rivals{{
        {"dapl-soft:net2", "dapl-soft:net1,net2"},
        {"dapl-soft:net2", "dapl-soft:[::]"},
        {"dapl-soft:0.0.0.0", "dapl-soft"},
        {"dapl-shm", "dapl-soft:0.0.0.0"},
        {"dapl-soft:0.0.0.0", "dapl-shm"},
    }};
    for (const auto& [first, second] : rivals) {
        const Context context(first, ", then ", second);
        const Adapter holder(first);
        const Adapter rival(second);
        Listener listener(holder);
        DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
        const auto listen = [&] {
            return dat_psp_create(rival.ia, listener.qualifier.value(),
                                  rival.evd(DAT_EVD_CR_FLAG).handle, DAT_PSP_CONSUMER_FLAG, &psp);
        };
        CHECK_RETURNS(DAT_CONN_QUAL_IN_USE, listen());
        listener.close();
        CHECK_OK(listen());
    }
}

DAPPLE_TEST(a_connect_leaves_from_the_address_on_its_peers_network) {
    enter_own_site();
    add_interface("net1", "192.0.2.1/24");
    Neighbour far("net2", "198.51.100.1/24", "198.51.100.2/24", [](Channel& parent) {
        Adapter adapter("dapl-soft:far");
        const Endpoint ep = accept_from(parent, adapter, adapter.endpoint());
        DAT_EP_PARAM parameters{};
        CHECK_OK(dat_ep_query(ep.handle, DAT_EP_FIELD_ALL, &parameters));
        CHECK_EQUAL("198.51.100.1", host_of(parameters.remote_ia_address_ptr));
        exchange(parent, adapter, ep);
    });
    Adapter adapter("dapl-soft:net1,net2");
    exchange(far, adapter, connect_to(far, adapter.endpoint()));
}

DAPPLE_TEST(a_bad_list_is_named) {
    enter_own_site();
    expect_no_open("dapl-soft:lo,", DAT_INVALID_PARAMETER, "has an empty item");
    expect_no_open("dapl-soft:,lo", DAT_INVALID_PARAMETER, "has an empty item");
    expect_no_open("dapl-soft:lo,203.0.113.7", DAT_INVALID_ADDRESS,
                   "203.0.113.7 is not an address");
    for (const char* bad : {"[::1", "[::1]:7000", "[127.0.0.1]", "[]"}) {
        expect_no_open(text("dapl-soft:", bad), DAT_INVALID_ADDRESS, "is no IPv6 address");
    }
    std::string sixteen = "dapl-soft:lo";
    for (int last = 2; last <= 16; ++last) sixteen += text(",127.0.0.", last);
    const Adapter most(sixteen);
    expect_no_open(sixteen + ",[::1]", DAT_INVALID_PARAMETER, "may have 16 addresses");
}

// Of the name's addresses one has no route, one never answers, one refuses, and the last listens.
DAPPLE_TEST(a_connect_by_name_tries_each_address_and_keeps_its_receives) {
    enter_own_site("203.0.113.9 server\n192.0.2.9 server\n192.0.2.2 server\n2001:db8::2 server\n");
    Neighbour far("net1", "2001:db8::1/64", "2001:db8::2/64", [](Channel& parent) {
        run_command("ip address add 192.0.2.2/24 dev far");
        Adapter adapter("dapl-soft:[2001:db8::2]");
        const Listener listener(adapter);
        const Endpoint ep = adapter.endpoint();
        parent.put(listener.qualifier.value());
        listener.accept(ep);
        ep.perform({Op::send});
        parent.await();
    });
    run_command(
        "ip address add 192.0.2.1/24 dev net1 && "
        "ip neighbour add 192.0.2.9 lladdr 02:00:00:00:00:09 dev net1");
    CHECK_EQUAL(4, dat::Address("server").all().size());
    CHECK_EQUAL("2001:db8::2", dat::Address("[2001:db8::2]").to_string());

    const dat::Ia ia("dapl-soft");
    const dat::Pz pz(ia);
    const dat::Evd transfers(ia, dat::Streams::transfers, 8);
    const dat::Evd connections(ia, dat::Streams::connections, 8);
    const dat::Ep ep(pz, transfers, connections);
    ep.receive({}, {.cookie = 7});
    ep.connect("server", far.get<DAT_CONN_QUAL>(), {}, patience());
    connections.expect<dat::Established>(patience());
    CHECK_EQUAL("2001:db8::2", host_of(ep.parameters().remote_ia_address_ptr));
    CHECK_EQUAL(7, transfers.expect<dat::Completed>(patience()).cookie);
    far.notify();
}

DAPPLE_TEST(a_connect_to_several_addresses_is_unreachable_only_if_all_are) {
    set_setting("DAPL_CONNECT_GRACE_MS", "0");
    enter_own_site();
    const Adapter adapter("dapl-soft");
    const std::array addresses{address_of("203.0.113.9"), address_of("2001:db8::9"),
                               address_of("::1")};
    const auto attempt = [&](const Endpoint& ep, DAT_COUNT count) {
        return dapple_connect_any(ep.handle, addresses.data(), count, 7000, DAT_TIMEOUT_INFINITE, 0,
                                  nullptr);
    };
    for (const DAT_COUNT count : {2, 3}) {
        const Endpoint ep = adapter.endpoint();
        CHECK_OK(attempt(ep, count));
        ep.connection.expect(count == 2 ? DAT_CONNECTION_EVENT_UNREACHABLE
                                        : DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    }
    for (const DAT_COUNT count : {0, DAPPLE_MAX_CONNECT_ADDRESSES + 1}) {
        CHECK_RETURNS(DAT_INVALID_PARAMETER, attempt(adapter.endpoint(), count));
    }
}

}  // namespace dapple::test
