#include "tests/rails/far_host.hpp"

#include "tests/inspect/datinfo.hpp"

namespace dapple::test {
namespace {

std::string address_on(size_t rail, Host host, sa_family_t family) {
    constexpr std::array subnets{"192.0.2.", "198.51.100."};
    const int number = host == Host::near ? 1 : 2;
    return family == AF_INET ? text(subnets.at(rail), number, "/24")
                             : text("2001:db8:", rail, "::", number, "/64 nodad");
}

std::function<void(Channel&)> in_own_network(const std::function<void(Channel&)>& body) {
    enter_own_network();
    return [&body](Channel& near) {
        enter_own_network();
        near.meet();
        near.await();
        body(near);
    };
}

}  // namespace

// With gso_max_segs 1 a filter sees each packet, and not a whole batch. The kernel reports a change
// of carrier at once only if the two ends have different indexes.
FarHost::FarHost(const std::function<void(Channel&)>& body, sa_family_t family)
    : Peer(in_own_network(body)) {
    meet();
    for (size_t rail = 0; rail < rail_names.size(); ++rail) {
        const char* const name = rail_names.at(rail);
        run_command(text("ip link add ", name, " index ", 100 + rail, " gso_max_segs 1 type veth",
                         " peer name ", name, " index ", 200 + rail, " gso_max_segs 1 netns ",
                         pid()));
        for (const Host host : {Host::near, Host::far}) {
            run(host, text("ip address add ", address_on(rail, host, family), " dev ", name,
                           " && echo 50 >/proc/sys/net/ipv4/neigh/", name, "/retrans_time_ms",
                           " && ip link set ", name, " up"));
        }
        run(Host::both,
            text("until ip link show ", name, " | grep -q \"state UP\"; do sleep 0.01; done"));
    }
    run(Host::both,
        "nft \"add table inet path; add chain inet path arrivals"
        " { type filter hook prerouting priority 0; }\"");
    notify();
}

void FarHost::run(Host host, const std::string& command) const {
    if (host != Host::far) run_command(command);
    if (host != Host::near) run_command(text("nsenter -t ", pid(), " -n sh -c '", command, "'"));
}

void FarHost::filter(Host host, const std::string& rule) const {
    run(host, text("nft \"add rule inet path arrivals meta l4proto udp ", rule, "\""));
}

void FarHost::remove_filters() const { run(Host::both, "nft flush chain inet path arrivals"); }

void FarHost::limit_rails(const std::string& rate) const {
    for (const char* const name : rail_names) {
        run(Host::both,
            text("tc qdisc add dev ", name, " root tbf burst 8k limit 24k rate ", rate));
    }
}

uint64_t rail_counter(const char* rail, const char* name) {
    std::string rest = report();
    for (const std::string& label : {text(" ", rail, ": "), text(" ", name, " ")}) {
        CHECK_CONTAINS(rest, label);
        rest.erase(0, rest.find(label) + label.size());
    }
    return std::stoull(rest);
}

}  // namespace dapple::test
