// A carrier makes and serves all of an IA's links of one kind. To add a kind of link, implement
// Carrier, Handshake and Link, and add a LinkKind to the table in provider.cpp.
#pragma once

#include <functional>
#include <memory>

#include "provider/soft/link.hpp"

namespace dapple {
class PendingHandshakes;
}

namespace dapple::soft {

class ProgressThreads;
class Watchdog;

// Sets up one link, on the reactor, and reports to its LinkOwner. It owns the link that results.
// Its methods run under the control lock and the endpoint's.
class Handshake : public Interface {
public:
    virtual void start() noexcept = 0;
    // Gives up before the link is established. Only destruction follows.
    virtual void abandon() noexcept = 0;
};

// A connection request that has been read in full. Destroying it undecided refuses it.
class LinkRequest : public Interface {
public:
    virtual const Address& remote() const noexcept = 0;
    virtual Bytes private_data() const noexcept = 0;
    // After a Failure the request is still undecided. The reply goes out in Handshake::start().
    virtual std::unique_ptr<Handshake> accept(LinkOwner& owner, Bytes private_data) = 0;
    virtual void reject(Bytes private_data) noexcept = 0;
};

using LinkRequestHandler = std::function<void(std::unique_ptr<LinkRequest>)>;

// Where a listener is.
struct ServiceAddress {
    Address address;  // with the qualifier's port
    DAT_CONN_QUAL qualifier;
};

struct DialSpec {
    Address local;  // the IA's
    ServiceAddress remote;
    bool same_host;
    Bytes private_data;
    uint8_t type_of_service;
    // The peer has other addresses, so one that is unreachable or silent fails only this dial.
    bool has_alternatives = false;
};

// Unless a method says otherwise, it runs under the control lock and may throw Failure.
class Carrier : public Interface {
public:
    // Called for each of LocalAddresses::bound(). Returns null if the address is in use.
    virtual std::unique_ptr<Listener> listen(const ServiceAddress& at,
                                             LinkRequestHandler handler) = 0;
    virtual bool reaches(const DialSpec& spec) const noexcept = 0;
    // Returns true unless a cheap check shows that this host's `address` is free.
    virtual bool may_have_listener(const Address& /*address*/) const noexcept { return true; }
    virtual std::unique_ptr<Handshake> dial(LinkOwner& owner, const DialSpec& spec) = 0;

    // Sets ready[i] unless receive() on links[i] is sure to find nothing. A consumer's poll calls
    // this once for all its links of this kind, under no lock of theirs. Any may have been closed.
    virtual void poll(std::span<Link* const> links, std::span<bool> ready) noexcept = 0;
    static constexpr size_t max_poll_batch = 64;

    // These are the first and last things that the reactor's thread does, with no lock.
    virtual void thread_started() noexcept {}
    virtual void thread_stopping() noexcept {}
    // As Transport::process_exiting(), after every connection has flushed its link.
    virtual void process_exiting() noexcept {}
};

// What an IA provides to its carriers.
struct CarrierContext {
    TransportOwner& owner;
    ProgressThreads& threads;
    Watchdog& watchdog;
    PendingHandshakes& handshakes;
    std::string names;  // the first word of the IA's parameters
};

struct LinkKind {
    const char* name;  // as the third word of the IA's parameters spells it
    bool is_default;   // an IA with no third word has it
    bool maps_memory;  // its peers can map the allocator's memory
    std::unique_ptr<Carrier> (*make_carrier)(const CarrierContext& context);
    // Reads the first word of the IA's parameters. The IA's last kind of link decides. Throws
    // Failure.
    std::vector<Address> (*addresses_of)(std::string_view names) = resolve_ia_addresses;
};

}  // namespace dapple::soft
