// Two hosts, each a network namespace, joined by two rails that a test can impair.
#pragma once

#include <sys/socket.h>

#include "tests/support/os/sandbox.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {

// Both hosts have these interfaces, and each pair has a subnet of its own.
inline constexpr std::array<const char*, 2> rail_names{"rail0", "rail1"};
inline constexpr const char* on_one_rail = "dapl-flow:rail0";
inline constexpr const char* on_both_rails = "dapl-flow:rail0,rail1";

enum class Host { near, far, both };

// Moves this process to the near host, and runs `body` on the far one. No IA may be open.
class FarHost : public Peer {
public:
    explicit FarHost(const std::function<void(Channel&)>& body, sa_family_t family = AF_INET);

    void run(Host host, const std::string& command) const;
    // Applies an nftables rule to each UDP packet that arrives, so that its sender sees no error.
    void filter(Host host, const std::string& rule) const;
    void remove_filters() const;
    // `rate` is as tc writes it.
    void limit_rails(const std::string& rate) const;
};

// A counter of the only connection of this process, as `datinfo --pid` shows it.
uint64_t rail_counter(const char* rail, const char* name);

}  // namespace dapple::test
