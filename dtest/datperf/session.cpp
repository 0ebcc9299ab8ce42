// Setting a session up.
#include "dtest/datperf/session.hpp"

#include <algorithm>

#include "dtest/common/command.hpp"

namespace dapple::tools::perf {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t page_size = 4096;
constexpr std::size_t connects_in_flight = 64;
constexpr auto connect_timeout = 60s;

dat::EpOptions endpoint_options(const Setup& setup) {
    const auto receives = std::max(Session::windows_ahead * setup.window, Session::receives_ahead);
    return {.receives = static_cast<DAT_COUNT>(receives),
            .requests = static_cast<DAT_COUNT>(setup.window),
            .segments = 1};
}

dat::EpOptions with_most_reads(dat::EpOptions options, const dat::Ia& ia) {
    const DAT_IA_ATTR limits = ia.attributes();
    options.reads = std::min(
        {limits.max_rdma_read_per_ep_in, limits.max_rdma_read_per_ep_out, options.requests, 128});
    return options;
}

DAT_COUNT transfer_queue_length(const Setup& setup) {
    const dat::EpOptions options = endpoint_options(setup);
    return options.receives + options.requests + static_cast<DAT_COUNT>(2 * setup.idle_connections);
}

void send_address(const Channel& channel, const dat::Address& address) {
    const std::string text = address.to_string();
    send_numbers(channel, text.size());
    channel.send(dat::bytes_of(text));
}

dat::Address receive_address(const Channel& channel) {
    std::string text(receive_number(channel, 1, NI_MAXHOST), '\0');
    channel.receive(std::as_writable_bytes(std::span(text)));
    channel.require_reachable(text);
    return text;
}

}  // namespace

Buffer::Buffer(const dat::Ia& ia, const dat::Pz& pz, Memory kind, std::size_t size) {
    size += page_size;  // so that no two buffers' data share a cache line
    if (kind == Memory::allocator) {
        from_allocator_ = dat::Allocation(ia, size);
        bytes_ = from_allocator_.bytes();
    } else {
        from_malloc_.reset(std::malloc(size));
        if (!from_malloc_) fail("no memory for a buffer of %zu bytes", size);
        bytes_ = {static_cast<std::byte*>(from_malloc_.get()), size};
    }
    std::ranges::fill(bytes_, std::byte{0});
    auto access = dat::Access::remote_read | dat::Access::remote_write;
    if (ia.supports(DAT_IB_ATTR_FETCH_AND_ADD)) access = dat::Access::all;
    region_ = dat::Lmr(pz, bytes_, access);
}

void Buffer::exchange_keys(const Channel& channel) {
    const dat::Remote mine = region_.remote();
    send_numbers(channel, mine.virtual_address, mine.rmr_context);
    remote_ = {receive_number(channel), mine.segment_length,
               static_cast<DAT_RMR_CONTEXT>(receive_number(channel, 0, UINT32_MAX))};
}

Session::Session(const dat::Ia& adapter, const Channel& side_channel, Role side,
                 const Setup& agreed)
    : ia(adapter),
      channel(side_channel),
      role(side),
      setup(agreed),
      pz(ia),
      transfers(ia, dat::Streams::transfers, transfer_queue_length(setup)),
      source(ia, pz, setup.memory, setup.largest_size),
      destination(ia, pz, setup.memory, setup.largest_size),
      flag(ia, pz, setup.memory, sizeof(std::uint64_t)),
      requests_(ia, dat::Streams::requests, 2 * connects_in_flight),
      connections_(ia, dat::Streams::connections,
                   static_cast<DAT_COUNT>(setup.idle_connections + 2 * connects_in_flight)),
      ep(pz, transfers, connections_, with_most_reads(endpoint_options(setup), ia)) {
    if (role == Role::server) {
        listener_ = dat::Psp(ia, requests_);
        send_address(channel, channel.address_for_peer(ia));
        send_numbers(channel, listener_.qualifier());
    } else {
        server_ = receive_address(channel);
        qualifier_ = receive_number(channel);
    }
    for (Buffer* buffer : {&source, &destination, &flag}) buffer->exchange_keys(channel);
    connect({&ep, 1}, connections_);
}

void Session::connect_one(const dat::Ep& endpoint) const {
    if (role == Role::client) return endpoint.connect(*server_, qualifier_, {}, connect_timeout);
    DAT_EVENT request;
    while (!requests_.wait(request, 200ms)) {
        if (channel.peer_is_gone()) fail("the client left before it had connected");
    }
    endpoint.accept(dat::expect<dat::ConnectionRequest>(request));
}

void Session::connect(std::span<const dat::Ep> endpoints, const dat::Evd& connections) const {
    while (!endpoints.empty()) {
        const std::size_t batch = std::min(connects_in_flight, endpoints.size());
        for (const dat::Ep& endpoint : endpoints.first(batch)) connect_one(endpoint);
        for (std::size_t i = 0; i < batch; ++i)
            connections.expect<dat::Established>(connect_timeout);
        endpoints = endpoints.subspan(batch);
    }
}

void Session::connect_idle() {
    idle_.reserve(setup.idle_connections);
    while (idle_.size() < setup.idle_connections) {
        idle_.emplace_back(pz, transfers, connections_,
                           dat::EpOptions{.receives = 1, .requests = 1, .segments = 1});
        idle_.back().receive({});
    }
    connect(idle_, connections_);
}

}  // namespace dapple::tools::perf
