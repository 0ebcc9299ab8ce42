// How an IA's parameters name its addresses. A name is tried as a literal, as an interface and as a
// host, in that order and whatever its spelling.
#include <net/if.h>
#include <netdb.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstring>
#include <future>
#include <memory>

#include "dat/common/log.hpp"
#include "dat/common/status.hpp"
#include "provider/core/sys/address.hpp"
#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/thread.hpp"

namespace dapple {
namespace {

using namespace std::chrono_literals;

constexpr DAT_RETURN no_address = bare(DAT_INVALID_ADDRESS);

struct Lookup {
    int error = 0;  // from getaddrinfo
    std::vector<Address> addresses = {};
};

Lookup look_up(const std::string& name, int flags = 0) {
    addrinfo hints{};
    hints.ai_flags = flags;
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* first = nullptr;
    Lookup result{getaddrinfo(name.c_str(), nullptr, &hints, &first)};
    if (result.error != 0) return result;
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);
    for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
        if (const auto address = Address::from(entry->ai_addr)) {
            result.addresses.push_back(*address);
        }
    }
    if (result.addresses.empty()) result.error = EAI_FAMILY;
    return result;
}

// A distribution's dat.conf names interfaces that most hosts lack, and a silent name server would
// hold each open for half a minute. getaddrinfo has no time limit, so it gets a thread of its own.
Lookup look_up_briefly(const std::string& name) {
    constexpr auto time_limit = 500ms;
    constexpr auto pause_after_silence = 5s;
    static std::atomic<Clock::time_point> next_attempt{};
    if (Clock::now() < next_attempt.load()) return {EAI_AGAIN};

    const auto task = std::make_shared<std::packaged_task<Lookup()>>([=] { return look_up(name); });
    std::future<Lookup> answer = task->get_future();
    Thread thread = start_thread("dapple-lookup", [task] { (*task)(); });
    if (answer.wait_for(time_limit) == std::future_status::ready) return answer.get();
    thread.detach();
    next_attempt = Clock::now() + pause_after_silence;
    return {EAI_AGAIN};
}

bool is_in_hosts_file(const std::string& name) {
    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(_PATH_HOSTS, "re"), std::fclose);
    std::array<char, 4096> line{};
    while (file && std::fgets(line.data(), line.size(), file.get()) != nullptr) {
        for (const std::string& word :
             split_words({line.data(), std::strcspn(line.data(), "#\n")})) {
            if (strcasecmp(word.c_str(), name.c_str()) == 0) return true;
        }
    }
    return false;
}

// Whether there is evidence that `name` is a host's, and so is worth the resolver's full time: it
// is too long for an interface, extends this host's own name, or is in the hosts file.
bool is_host_name(const std::string& name) {
    std::array<char, HOST_NAME_MAX + 1> own{};
    gethostname(own.data(), HOST_NAME_MAX);
    const std::string_view short_name(own.data(), std::strcspn(own.data(), "."));
    return name.size() >= IFNAMSIZ || (!short_name.empty() && name.starts_with(short_name)) ||
           is_in_hosts_file(name);
}

std::optional<Address> literal_address(const std::string& name) {
    const bool bracketed = name.starts_with('[') && name.ends_with(']');
    const Lookup found =
        look_up(bracketed ? name.substr(1, name.size() - 2) : name, AI_NUMERICHOST);
    if (name.starts_with('[') && (found.error != 0 || found.addresses[0].family() != AF_INET6)) {
        fail(no_address, "\"%s\" is no IPv6 address; write one as in [2001:db8::1], with no port",
             name.c_str());
    }
    return found.error == 0 ? std::optional(found.addresses[0]) : std::nullopt;
}

std::optional<Address> interface_address(const std::string& name) {
    for (const InterfaceAddress& each : interface_addresses()) {
        if (each.interface != name) continue;
        if (!each.running) {
            log::warning("interface %s is down or has no carrier, so no peer reaches %s yet",
                         name.c_str(), each.address.numeric().data());
        }
        return each.address;
    }
    if (if_nametoindex(name.c_str()) == 0) return std::nullopt;
    fail(no_address, "interface %s has no IP address, or only a link-local one; give it one",
         name.c_str());
}

Address host_address(const std::string& name) {
    const Lookup found = is_host_name(name) ? look_up(name) : look_up_briefly(name);
    if (found.error != 0) {
        fail(no_address,
             "this host has no interface %s, nor is that an address or a known host name (%s); "
             "`ip address` lists the interfaces",
             name.c_str(), gai_strerror(found.error));
    }
    const auto unsuitability = [](const Address& address) {
        return std::tuple(!address.is_local(), address.is_loopback() || address.is_link_local(),
                          address.family() != AF_INET);
    };
    const Address best = std::ranges::min(found.addresses, {}, unsuitability);
    if ((best.is_loopback() && name.find("localhost") == std::string::npos) ||
        best.is_link_local()) {
        log::warning(
            "the host name %s stands for %s, which other hosts cannot use; name an interface, or "
            "correct " _PATH_HOSTS,
            name.c_str(), best.numeric().data());
    }
    return best;
}

}  // namespace

Address resolve_ia_address(const std::string& name) {
    if (const auto address = literal_address(name)) return *address;
    if (const auto address = interface_address(name)) return *address;
    return host_address(name);
}

std::vector<Address> resolve_ia_addresses(std::string_view list) {
    const std::string whole(list);
    if (std::cmp_greater_equal(std::ranges::count(list, ','), max_ia_addresses)) {
        fail(error(DAT_INVALID_PARAMETER), "an IA may have %zu addresses, and \"%s\" lists more",
             max_ia_addresses, whole.c_str());
    }
    std::vector<Address> addresses;
    for (size_t start = 0; start <= list.size();) {
        const std::string name = whole.substr(start, whole.find(',', start) - start);
        start += name.size() + 1;
        if (name.empty()) {
            fail(error(DAT_INVALID_PARAMETER),
                 "\"%s\" has an empty item; write a list as in eth0,eth1", whole.c_str());
        }
        const Address address = resolve_ia_address(name).with_port(0);
        if (!address.is_local()) {
            fail(no_address, "%s is not an address of this host; `ip address` lists them",
                 address.host().c_str());
        }
        const auto is_same = [&](const Address& other) { return other.same_host(address); };
        if (std::ranges::none_of(addresses, is_same)) addresses.push_back(address);
    }
    return addresses;
}

}  // namespace dapple
