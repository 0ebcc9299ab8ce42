// The exchange of addresses on the side channel, and the DAT connection that follows it.
#include "dtest/common/bootstrap.hpp"

#include <endian.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <cstring>

#include "dtest/common/command.hpp"

namespace dapple::tools {
namespace {

using namespace std::chrono_literals;

constexpr std::uint16_t side_port = 15828;

// The greeting is 128 bytes holding "LID:QPN:SCOPE:IPV4:NAME" and a NUL. The numbers are
// hexadecimal, and all but the scope are as they lie in memory. The first three are the port, flow
// label and scope of a ucm address, which has the form of an IPv6 one. For either of those the IPv4
// address is zero, and the last 16 bytes hold the IPv6 address or the GID. A mark comes before
// them, because the stock programs leave those bytes uninitialised.
using GreetingText = std::array<char, 128>;
constexpr std::size_t name_offset = 32;
constexpr std::size_t ipv6_offset = sizeof(GreetingText) - sizeof(in6_addr);
constexpr std::string_view ipv6_mark = "GID:";
constexpr std::size_t mark_offset = ipv6_offset - ipv6_mark.size();
constexpr int longest_name = 63;  // the stock programs copy it into 64 bytes

struct Greeting {
    dat::Address address;
    std::string ia;
};

void send_greeting(const Channel& channel, const dat::Address& address, const std::string& ia) {
    GreetingText text{};
    in_addr_t ipv4 = 0;
    sockaddr_in6 ucm{};
    if (address.get().sa_family == AF_INET6) {
        const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(address.get());
        ipv6_mark.copy(&text[mark_offset], ipv6_mark.size());
        std::memcpy(&text[ipv6_offset], &ipv6.sin6_addr, sizeof ipv6.sin6_addr);
        if (ipv6.sin6_flowinfo != 0) ucm = ipv6;
    } else {
        ipv4 = reinterpret_cast<const sockaddr_in&>(address.get()).sin_addr.s_addr;
    }
    std::snprintf(text.data(), mark_offset, "%04x:%08x:%08x:%08x:%.*s", ucm.sin6_port,
                  ucm.sin6_flowinfo, be32toh(ucm.sin6_scope_id), ipv4, longest_name, ia.c_str());
    channel.send(dat::bytes_of(text));
}

Greeting receive_greeting(const Channel& channel) {
    GreetingText text{};
    channel.set_timeout(server_patience);
    channel.receive(std::as_writable_bytes(std::span(text)));
    sockaddr_in6 ipv6{};
    ipv6.sin6_family = AF_INET6;
    if (std::string_view(&text[mark_offset], ipv6_mark.size()) == ipv6_mark) {
        std::memcpy(&ipv6.sin6_addr, &text[ipv6_offset], sizeof ipv6.sin6_addr);
    }
    text[mark_offset] = '\0';
    const char* next = text.data();
    const auto number = [&](std::size_t digits) {
        std::uint32_t value = 0;
        const char* const colon = next + digits;
        if (std::from_chars(next, colon, value, 16).ptr != colon || *colon != ':') {
            fail("the peer's greeting is not dtest's or dtestx's: \"%.40s\"", text.data());
        }
        next = colon + 1;
        return value;
    };
    const auto lid = static_cast<std::uint16_t>(number(4));
    const std::uint32_t qpn = number(8);
    const std::uint32_t scope = number(8);
    const sockaddr_in ipv4{AF_INET, 0, {number(8)}, {}};
    if (qpn != 0 && scope != 0) {
        ipv6.sin6_port = lid;
        ipv6.sin6_flowinfo = qpn;
        ipv6.sin6_scope_id = htobe32(scope);
    } else if (ipv4.sin_addr.s_addr != 0) {
        return {dat::Address(reinterpret_cast<const sockaddr&>(ipv4)), &text[name_offset]};
    } else if (IN6_IS_ADDR_UNSPECIFIED(&ipv6.sin6_addr)) {
        fail("the peer's greeting holds no address");
    }
    return {dat::Address(reinterpret_cast<const sockaddr&>(ipv6)), &text[name_offset]};
}

// Dapple's programs append a tag to their private data: four bytes that identify them, then the
// FNV-1a hash of the shared options.
constexpr std::uint32_t tag_mark = 0x44504c31;
constexpr std::size_t mark_size = sizeof tag_mark;

std::vector<std::byte> tagged(std::vector<std::byte> data, std::string_view shared_options) {
    std::uint32_t hash = 2166136261;
    for (const char c : shared_options) hash = (hash ^ static_cast<unsigned char>(c)) * 16777619;
    const std::array tag{htobe32(tag_mark), htobe32(hash)};
    for (const std::byte byte : dat::bytes_of(tag)) data.push_back(byte);
    return data;
}

// How many leading bytes of the private data are as expected.
std::size_t matching(dat::PrivateData data, std::span<const std::byte> expected) {
    return std::ranges::mismatch(expected, data.bytes()).in1 - expected.begin();
}

[[noreturn]] void fail_options_differ(const std::string& shared_options) {
    fail("the two sides were given different options; this one has %s", shared_options.c_str());
}

}  // namespace

dat::Remote swap_network_order(dat::Remote region) {
    return {htobe64(region.virtual_address), htobe32(region.segment_length),
            htobe32(region.rmr_context)};
}

void print_attributes(const DAT_PROVIDER_ATTR& attributes) {
    for (const DAT_NAMED_ATTR& attribute :
         std::span(attributes.provider_specific_attr, attributes.num_provider_specific_attr)) {
        std::printf("  %s=%s\n", attribute.name, attribute.value);
    }
}

Bootstrap::Bootstrap(const BootstrapOptions& options, const Config& config)
    : client_(!options.host.empty()), config_(config) {
    std::string name = options.ia.empty() && !client_ ? default_ia : options.ia;
    if (!name.empty()) open(name, options.verbose);
    if (client_) {
        channel_ = Channel::connect(options.host, side_port);
        const Greeting server = receive_greeting(channel_);
        peer_ = server.address;
        require_reachable_peer();
        if (name.empty()) {
            name = server.ia.substr(0, server.ia.find(':'));  // without the server's own interface
            open(name, options.verbose);
        }
        if (config.mutual) send_greeting(channel_, channel_.address_for_peer(ia), name);
    } else {
        listener_ =
            // Before the greeting: a stock client tries only once.
            dat::Psp(ia, requests, config.qualifier);
        channel_ = Channel::accept(side_port);
        send_greeting(channel_, channel_.address_for_peer(ia), name);
        if (config.mutual) peer_ = receive_greeting(channel_).address;
    }
}

void Bootstrap::open(const std::string& name, bool verbose) {
    ia = dat::Ia(name);
    const dat::Address address = ia.address();
    if (config_.needs != nullptr && !ia.supports(config_.needs)) {
        fail("this test needs %s, which IA %s does not offer", config_.needs, name.c_str());
    }
    pz = dat::Pz(ia);
    requests = dat::Evd(ia, dat::Streams::requests, 2 * config_.connects + 8);
    connections = dat::Evd(ia, dat::Streams::connections, 2 * config_.connects + 8);
    std::printf("%s on IA %s at %s\n", client_ ? "client" : "server", printable(name).c_str(),
                address.to_string().c_str());
    if (verbose) print_attributes(ia.provider_attributes());
}

void Bootstrap::establish(const std::function<const dat::Ep&()>& prepare,
                          const Handshake& handshake) {
    const dat::Ep* ep = nullptr;
    const auto remember = [&]() -> const dat::Ep& { return *(ep = &prepare()); };
    client_ ? connect(remember, handshake) : accept(remember(), handshake);
    std::printf("connected to %s program, link %s\n", peer_is_stock_ ? "a stock" : "Dapple's",
                std::string(ep->link().value_or("unknown")).c_str());
}

void Bootstrap::connect(const std::function<const dat::Ep&()>& prepare,
                        const Handshake& handshake) {
    const auto deadline = Clock::now() + server_patience;
    for (;;) {
        prepare().connect(*peer_, config_.qualifier,
                          tagged(handshake.request, handshake.shared_options), step_timeout);
        const dat::Event event = connections.wait();
        if (const auto* established = std::get_if<dat::Established>(&event)) {
            const std::size_t good = matching(established->private_data,
                                              tagged(handshake.reply, handshake.shared_options));
            if (good < handshake.reply.size()) fail("byte %zu of the accept's data is wrong", good);
            peer_is_stock_ = good < handshake.reply.size() + mark_size;
            return;
        }
        const auto* failed = std::get_if<dat::ConnectionFailed>(&event);
        if (failed == nullptr) fail("the server closed the connection as it was being made");
        if (failed->event_number == DAT_CONNECTION_EVENT_PEER_REJECTED) {
            fail_options_differ(handshake.shared_options);
        }
        // A stock server listens only after sending its greeting, so a refusal is retried.
        if (failed->event_number != DAT_CONNECTION_EVENT_NON_PEER_REJECTED ||
            Clock::now() > deadline || peer_is_gone()) {
            throw std::system_error(failed->error(), "connecting to " + peer_->to_string());
        }
        usleep(20'000);
    }
}

void Bootstrap::accept(const dat::Ep& ep, const Handshake& handshake) {
    DAT_EVENT event;
    while (!requests.wait(event, 200ms)) {
        if (peer_is_gone()) fail("the client left before it had connected");
    }
    const auto request = dat::expect<dat::ConnectionRequest>(event);
    const std::vector<std::byte> expected = tagged(handshake.request, handshake.shared_options);
    const std::size_t good = matching(request.private_data(), expected);
    peer_is_stock_ = good < handshake.request.size() + mark_size;
    if (request.datagram || good < (peer_is_stock_ ? handshake.request.size() : expected.size())) {
        request.reject();
        // Closing the IA at once could lose the rejection.
        const auto deadline = Clock::now() + 2s;
        while (!peer_is_gone() && Clock::now() < deadline) usleep(10'000);
        if (request.datagram || !peer_is_stock_) fail_options_differ(handshake.shared_options);
        fail("byte %zu of the request's data is wrong", good);
    }
    sleep(handshake.accept_delay.count());
    ep.accept(request, tagged(handshake.reply, handshake.shared_options));
    connections.expect<dat::Established>(step_timeout);
}

void Bootstrap::disconnect(const dat::Ep& ep) const {
    if (client_) ep.disconnect();
    connections.expect<dat::Disconnected>(step_timeout);
}

void Bootstrap::skip(const char* what, const char* why) {
    std::printf("%s SKIPPED: %s\n", what, why);
    ++skipped_;
}

std::string Bootstrap::skip_count() const {
    return skipped_ == 0 ? "" : " (" + std::to_string(skipped_) + " skipped)";
}

}  // namespace dapple::tools
