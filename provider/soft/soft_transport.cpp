#include "provider/soft/soft_transport.hpp"

#include <sys/resource.h>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "provider/core/sys/thread.hpp"
#include "provider/soft/iwarp/tcp_kind.hpp"
#include "provider/soft/memory/region.hpp"
#include "provider/soft/shm/shm_kind.hpp"

namespace dapple::soft {
namespace {

Capabilities soft_capabilities(const std::string& device) {
    constexpr uint32_t plenty = 1 << 20;
    // Beyond max_reads they wait their turn, as they would on a device.
    constexpr uint32_t reads = 128;
    return {
        .transport = "soft",
        .device = device,
        .vendor = "Dapple",
        .attributes = {{"DAT_IB_PROVIDER_NAME", "SOFT"},
                       {"DAT_IB_DEVICE_NAME", device},
                       {"DAT_IB_CONNECTIVITY_MODE", "DIRECT"},
                       {"DAT_IB_RDMA_READ", "TRUE"},
                       {"DAT_IB_TRANSPORT_MTU", std::to_string(udp::mtu)},
                       {"DAT_IB_PORT_STATUS", "ACTIVE"},
                       {"DAT_IB_PORT_NUMBER", "1"}},
        .endpoints = plenty,
        .dispatchers = plenty,
        .dispatcher_length = 4 * plenty,
        .zones = plenty,
        .regions = KeyTable::capacity,
        .windows = KeyTable::capacity,
        .shared_queues = plenty,
        .shared_queue_depth = plenty,
        .queue_depth = plenty,
        .segments = max_segments,
        .read_segments = max_segments,
        .reads_in = reads,
        .reads_out = reads,
        .message_size = UINT32_MAX,
        .region_size = UINT64_MAX,
        .connect_data = max_connection_data,
        .accept_data = max_connection_data,
        .reject_data = max_connection_data,
        .request_scratch = sizeof(RequestScratch),
        .immediate_data = true,
        .atomics = true,
        .datagrams = true,
        .zero_based = true,
        .zone_windows = true,
        .endpoint_windows = true,
        .send_invalidate = true,
        .type_of_service = true,
        .low_watermark = true,
        .high_watermark = true,
    };
}

}  // namespace

SoftTransport::SoftTransport(TransportOwner& owner, const std::string& parameters)
    : connect_grace_(settings::read_milliseconds(settings::connect_grace_ms)),
      commons_(owner.reactor),
      lobby_(owner, settings::read_milliseconds(settings::handshake_timeout_ms)),
      datagrams_(owner, *this, commons_.keys) {
    const std::vector<std::string> words = split_words(parameters);
    const std::string link = words.size() > 2 ? words[2] : "soft";
    // The second word is a device's port in other providers' lines, so any number will do.
    const bool numbered = words.size() < 2 || std::ranges::all_of(words[1], [](char c) {
                              return c >= '0' && c <= '9';
                          });
    if (!numbered || words.size() > 3 || (words.size() == 3 && link != "shm" && link != "tcp")) {
        fail(error(DAT_INVALID_PARAMETER),
             R"(the IA parameters are "%s"; write "ADDRESS 0", with shm or tcp as a third word)",
             parameters.c_str());
    }
    address_ = words.empty() ? Address::loopback(AF_INET) : resolve_ia_address(words[0]);
    if (address_.is_wildcard() || !address_.is_local()) {
        fail(bare(DAT_INVALID_ADDRESS),
             "%s is not an address of this host; `ip address` lists them", address_.host().c_str());
    }
    capabilities_ = soft_capabilities("dapl-" + link);
    if (link != "tcp") shm_ = shm::make_shm_kind();
    if (link != "shm") tcp_ = iwarp::make_tcp_kind(owner);
}

void SoftTransport::thread_started() noexcept {
    ask_for_prompt_wakeups();
    for (LinkKind* kind : {shm_.get(), tcp_.get()}) {
        if (kind != nullptr) kind->thread_started();
    }
}

void SoftTransport::thread_stopping() noexcept {
    for (LinkKind* kind : {shm_.get(), tcp_.get()}) {
        if (kind != nullptr) kind->thread_stopping();
    }
    const std::lock_guard control(commons_.reactor);
    datagrams_.linger();
}

void SoftTransport::process_exiting() noexcept {
    commons_.warden.settle_debts();
    datagrams_.linger();
}

std::unique_ptr<Zone> SoftTransport::create_zone() { return std::make_unique<Zone>(); }

std::unique_ptr<Region> SoftTransport::create_region(Zone& zone, const RegionSpec& spec) {
    return std::make_unique<SoftRegion>(commons_.keys, commons_.arena, zone, spec);
}

std::unique_ptr<Window> SoftTransport::create_window(Zone& /*zone*/, WindowScope scope) {
    return std::make_unique<SoftWindow>(commons_.keys, scope);
}

std::shared_ptr<std::byte> SoftTransport::allocate(size_t size) {
    std::shared_ptr<std::byte> shareable = shm_ ? commons_.arena.allocate(size) : nullptr;
    return shareable ? shareable : Transport::allocate(size);
}

std::unique_ptr<CompletionSource> SoftTransport::create_source(EventQueue& queue) {
    return std::make_unique<Source>(queue);
}

std::unique_ptr<SharedQueue> SoftTransport::create_shared_queue(const SharedQueueSpec& spec) {
    return std::make_unique<SoftSharedQueue>(commons_.reactor, spec);
}

std::unique_ptr<Channel> SoftTransport::connect(const ChannelSpec& spec, const ConnectSpec& to) {
    auto connection = std::make_unique<Connection>(commons_, spec);
    connection->dial(
        std::make_unique<Dialer>(LinkKinds{shm_.get(), tcp_.get()}, address_, to, connect_grace_));
    return connection;
}

std::unique_ptr<Listener> SoftTransport::listen(DAT_CONN_QUAL qualifier,
                                                ConnectRequestHandler handler) {
    auto listener =
        std::make_unique<SoftListener>(commons_, lobby_, service_address(address_, qualifier),
                                       datagrams_.answering_lookups(qualifier, std::move(handler)));
    // Dialers count on this order.
    for (LinkKind* kind : {shm_.get(), tcp_.get()}) {
        if (kind != nullptr && !listener->open(*kind)) return nullptr;
    }
    return listener;
}

}  // namespace dapple::soft
