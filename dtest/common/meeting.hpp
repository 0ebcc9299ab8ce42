// How dtest and dtestx find and connect to a peer, which may be uDAPL 2.1.10's program.
#pragma once

#include <dat2/dat.hpp>

#include <functional>
#include <vector>

#include "dtest/common/channel.hpp"

namespace dapple::tools {

// The longest that either program waits for its peer to take one step.
inline constexpr std::chrono::seconds step_timeout{120};

struct MeetingOptions {
    std::string host;  // empty on the server
    std::string ia;    // empty: dapl-soft on the server, and the server's choice on the client
    bool verbose = false;
};

// A region's address, length and key in network order. Converting twice gives the original.
dat::Remote swap_network_order(dat::Remote region);

void print_attributes(const DAT_PROVIDER_ATTR& attributes);

class Meeting {
public:
    struct Terms {
        DAT_CONN_QUAL qualifier;      // on which the server listens
        bool mutual = false;          // the client gives its address too
        DAT_COUNT connects = 1;       // at once, each way
        const char* needs = nullptr;  // an attribute that the IA must have
    };
    // Opens the IA and trades addresses.
    Meeting(const MeetingOptions& options, const Terms& terms);

    // The private data of a connection. Our programs append a tag made from `agreement`, which
    // spells out the options that both sides must share.
    struct Handshake {
        std::vector<std::byte> request;
        std::vector<std::byte> reply;
        std::string agreement;
        std::chrono::seconds accept_delay{0};
    };
    // Connects the endpoint that `prepare` makes. A client calls it anew for each attempt.
    void join(const std::function<const dat::Ep&()>& prepare, const Handshake& handshake);
    // The client disconnects, and both sides wait for the event.
    void part(const dat::Ep& ep) const;

    bool is_client() const { return client_; }
    bool peer_is_stock() const { return peer_is_stock_; }
    const dat::Address& peer() const { return *peer_; }
    bool peer_is_gone() const { return channel_.peer_is_gone(); }
    void require_reachable_peer() const { channel_.require_reachable(peer_->to_string()); }

    void skip(const char* what, const char* why);
    // Ends the line that reports success.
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
    const Terms terms_;
    dat::Psp listener_;
    Channel channel_;
    std::optional<dat::Address> peer_;
    bool peer_is_stock_ = true;
    int skipped_ = 0;
};

}  // namespace dapple::tools
