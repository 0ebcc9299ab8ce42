// An IA with a datagram endpoint and a service point.
#pragma once

#include "tests/support/scenario.hpp"

namespace dapple::test {

constexpr size_t header_room = 40;

// A connection event of a datagram endpoint.
struct Resolution {
    explicit Resolution(const DAT_EVENT& event);

    int number;
    DAT_EP_HANDLE endpoint;
    DAT_IB_EXT_TYPE type;
    DAT_IB_ADDR_HANDLE address;
    DAT_CONTEXT context;
    std::string_view data;  // until the context is freed
};

struct DatagramEndpoint : Endpoint {
    DAT_RETURN try_ask(Service service, std::string_view data = {},
                       DAT_TIMEOUT timeout = DAT_TIMEOUT_INFINITE) const;
    void ask(const Service& service, std::string_view data = {}, Where where = {}) const;
    void accept(DAT_CR_HANDLE request, std::string_view data = {}, Where where = {}) const;
    // The next connection event, which must be of this type and for this endpoint.
    Resolution expect(DAT_IB_EXT_TYPE type, Where where = {}) const;

    DAT_RETURN try_send_to(DAT_IB_ADDR_HANDLE address, Segments from, uint64_t id = 0,
                           int flags = 0) const;
    // Waits for the send's completion.
    void send_to(const DAT_IB_ADDR_HANDLE& address, Segments from, Where where = {}) const;
    // Frees the resolution's context and its address handle.
    void release(Resolution resolution, Where where = {}) const;
};

struct Station : Adapter {
    explicit Station(const EndpointOptions& options = {}, const std::string& name = ia_name());

    DAT_EP_ATTR datagram_attributes(const EndpointOptions& options = {}) const;
    DatagramEndpoint datagram_endpoint(EndpointOptions options = {}) const;
    DAT_CR_HANDLE next_request(Where where = {}) const;
    uint64_t records() const;
    void await_count(const char* name, uint64_t value, Where where = {}) const;

    DatagramEndpoint ep;
    Listener listener;
};

std::string request_data(DAT_CR_HANDLE request);

// The connection events of the two sides of one connect.
struct Resolved {
    Resolution active;
    Resolution passive;
};
Resolved resolve(const DatagramEndpoint& from, const Station& station, const DatagramEndpoint& to,
                 Where where = {});

// Sends a checked datagram.
void expect_delivery(Station& sender, const DatagramEndpoint& from,
                     const DAT_IB_ADDR_HANDLE& address, Station& receiver,
                     const DatagramEndpoint& to, Where where = {});

// This process's UDP sockets, which are the provider's.
std::vector<int> udp_sockets();
// From now on, the kernel drops that share of what arrives at the socket.
void drop_arrivals(int socket, unsigned percent);

}  // namespace dapple::test
