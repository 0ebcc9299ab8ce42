#include "tests/sites/network.hpp"

#include <arpa/inet.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cstdlib>

namespace dapple::test {
namespace {

void replace_file(const char* path, const std::string& content) {
    std::string name = "/tmp/dapple-site-XXXXXX";
    const int file = mkstemp(name.data());
    CHECK_EQUAL(content.size(), write(file, content.data(), content.size()));
    close(file);
    const bool mounted = mount(name.c_str(), path, nullptr, MS_BIND, nullptr) == 0;
    unlink(name.c_str());
    if (!mounted) skip(text("cannot cover ", path));
}

void configure(const std::string& interface, const std::string& address) {
    const char* const at_once = address.find(':') != std::string::npos ? " nodad" : "";
    if (!address.empty())
        run_command(text("ip address add ", address, " dev ", interface, at_once));
    run_command(text("ip link set ", interface, " up"));
}

// The kernel notices a carrier up to a second after both ends are up.
void await_carrier(const std::string& interface) {
    run_command(
        text("until ip link show ", interface, " | grep -q 'state UP'; do sleep 0.02; done"));
}

}  // namespace

void enter_own_site(const std::string& hosts) {
    if (access("/proc/net/if_inet6", F_OK) != 0) skip("the kernel has no IPv6");
    enter_namespaces(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWUTS);
    run_command("ip link set lo up");
    constexpr std::string_view own_name = "nodea";
    CHECK_EQUAL(0, sethostname(own_name.data(), own_name.size()));
    replace_file("/etc/hosts", "127.0.0.1 localhost\n" + hosts);
    replace_file("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n");
    replace_file("/etc/nsswitch.conf", "hosts: files dns\n");
}

void add_interface(const std::string& name, const std::string& address) {
    run_command(text("ip link add ", name, " type veth peer name ", name, "-end"));
    configure(name + "-end", "");
    configure(name, address);
    await_carrier(name);
}

Neighbour::Neighbour(const std::string& interface, const std::string& own_address,
                     const std::string& its_address, const std::function<void(Channel&)>& body)
    : Peer([&](Channel& parent) {
          enter_own_network();
          parent.meet();
          parent.await();
          configure("far", its_address);
          await_carrier("far");
          body(parent);
      }) {
    meet();
    run_command(text("ip link add ", interface, " type veth peer name far netns ", pid()));
    configure(interface, own_address);
    notify();
    await_carrier(interface);
}

sockaddr_storage address_of(const char* literal) {
    sockaddr_storage address{};
    address.ss_family = AF_INET;
    if (inet_pton(AF_INET, literal, &reinterpret_cast<sockaddr_in&>(address).sin_addr) == 1) {
        return address;
    }
    address.ss_family = AF_INET6;
    CHECK_EQUAL(1,
                inet_pton(AF_INET6, literal, &reinterpret_cast<sockaddr_in6&>(address).sin6_addr));
    return address;
}

std::string host_of(const sockaddr* address) {
    std::array<char, INET6_ADDRSTRLEN> host{};
    const void* raw = &reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
    if (address->sa_family == AF_INET6)
        raw = &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
    CHECK(inet_ntop(address->sa_family, raw, host.data(), host.size()) != nullptr);
    return host.data();
}

void expect_no_open(std::string name, DAT_RETURN_TYPE code, std::string_view reason) {
    const Context context(name);
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    CHECK_RETURNS(code, dat_ia_open(name.data(), 8, &async, &ia));
    CHECK_CONTAINS(dapple_open_failure(), reason);
}

}  // namespace dapple::test
