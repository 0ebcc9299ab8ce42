// The DAT fixtures: this header brings them all. It adds listeners and connected endpoints.
//
//     Pair pair;
//     const Buffer in = pair.b.buffer(8);
//     pair.server.receive(in, 1);
//     pair.client.send(pair.a.buffer(8).fill(7), 2);
//     pair.server.receives.expect_completion(1);
//     in.expect_pattern(7);
#pragma once

#include "tests/support/adapter.hpp"
#include "tests/support/process.hpp"

namespace dapple::test {

// A free port that no other test on this host will pick while this object lives.
class Qualifier {
public:
    Qualifier();
    Qualifier(const Qualifier&) = delete;
    Qualifier& operator=(const Qualifier&) = delete;
    ~Qualifier();

    DAT_CONN_QUAL value() const { return port_; }

private:
    int claim_ = -1;
    uint16_t port_ = 0;
};

// Where a listener is. It can go through a Channel.
struct Service {
    sockaddr_storage address;
    DAT_CONN_QUAL qualifier;
};

// A public service point. It listens until close() or the end of its IA.
class Listener {
public:
    explicit Listener(const Adapter& adapter, DAT_COUNT backlog = 8, Where where = {});

    DAT_CR_HANDLE next_request(Where where = {}) const;
    // Accepts the next request, and waits for ESTABLISHED.
    void accept(const Endpoint& endpoint, Where where = {}) const;
    void close(Where where = {});

    const Qualifier qualifier;
    Service service;
    Evd requests;
    DAT_PSP_HANDLE handle = DAT_HANDLE_NULL;
};

void start_connect(const Endpoint& endpoint, Service service,
                   DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE, Where where = {});

// Each returns once its endpoints are established. The first is for two endpoints of one process.
void connect(const Endpoint& client, const Listener& listener, const Endpoint& server,
             Where where = {});
void connect(const Endpoint& client, const Adapter& server_adapter, const Endpoint& server,
             Where where = {});
// These two connect a pair of processes: one process calls each.
Endpoint connect_to(Channel& other, const Endpoint& endpoint, Where where = {});
Endpoint accept_from(Channel& other, const Adapter& adapter, const Endpoint& endpoint,
                     Where where = {});

// An IA, and its end of a connection with another process. A test connects; its Peer accepts.
struct Side : Adapter {
    explicit Side(Peer& peer, const EndpointOptions& options = {}, Where where = {});
    explicit Side(Channel& parent, const EndpointOptions& options = {}, Where where = {});

    Endpoint ep;
};

// Two IAs in this process, and a connection from one to the other.
struct Pair {
    explicit Pair(const EndpointOptions& options = {}, Where where = {});

    Adapter a;
    Adapter b;
    Endpoint client;  // on a
    Endpoint server;  // on b
};

}  // namespace dapple::test
