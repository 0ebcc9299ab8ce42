#include "provider/openib_cma/datagram_port.hpp"

#include <algorithm>
#include <cstring>

#include "dat/common/status.hpp"
#include "provider/core/sys/wire_fields.hpp"
#include "provider/openib_cma/wire.hpp"
#include "provider/verbs/queues/datagram_queues.hpp"
#include "provider/verbs/status_map.hpp"

namespace dapple::verbs::cma {
namespace {

using namespace std::chrono_literals;

// These are the bytes of private data that rdma_cm leaves free in SIDR_REQ and SIDR_REP.
constexpr size_t max_request_data = 180;
constexpr size_t max_reply_data = 136;
// These are the statuses of a SIDR_REP that refuses a request.
constexpr int no_listener = 1;
constexpr int backlog_full = 2;

// Each request starts with the requester's end of the path, because rdma_cm does not give the
// listener the attributes for an address handle.
constexpr size_t path_size = 24;
static_assert(path_size + max_reply_data <= max_request_data);

// The Q_Key's top bit stays clear. A key with that bit is privileged, and in a work request it
// means "use the queue pair's own key".
uint32_t random_queue_key() { return random_value<uint32_t>() >> 2 | 1U << 30; }

void put_path(FieldWriter& out, const ibv_sa_path_rec& path) noexcept {
    out.put(std::as_bytes(std::span(path.sgid.raw))).put(be16toh(path.slid));
    out.put(path.sl).put(path.rate).put(path.hop_limit).put(path.traffic_class).put(uint16_t{0});
}

// Reads the path back to the requester. The caller fills in the source GID index.
ibv_ah_attr get_path(FieldReader& in, const Device& device) noexcept {
    ibv_ah_attr path{};
    std::memcpy(path.grh.dgid.raw, in.take(sizeof(ibv_gid)).data(), sizeof(ibv_gid));
    path.dlid = in.get<uint16_t>();
    path.sl = in.get<uint8_t>();
    path.static_rate = in.get<uint8_t>();
    path.grh.hop_limit = in.get<uint8_t>();
    path.grh.traffic_class = in.get<uint8_t>();
    in.get<uint16_t>();
    path.is_global = device.needs_routing_header() || path.grh.hop_limit != 0 ? 1 : 0;
    path.port_num = device.port();
    return path;
}

// The route back to the sender of a message. For a request it holds the request's identifier, and
// can send one reply. For a reply it has no identifier, and sends nothing.
class ReplyRoute final : public ReturnRoute, CmEventHandler {
public:
    ReplyRoute(const CmaResources& ia, const Address& remote, const ibv_ah_attr& path,
               CmId id = nullptr) noexcept
        : remote_(remote), path_(path), id_(std::move(id)) {
        if (ia.path_settings) ia.path_settings->apply_given(path_);
        if (id_) id_->context = static_cast<CmEventHandler*>(this);
    }

    const Address& remote() const noexcept override { return remote_; }
    std::unique_ptr<Destination> destination(Zone& zone, Mailbox mailbox) const override {
        return create_destination(zone, path_, mailbox);
    }

    void send(Bytes message) noexcept override {
        if (!id_) return;
        rdma_conn_param reply{};
        reply.private_data = message.data();
        reply.private_data_len = static_cast<uint8_t>(message.size());
        rdma_accept(id_.get(), &reply);
        id_.reset();
    }

private:
    void on_cm_event(const rdma_cm_event& event) override {
        if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL) id_.reset();
    }

    const Address remote_;
    ibv_ah_attr path_;
    CmId id_;
};

}  // namespace

// The route to a listener. It creates its identifier only when it has a request to send, so that
// there are no more identifiers than requests in flight.
class CmDatagramPort::OutgoingRoute final : public Route, CmEventHandler {
public:
    OutgoingRoute(CmDatagramPort& port, const ConnectSpec& to, uint64_t token)
        : port_(port),
          ia_(port.ia_),
          remote_(destination_of(ia_.device, to)),
          token_(token),
          type_of_service_(to.type_of_service),
          retries_left_(ia_.address_resolution.retries),
          timer_(ia_.owner.reactor, [this] { begin(); }) {}

    const Address& remote() const noexcept override { return remote_; }

    void send(Bytes message) noexcept override {
        size_ = FieldWriter(message_).put(message).written().size();
        timer_.start();
    }

private:
    void begin() {
        const DAT_RETURN outcome =
            guarded("connect", [&] { id_ = source_id(ia_, this, type_of_service_, RDMA_PS_UDP); });
        if (outcome != DAT_SUCCESS) return fail_attempt(CloseReason::broken);
        const int timeout = ia_.address_resolution.timeout_ms;
        check(rdma_resolve_addr(id_.get(), nullptr, remote_.get(), timeout));
    }

    void on_cm_event(const rdma_cm_event& event) override {
        switch (event.event) {
            case RDMA_CM_EVENT_ADDR_RESOLVED:
                return check(rdma_resolve_route(id_.get(), ia_.route_resolution.timeout_ms));
            case RDMA_CM_EVENT_ROUTE_RESOLVED: return check(send_request());
            case RDMA_CM_EVENT_ESTABLISHED: return on_reply(event);
            case RDMA_CM_EVENT_ADDR_ERROR:
            case RDMA_CM_EVENT_ROUTE_ERROR:
                if (event.status != -ETIMEDOUT || retries_left_ == 0) break;
                --retries_left_;
                return begin_again({});
            case RDMA_CM_EVENT_UNREACHABLE:
                if (event.status != no_listener && event.status != backlog_full) break;
                return on_refusal(event.status);
            case RDMA_CM_EVENT_DEVICE_REMOVAL: break;
            default: return;
        }
        fail_attempt(CloseReason::unreachable);
    }

    int send_request() noexcept {
        std::array<std::byte, max_request_data> buffer;
        FieldWriter out(buffer);
        put_path(out, *id_->route.path_rec);
        const Bytes data = out.put(Bytes(message_).first(size_)).written();
        rdma_conn_param request{};
        request.private_data = data.data();
        request.private_data_len = static_cast<uint8_t>(data.size());
        return rdma_connect(id_.get(), &request);
    }

    void on_reply(const rdma_cm_event& event) {
        DatagramOwner& owner = *port_.owner_;
        const uint64_t token = token_;
        guarded("connect", [&] {
            owner.on_message(private_data_of(event), 0,
                             std::make_unique<ReplyRoute>(ia_, remote_, event.param.ud.ah_attr));
        });
        // on_message() has destroyed this route, unless the reply came from a program that is not
        // Dapple. In that case this call fails the request; otherwise it does nothing.
        owner.on_failed(token, CloseReason::refused);
    }

    // A refused request is repeated for a while. Programs often connect just before their peer
    // listens, and the peer's kernel also refuses requests while its backlog is full.
    void on_refusal(int status) noexcept {
        const Clock::time_point now = Clock::now();
        first_refused_ = std::min(first_refused_, now);
        const Clock::duration refused_for = now - first_refused_;
        constexpr Clock::duration backlog_timeout = 10s;
        if (refused_for >= (status == no_listener ? port_.grace_ : backlog_timeout)) {
            return fail_attempt(CloseReason::refused);
        }
        ia_.owner.traffic.add(TrafficCounter::retransmissions);
        begin_again(refused_for + 10ms);
    }

    void begin_again(Clock::duration delay) noexcept {
        id_.reset();
        timer_.start(delay);
    }
    void check(int outcome) noexcept {
        if (outcome != 0) fail_attempt(CloseReason::unreachable);
    }
    // The owner destroys this route during the call.
    void fail_attempt(CloseReason reason) noexcept { port_.owner_->on_failed(token_, reason); }

    CmDatagramPort& port_;
    CmaResources& ia_;
    Address remote_;
    const uint64_t token_;
    const uint8_t type_of_service_;
    uint32_t retries_left_;
    Clock::time_point first_refused_ = Clock::time_point::max();
    std::array<std::byte, max_reply_data> message_{};
    size_t size_ = 0;
    Timer timer_;
    CmId id_;
};

class CmDatagramPort::MessageListener final : public PortListener {
public:
    MessageListener(CmDatagramPort& port, DAT_CONN_QUAL qualifier,
                    std::unique_ptr<Listener> connections)
        : PortListener(port.ia_.cm, RDMA_PS_UDP),
          port_(port),
          qualifier_(qualifier),
          connections_(std::move(connections)) {}

private:
    void on_request(CmId id, const rdma_cm_event& event) override {
        FieldReader in(private_data_of(event));
        if (in.rest().size() < path_size) {
            return port_.ia_.owner.traffic.add(TrafficCounter::malformed_frames);
        }
        ibv_ah_attr path = get_path(in, port_.ia_.device);
        if (path.is_global != 0) {
            path.grh.sgid_index = port_.gid_index_of(id->route.addr.addr.ibaddr.sgid);
        }
        const Address remote = peer_of(*id);
        port_.owner_->on_message(
            in.rest(), qualifier_,
            std::make_unique<ReplyRoute>(port_.ia_, remote, path, std::move(id)));
    }

    CmDatagramPort& port_;
    const DAT_CONN_QUAL qualifier_;
    const std::unique_ptr<Listener> connections_;
};

CmDatagramPort::CmDatagramPort(CmaResources& ia)
    : ia_(ia), grace_(settings::read_milliseconds(settings::connect_grace_ms)) {}

DatagramPort::Traits CmDatagramPort::traits() const noexcept {
    // Linux sends a request 16 times, 4 seconds apart.
    return {.mtu = ia_.device.mtu(),
            .message_size = max_reply_data,
            .round_trip = 250ms,
            .repeats_for = 66s};
}

std::unique_ptr<DatagramQueues> CmDatagramPort::create_queues(const ChannelSpec& spec) {
    // An identifier that is bound to the IA's address gives that address's port and partition.
    const CmId id = ia_.cm.create_id(nullptr, RDMA_PS_UDP);
    std::optional<QpAttributes> init;
    if (bind_source(*id, ia_.device.address(), false)) init = qp_attributes(*id, IBV_QPS_INIT);
    if (!init) fail_to_create("start a datagram queue pair", errno, DAT_RESOURCE_TEP);
    init->values.qkey = random_queue_key();
    return create_datagram_queues(ia_, spec, *init);
}

std::unique_ptr<Route> CmDatagramPort::dial(const ConnectSpec& to, uint64_t token) {
    return std::make_unique<OutgoingRoute>(*this, to, token);
}

std::unique_ptr<Listener> CmDatagramPort::listen(DAT_CONN_QUAL qualifier,
                                                 std::unique_ptr<Listener> connections) {
    auto listener = std::make_unique<MessageListener>(*this, qualifier, std::move(connections));
    const Address address = ia_.device.address().with_port(wire::port_of(qualifier));
    if (listener->listen_at(address)) return listener;
    if (errno == EADDRINUSE || errno == EADDRNOTAVAIL || errno == EBUSY) return nullptr;
    fail_errno("listen for datagram endpoints");
}

uint8_t CmDatagramPort::gid_index_of(const ibv_gid& gid) {
    const Device& device = ia_.device;
    own_gid_ = find_gid(device, gid, own_gid_);
    if (!own_gid_) {
        fail(bare(DAT_INVALID_ADDRESS), "%s has no GID for %s", device.name(),
             device.address().host().c_str());
    }
    return static_cast<uint8_t>(own_gid_->gid_index);
}

}  // namespace dapple::verbs::cma
