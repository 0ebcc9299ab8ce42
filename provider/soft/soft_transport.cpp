#include "provider/soft/soft_transport.hpp"

#include <dat2/dapple.h>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "provider/soft/connection.hpp"
#include "provider/soft/memory/region.hpp"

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
        .request_scratch = sizeof(RequestContext),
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
        .cno_polling = true,
    };
}

class SoftConnectRequest final : public ConnectRequest {
public:
    SoftConnectRequest(SoftDevice& device, Carrier& carrier,
                       std::unique_ptr<LinkRequest> request) noexcept
        : device_(device), carrier_(carrier), request_(std::move(request)) {}

    const Address& remote() const noexcept override { return request_->remote(); }
    Bytes private_data() const noexcept override { return request_->private_data(); }
    void reject(Bytes data) override { request_->reject(data); }

    std::unique_ptr<Channel> accept(const ChannelSpec& spec, Bytes data) override {
        auto connection = std::make_unique<Connection>(device_, spec);
        connection->accept(carrier_, *request_, data);
        return connection;
    }

private:
    SoftDevice& device_;
    Carrier& carrier_;
    std::unique_ptr<LinkRequest> request_;
};

// Listens for one qualifier on every carrier, at every address.
struct SoftListener final : Listener {
    std::vector<std::unique_ptr<Listener>> each;
};

}  // namespace

SoftTransport::Parameters::Parameters(const std::string& text, std::span<const LinkKind> known) {
    const std::vector<std::string> words = split_words(text);
    if (!words.empty()) names = words[0];
    if (words.size() > 2) links = words[2];
    for (const LinkKind& kind : known) {
        const bool is_named =
            ("," + links + ",").find(std::string(",") + kind.name + ",") != std::string::npos;
        if (words.size() > 2 ? is_named : kind.is_default) kinds.push_back(kind);
    }
    // The second word is a device's port in other providers' lines, so any number will do.
    const bool numbered =
        words.size() < 2 || words[1].find_first_not_of("0123456789") == std::string::npos;
    const bool all_known = std::cmp_equal(std::ranges::count(links, ',') + 1, kinds.size());
    if (!numbered || words.size() > 3 || (words.size() == 3 && !all_known)) {
        fail(error(DAT_INVALID_PARAMETER),
             R"(the IA parameters are "%s"; write "ADDRESS 0", with shm, tcp, flow or shm,flow as )"
             "a third word",
             text.c_str());
    }
}

SoftTransport::SoftTransport(TransportOwner& owner, const Parameters& parameters,
                             const FastBinding& fast)
    : addresses_(parameters.kinds.back().addresses_of(parameters.names)),
      ports_(owner.ports),
      connect_grace_(settings::read_milliseconds(settings::connect_grace_ms)),
      device_(owner, fast),
      handshakes_(owner, settings::read_milliseconds(settings::handshake_timeout_ms)),
      datagrams_(owner, *this, addresses_, device_.keys) {
    capabilities_ = soft_capabilities("dapl-" + parameters.links);
    capabilities_.attributes.emplace_back(DAPPLE_ATTR_ADDRESSES, addresses_.text());
    for (const LinkKind& kind : parameters.kinds) {
        carriers_.push_back(kind.make_carrier(
            {owner, device_.threads, device_.watchdog, handshakes_, parameters.names}));
        peers_map_memory_ |= kind.maps_memory;
    }
    owner.thread_policy.warn_if_starved();
}

void SoftTransport::thread_started() noexcept {
    for (const auto& carrier : carriers_) carrier->thread_started();
}

void SoftTransport::thread_stopping() noexcept {
    for (const auto& carrier : carriers_) carrier->thread_stopping();
    const std::lock_guard control(device_.reactor);
    datagrams_.linger();
}

void SoftTransport::process_exiting() noexcept {
    device_.watchdog.flush_before_exit();
    for (const auto& carrier : carriers_) carrier->process_exiting();
    datagrams_.linger();
}

std::unique_ptr<Zone> SoftTransport::create_zone() { return std::make_unique<Zone>(); }

std::unique_ptr<Region> SoftTransport::create_region(Zone& zone, const RegionSpec& spec) {
    return std::make_unique<SoftRegion>(device_.keys, device_.reactor, device_.arena, zone, spec);
}

std::unique_ptr<Window> SoftTransport::create_window(Zone& /*zone*/, WindowScope scope) {
    return std::make_unique<SoftWindow>(device_.keys, scope);
}

std::shared_ptr<std::byte> SoftTransport::allocate(size_t size) {
    std::shared_ptr<std::byte> shareable =
        peers_map_memory_ ? device_.arena.allocate(size) : nullptr;
    return shareable ? shareable : Transport::allocate(size);
}

std::unique_ptr<CompletionSource> SoftTransport::create_source(EventQueue& queue) {
    // The first connection then needs only its own descriptor.
    device_.watchdog.prepare();
    return device_.fast.make_poller(queue);
}

std::unique_ptr<SharedQueue> SoftTransport::create_shared_queue(const SharedQueueSpec& spec) {
    return std::make_unique<SoftSharedQueue>(spec);
}

std::unique_ptr<Channel> SoftTransport::connect(const ChannelSpec& spec, const ConnectSpec& to) {
    auto connection = std::make_unique<Connection>(device_, spec);
    connection->dial(std::make_unique<Dialer>(carriers_, addresses_, ports_, to, connect_grace_));
    return connection;
}

std::unique_ptr<Listener> SoftTransport::listen(DAT_CONN_QUAL qualifier,
                                                ConnectRequestHandler handler) {
    auto listener = std::make_unique<SoftListener>();
    // Dialer counts on this order.
    for (const auto& carrier : carriers_) {
        for (const Address& address : addresses_.bound()) {
            const auto on_request = [this, &carrier = *carrier,
                                     handle =
                                         datagrams_.answering_lookups(address, qualifier, handler)](
                                        std::unique_ptr<LinkRequest> request) {
                handle(std::make_unique<SoftConnectRequest>(device_, carrier, std::move(request)));
            };
            listener->each.push_back(
                carrier->listen(service_address(address, qualifier, ports_), on_request));
            if (!listener->each.back()) return nullptr;
        }
    }
    return listener;
}

}  // namespace dapple::soft
