// How dtest and dtestx find and connect to a peer, which may be the "stock" program: that of uDAPL
// 2.1.10.
#pragma once

#include <dat2/dat.hpp>

#include <functional>
#include <vector>

#include "dtest/common/channel.hpp"

namespace dapple::tools {

// The longest that either program waits for its peer to take one step.
inline constexpr std::chrono::seconds step_timeout{120};

struct BootstrapOptions {
    std::string host;  // empty on the server
    std::string ia;    // empty: dapl-soft on the server, and the server's choice on the client
    bool verbose = false;
};

// Converts a region's address, length and key to or from network order.
dat::Remote swap_network_order(dat::Remote region);

void print_attributes(const DAT_PROVIDER_ATTR& attributes);

class Bootstrap {
public:
    struct Config {
        DAT_CONN_QUAL qualifier;      // on which the server listens
        bool mutual = false;          // the client gives its address too
        DAT_COUNT connects = 1;       // how many are made at once, each way
        const char* needs = nullptr;  // an attribute that the IA must have
    };
    // Opens the IA and exchanges addresses over the side channel.
    Bootstrap(const BootstrapOptions& options, const Config& config);

    // The private data of a connection. Dapple's programs append a tag made from `shared_options`,
    // the options that both sides must have been given.
    struct Handshake {
        std::vector<std::byte> request;
        std::vector<std::byte> reply;
        std::string shared_options;
        std::chrono::seconds accept_delay{0};
    };
    // Connects the endpoint that `prepare` makes. A client calls `prepare` again for each attempt.
    void establish(const std::function<const dat::Ep&()>& prepare, const Handshake& handshake);
    // The client disconnects, and both sides wait for the event.
    void disconnect(const dat::Ep& ep) const;

    bool is_client() const { return client_; }
    bool peer_is_stock() const { return peer_is_stock_; }
    const dat::Address& peer() const { return *peer_; }
    bool peer_is_gone() const { return channel_.peer_is_gone(); }
    void require_reachable_peer() const { channel_.require_reachable(peer_->to_string()); }

    void skip(const char* what, const char* why);
    // Returns the suffix for the line that reports success, such as " (2 skipped)".
    std::string skip_count() const;

    dat::Ia ia;
    dat::Pz pz;
    dat::Evd requests;
    dat::Evd connections;

private:
    void open(const std::string& name, bool verbose);
    void connect(const std::function<const dat::Ep&()>& prepare, const Handshake& handshake);
    void accept(const dat::Ep& ep, const Handshake& handshake);

    const bool client_;
    const Config config_;
    dat::Psp listener_;
    Channel channel_;
    std::optional<dat::Address> peer_;
    bool peer_is_stock_ = true;
    int skipped_ = 0;
};

}  // namespace dapple::tools
