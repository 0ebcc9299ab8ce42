// Which address an interface's or a host's name gives an IA, and what is said if peers cannot use
// it.
#include <netinet/in.h>
#include <unistd.h>

#include "tests/sites/network.hpp"

namespace dapple::test {
namespace {

// The site's name server. It is silent unless a test calls answer().
class NameServer {
public:
    NameServer() {
        sockaddr_storage address = address_of("127.0.0.1");
        reinterpret_cast<sockaddr_in&>(address).sin_port = htons(53);
        CHECK_EQUAL(0, bind(socket_, reinterpret_cast<sockaddr*>(&address), sizeof(sockaddr_in)));
    }
    NameServer(const NameServer&) = delete;
    NameServer& operator=(const NameServer&) = delete;
    ~NameServer() { close(socket_); }

    bool was_asked() const { return becomes_ready(socket_, POLLIN, {}); }

    // Answers one lookup's two queries: 192.0.2.1 for IPv4, and nothing for IPv6.
    void answer(std::chrono::milliseconds delay) const {
        CHECK(becomes_ready(socket_));
        settle(delay);
        for (int query = 0; query < 2; ++query) {
            std::vector<uint8_t> message(512);
            sockaddr_in client{};
            socklen_t size = sizeof client;
            auto* const from = reinterpret_cast<sockaddr*>(&client);
            message.resize(recvfrom(socket_, message.data(), message.size(), 0, from, &size));
            message[2] = 0x85;  // an authoritative response
            message[3] = 0x80;
            if (const bool for_ipv4 = message[message.size() - 3] == 1; for_ipv4) {
                message[7] = 1;  // the number of answers
                for (const int byte : {0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 192, 0, 2, 1}) {
                    message.push_back(static_cast<uint8_t>(byte));
                }
            }
            CHECK(sendto(socket_, message.data(), message.size(), 0, from, size) > 0);
        }
    }

private:
    const int socket_ = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
};

}  // namespace

DAPPLE_TEST(a_host_and_an_interface_open_whatever_their_spelling) {
    enter_own_site("192.0.2.1 other ib01 # eth5\n192.0.2.1 storage\n");
    const NameServer silent;
    add_interface("net1", "192.0.2.1/24");
    add_interface("storage", "198.51.100.1/24");
    const Capture log(STDERR_FILENO);
    CHECK_EQUAL("192.0.2.1", host_of(Adapter("dapl-soft:ib01")));
    CHECK_EQUAL("198.51.100.1", host_of(Adapter("dapl-soft:storage")));
    CHECK(!silent.was_asked());
    CHECK_EQUAL("", log.text());
}

// The resolver would wait for 150 s, which is longer than a test may take.
DAPPLE_TEST(an_absent_interface_fails_although_the_name_server_is_silent) {
    enter_own_site("# eth5\n");
    const NameServer silent;
    for (const char* name : {"enP3p1s0f0", "ib0", "eth5", "mlx-storage.12"}) {
        expect_no_open(text("dapl-soft:", name), DAT_INVALID_ADDRESS, text("no interface ", name));
    }
}

DAPPLE_TEST(a_name_that_only_the_name_server_knows_opens) {
    enter_own_site();
    add_interface("net1", "192.0.2.1/24");
    const NameServer server;
    // A name that is evidently a host's is waited for, and any other is not.
    const std::array<std::pair<const char*, int>, 3> delays{
        {{"nodea-ib0", 700}, {"storage.example.test", 700}, {"ib7", 0}}};
    for (const auto& [name, delay] : delays) {
        const Context context(name);
        const Thread answering([&, ms = delay] { server.answer(std::chrono::milliseconds(ms)); });
        CHECK_EQUAL("192.0.2.1", host_of(Adapter(text("dapl-soft:", name))));
    }
}

DAPPLE_TEST(an_interface_with_only_its_link_local_address_is_refused) {
    enter_own_site();
    add_interface("ib7", "fe80::7/64");
    expect_no_open("dapl-soft:ib7", DAT_INVALID_ADDRESS, "interface ib7 has no IP address");
    CHECK_EQUAL("fe80::7", host_of(Adapter("dapl-soft:[fe80::7%ib7]")));
    run_command("ip address add 2001:db8::7/64 dev ib7 nodad");
    CHECK_EQUAL("2001:db8::7", host_of(Adapter("dapl-soft:ib7")));
}

DAPPLE_TEST(an_interface_that_is_down_draws_a_warning) {
    enter_own_site();
    add_interface("net1", "192.0.2.1/24");
    run_command("ip link set net1 down");
    const Capture log(STDERR_FILENO);
    const Adapter adapter("dapl-soft:net1");
    CHECK_CONTAINS(log.text(), "interface net1 is down");
}

DAPPLE_TEST(a_host_name_that_stands_for_loopback_draws_a_warning) {
    enter_own_site("127.0.1.1 nodea both\n203.0.113.9 both\n192.0.2.1 both\n");
    add_interface("net1", "192.0.2.1/24");
    const Capture log(STDERR_FILENO);
    CHECK_EQUAL("192.0.2.1", host_of(Adapter("dapl-soft:both")));
    CHECK_EQUAL("127.0.0.1", host_of(Adapter("dapl-soft:localhost")));
    CHECK_EQUAL("", log.text());
    CHECK_EQUAL("127.0.1.1", host_of(Adapter("dapl-soft:nodea")));
    CHECK_CONTAINS(log.text(), "nodea stands for 127.0.1.1, which other hosts cannot use");
}

}  // namespace dapple::test
