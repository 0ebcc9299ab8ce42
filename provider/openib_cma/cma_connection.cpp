#include "provider/openib_cma/cma_connection.hpp"

#include <algorithm>
#include <vector>

#include "dat/common/status.hpp"
#include "provider/openib_cma/wire.hpp"
#include "provider/verbs/connection.hpp"

namespace dapple::verbs::cma {
namespace {

uint8_t read_depth(uint32_t wanted, uint32_t limit) {
    return static_cast<uint8_t>(std::min(wanted, limit));
}

QpAttributes init_attributes(rdma_cm_id& id) {
    const std::optional<QpAttributes> init = qp_attributes(id, IBV_QPS_INIT);
    if (!init) fail_to_create("initialise a queue pair", errno, DAT_RESOURCE_TEP);
    return *init;
}

class CmaConnection final : public Connection, CmEventHandler {
public:
    using Connection::State;

    // Takes over `id`, unless it throws.
    CmaConnection(CmaResources& ia, const ChannelSpec& spec, State state, const Address& remote,
                  CmId& id, const rdma_conn_param& parameters, Bytes private_data)
        : Connection(ia, spec, state, remote, init_attributes(*id)),
          ia_(ia),
          parameters_(parameters),
          private_data_(private_data.begin(), private_data.end()),
          id_(std::move(id)) {
        id_->context = static_cast<CmEventHandler*>(this);
    }

    void start() noexcept override;

private:
    bool send_disconnect() noexcept override { return id_ && rdma_disconnect(id_.get()) == 0; }
    // Destroying the identifier withdraws the request or the reply.
    void cancel_handshake() noexcept override { id_.reset(); }
    void on_early_arrival() noexcept override { rdma_notify(id_.get(), IBV_EVENT_COMM_EST); }

    void on_cm_event(const rdma_cm_event& event) override;
    void on_handshake_event(const rdma_cm_event& event) noexcept;
    bool may_retry(const rdma_cm_event& event) noexcept;
    void resolve_address() noexcept;
    void resolve_route() noexcept;
    rdma_conn_param parameters() noexcept;
    int activate_queue_pair() noexcept;
    void send_request() noexcept;
    void send_reply() noexcept;
    void on_reply(const rdma_cm_event& event) noexcept;
    void on_rejected(const rdma_cm_event& event) noexcept;
    void on_established(Bytes private_data) noexcept;

    CmaResources& ia_;
    const rdma_conn_param parameters_;
    // This is our own private data, which is kept until the handshake ends.
    std::vector<std::byte> private_data_;
    uint32_t retries_left_ = 0;
    // After a disconnect the identifier is kept, so that the kernel can repeat a lost request.
    CmId id_;
};

void CmaConnection::start() noexcept {
    if (state() == State::accepting) return send_reply();
    retries_left_ = ia_.address_resolution.retries;
    resolve_address();
}

void CmaConnection::on_cm_event(const rdma_cm_event& event) {
    if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
        close(CloseReason::broken);
        id_.reset();
    } else if (is_connected()) {
        // A peer that disconnects before it has seen the end of the handshake sends a rejection.
        if (event.event == RDMA_CM_EVENT_DISCONNECTED || event.event == RDMA_CM_EVENT_REJECTED) {
            on_peer_disconnected();
        }
    } else if (in_handshake()) {
        on_handshake_event(event);
    }
}

void CmaConnection::on_handshake_event(const rdma_cm_event& event) noexcept {
    const bool accepting = state() == State::accepting;
    switch (event.event) {
        case RDMA_CM_EVENT_ADDR_RESOLVED:
            retries_left_ = ia_.route_resolution.retries;
            return resolve_route();
        case RDMA_CM_EVENT_ROUTE_RESOLVED: return send_request();
        case RDMA_CM_EVENT_CONNECT_RESPONSE: return on_reply(event);
        // An iWARP device moves the queue pair to RTS itself, so there the active side also gets
        // this event.
        case RDMA_CM_EVENT_ESTABLISHED:
            return on_established(accepting ? Bytes() : private_data_of(event));
        case RDMA_CM_EVENT_REJECTED: return on_rejected(event);
        case RDMA_CM_EVENT_ADDR_ERROR:
            if (may_retry(event)) return resolve_address();
            break;
        case RDMA_CM_EVENT_ROUTE_ERROR:
            if (may_retry(event)) return resolve_route();
            break;
        case RDMA_CM_EVENT_UNREACHABLE:
        case RDMA_CM_EVENT_CONNECT_ERROR:
        case RDMA_CM_EVENT_DISCONNECTED: break;
        default: return;
    }
    fail_attempt(accepting ? CloseReason::accept_failed : CloseReason::unreachable,
                 rdma_event_str(event.event), event.status < 0 ? -event.status : ECONNABORTED);
}

bool CmaConnection::may_retry(const rdma_cm_event& event) noexcept {
    if (event.status != -ETIMEDOUT || retries_left_ == 0) return false;
    --retries_left_;
    return true;
}

void CmaConnection::resolve_address() noexcept {
    const int timeout = ia_.address_resolution.timeout_ms;
    Address to = remote();
    if (rdma_resolve_addr(id_.get(), nullptr, to.get(), timeout) != 0) {
        fail_attempt(CloseReason::unreachable, "rdma_resolve_addr", errno);
    }
}

void CmaConnection::resolve_route() noexcept {
    if (rdma_resolve_route(id_.get(), ia_.route_resolution.timeout_ms) != 0) {
        fail_attempt(CloseReason::unreachable, "rdma_resolve_route", errno);
    }
}

rdma_conn_param CmaConnection::parameters() noexcept {
    rdma_conn_param result = parameters_;
    result.private_data = private_data_.data();
    result.private_data_len = static_cast<uint8_t>(private_data_.size());
    result.qp_num = queue_pair().number();
    result.srq = queue_pair().shares_receives() ? 1 : 0;
    return result;
}

// Moves the queue pair to RTS on the path that rdma_cm has found. Returns an errno.
int CmaConnection::activate_queue_pair() noexcept {
    // INIT is repeated, because rdma_cm knows the remote access rights only now.
    for (const ibv_qp_state next : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
        std::optional<QpAttributes> attributes = qp_attributes(*id_, next);
        if (!attributes) return errno;
        ibv_qp_attr& values = attributes->values;
        if (state() == State::accepting) {
            values.max_dest_rd_atomic = parameters_.responder_resources;
            values.max_rd_atomic = parameters_.initiator_depth;
        }
        // rdma_cm leaves the RNR timer at 0, with which a Send that finds no receive waits 655 ms.
        constexpr uint8_t retry_after_640_us = 12;
        values.min_rnr_timer = retry_after_640_us;
        // rdma_cm derives the flow label from the two ports, which many of our connections share.
        // With no label, drivers vary RoCE's UDP source port by queue pair number instead.
        if (ia_.device.is_roce()) values.ah_attr.grh.flow_label = 0;
        if (ia_.path_settings) ia_.path_settings->apply_given(values);
        if (const int problem = queue_pair().modify(*attributes); problem != 0) return problem;
    }
    return 0;
}

void CmaConnection::send_request() noexcept {
    rdma_conn_param request = parameters();
    if (rdma_connect(id_.get(), &request) == 0) return;
    if (errno == ECONNREFUSED) {
        // siw opens its TCP connection inside rdma_connect, so a refusal is returned at once.
        close(CloseReason::refused);
    } else {
        fail_attempt(CloseReason::unreachable, "rdma_connect", errno);
    }
}

void CmaConnection::send_reply() noexcept {
    rdma_conn_param reply = parameters();
    if (const int problem = activate_queue_pair(); problem != 0) {
        return fail_attempt(CloseReason::accept_failed, "ibv_modify_qp", problem);
    }
    if (rdma_accept(id_.get(), &reply) != 0)
        fail_attempt(CloseReason::accept_failed, "rdma_accept", errno);
}

void CmaConnection::on_reply(const rdma_cm_event& event) noexcept {
    if (const int problem = activate_queue_pair(); problem != 0) {
        return fail_attempt(CloseReason::refused, "ibv_modify_qp", problem);
    }
    if (rdma_establish(id_.get()) != 0)
        return fail_attempt(CloseReason::refused, "rdma_establish", errno);
    on_established(private_data_of(event));
}

void CmaConnection::on_rejected(const rdma_cm_event& event) noexcept {
    if (state() == State::accepting) return close(CloseReason::accept_failed);
    const auto data =
        wire::consumer_reject_data(event.status, private_data_of(event), ia_.device.is_iwarp());
    close(data ? CloseReason::peer_rejected : CloseReason::refused, data.value_or(Bytes()));
}

void CmaConnection::on_established(Bytes private_data) noexcept {
    private_data_ = std::vector<std::byte>();
    establish(Address::from(rdma_get_local_addr(id_.get())).value_or(Address()), private_data);
}

}  // namespace

std::unique_ptr<Channel> create_connection(CmaResources& ia, const ChannelSpec& spec,
                                           const ConnectSpec& to) {
    const Address remote = destination_of(ia.device, to);
    CmId id = source_id(ia, nullptr, to.type_of_service);
    const Capabilities& can = ia.device.capabilities();
    rdma_conn_param request{};
    request.responder_resources = read_depth(spec.reads_in, can.reads_in);
    request.initiator_depth = read_depth(spec.reads_out, can.reads_out);
    request.flow_control = 1;
    request.retry_count = wire::retry_count;
    request.rnr_retry_count = wire::rnr_retry_count;
    return std::make_unique<CmaConnection>(ia, spec, CmaConnection::State::connecting, remote, id,
                                           request, to.private_data);
}

std::unique_ptr<Channel> accept_connection(CmaResources& ia, const ChannelSpec& spec, CmId& id,
                                           const rdma_conn_param& request, Bytes private_data) {
    // The reply grants the read depths that the peer asks for, as uDAPL 2.1.10's does, because
    // programs accept on endpoints whose own read depths are zero.
    const Capabilities& can = ia.device.capabilities();
    rdma_conn_param reply = request;
    reply.responder_resources = read_depth(request.responder_resources, can.reads_in);
    reply.initiator_depth = read_depth(request.initiator_depth, can.reads_out);
    // The count in a reply governs the peer's Sends, so it is not copied from the request.
    reply.rnr_retry_count = wire::rnr_retry_count;
    return std::make_unique<CmaConnection>(ia, spec, CmaConnection::State::accepting, peer_of(*id),
                                           id, reply, private_data);
}

}  // namespace dapple::verbs::cma
