// Listeners, and connections within a process or between two.
#include "tests/support/dat.hpp"

#include <netinet/in.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>

namespace dapple::test {
namespace {

// Below the ports that the kernel gives to outgoing sockets.
constexpr unsigned first_port = 20000;
constexpr unsigned port_count = 12000;

// A socket bound to `address`, or -1.
template <typename Address>
int bound_socket(int family, const Address& address) {
    const int made = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    check(made >= 0, "a socket to claim a qualifier with");
    if (bind(made, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return made;
    close(made);
    return -1;
}

bool port_is_free(uint16_t port) {
    sockaddr_in any{};
    any.sin_family = AF_INET;
    any.sin_port = htons(port);
    const int probe = bound_socket(AF_INET, any);
    if (probe >= 0) close(probe);
    return probe >= 0;
}

// An abstract socket name is a lock that has the scope of a port, and goes with its process.
int claim_port(uint16_t port) {
    sockaddr_un name{};
    name.sun_family = AF_UNIX;
    std::snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "test-qualifier-%u", port);
    return bound_socket(AF_UNIX, name);
}

}  // namespace

Qualifier::Qualifier() {
    static std::atomic<unsigned> tried;
    for (unsigned i = 0; i < port_count; ++i) {
        const unsigned candidate = static_cast<unsigned>(getpid()) * 61 + tried++;
        port_ = static_cast<uint16_t>(first_port + candidate % port_count);
        claim_ = claim_port(port_);
        if (claim_ < 0) continue;
        if (port_is_free(port_)) return;
        close(claim_);
    }
    fail("no port is free");
}

Qualifier::~Qualifier() { close(claim_); }

Listener::Listener(const Adapter& adapter, DAT_COUNT backlog, Where where)
    : service{adapter.address(), qualifier.value()},
      requests(adapter.evd(DAT_EVD_CR_FLAG, backlog, where)) {
    const DAT_RETURN code = dat_psp_create(adapter.ia, qualifier.value(), requests.handle,
                                           DAT_PSP_CONSUMER_FLAG, &handle);
    check_returns(DAT_SUCCESS, code, "dat_psp_create", where);
}

DAT_CR_HANDLE Listener::next_request(Where where) const {
    const DAT_EVENT event = requests.expect(DAT_CONNECTION_REQUEST_EVENT, where);
    return event.event_data.cr_arrival_event_data.cr_handle;
}

void Listener::accept(const Endpoint& endpoint, Where where) const {
    const DAT_RETURN code = dat_cr_accept(next_request(where), endpoint.handle, 0, nullptr);
    check_returns(DAT_SUCCESS, code, "dat_cr_accept", where);
    endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
}

void Listener::close(Where where) {
    check_returns(DAT_SUCCESS, dat_psp_free(std::exchange(handle, DAT_HANDLE_NULL)), "dat_psp_free",
                  where);
}

void start_connect(const Endpoint& endpoint, Service service, DAT_TIMEOUT timeout, Where where) {
    const DAT_RETURN code = dat_ep_connect(
        endpoint.handle, reinterpret_cast<DAT_IA_ADDRESS_PTR>(&service.address), service.qualifier,
        timeout, 0, nullptr, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
    check_returns(DAT_SUCCESS, code, "dat_ep_connect", where);
}

void connect(const Endpoint& client, const Listener& listener, const Endpoint& server,
             Where where) {
    start_connect(client, listener.service, DAT_TIMEOUT_INFINITE, where);
    listener.accept(server, where);
    client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
}

void connect(const Endpoint& client, const Adapter& server_adapter, const Endpoint& server,
             Where where) {
    Listener listener(server_adapter, 8, where);
    connect(client, listener, server, where);
    listener.close(where);
}

Endpoint connect_to(Channel& other, const Endpoint& endpoint, Where where) {
    start_connect(endpoint, other.get<Service>(where), DAT_TIMEOUT_INFINITE, where);
    endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    other.meet(where);
    return endpoint;
}

Endpoint accept_from(Channel& other, const Adapter& adapter, const Endpoint& endpoint,
                     Where where) {
    Listener listener(adapter, 8, where);
    other.put(listener.service, where);
    listener.accept(endpoint, where);
    listener.close(where);
    other.meet(where);
    return endpoint;
}

Side::Side(Peer& peer, const EndpointOptions& options, Where where)
    : Adapter(ia_name(), where), ep(connect_to(peer, endpoint(options, where), where)) {}

Side::Side(Channel& parent, const EndpointOptions& options, Where where)
    : Adapter(ia_name(), where), ep(accept_from(parent, *this, endpoint(options, where), where)) {}

Pair::Pair(const EndpointOptions& options, Where where)
    : a(ia_name(), where),
      b(ia_name(), where),
      client(a.endpoint(options, where)),
      server(b.endpoint(options, where)) {
    connect(client, b, server, where);
}

}  // namespace dapple::test
