// How a connection is made. Its end is in disconnection.cpp.
#include "provider/openib_cma/connection.hpp"

#include <algorithm>

#include "dat/common/status.hpp"
#include "provider/openib_cma/wire.hpp"

namespace dapple::verbs {
namespace {

uint8_t read_depth(uint32_t wanted, uint32_t limit) {
    return static_cast<uint8_t>(std::min(wanted, limit));
}

}  // namespace

Connection::Connection(Nic& nic, const ChannelSpec& spec, const ConnectSpec& to)
    : nic_(nic),
      owner_(spec.owner),
      state_(State::resolving),
      remote_(destination_of(nic.device, to)),
      private_data_(to.private_data.begin(), to.private_data.end()),
      review_(nic.owner.reactor, [this] { review(); }),
      id_(source_id(nic, *this, to.type_of_service)),
      queue_pair_(nic, spec, *id_, review_) {
    const Capabilities& can = nic.device.capabilities();
    parameters_.responder_resources = read_depth(spec.reads_in, can.reads_in);
    parameters_.initiator_depth = read_depth(spec.reads_out, can.reads_out);
    parameters_.flow_control = 1;
    parameters_.retry_count = wire::retry_count;
    parameters_.rnr_retry_count = wire::rnr_retry_count;
}

Connection::Connection(Nic& nic, const ChannelSpec& spec, CmId& id, const rdma_conn_param& request,
                       Bytes private_data)
    : nic_(nic),
      owner_(spec.owner),
      state_(State::accepting),
      remote_(peer_of(*id)),
      parameters_(request),
      private_data_(private_data.begin(), private_data.end()),
      review_(nic.owner.reactor, [this] { review(); }),
      queue_pair_(nic, spec, *id, review_) {
    // As uDAPL 2.1.10, grant what the peer asks for: programs accept with read depths of zero.
    const Capabilities& can = nic.device.capabilities();
    parameters_.responder_resources = read_depth(request.responder_resources, can.reads_in);
    parameters_.initiator_depth = read_depth(request.initiator_depth, can.reads_out);
    // In a reply this governs the peer's Sends, whatever the peer chose for ours.
    parameters_.rnr_retry_count = wire::rnr_retry_count;
    id_ = std::move(id);
    id_->context = static_cast<CmTarget*>(this);
}

void Connection::start() noexcept {
    if (state_ == State::accepting) return send_reply();
    retries_left_ = nic_.address_resolution.retries;
    resolve_address();
}

void Connection::on_cm_event(const rdma_cm_event& event) {
    if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL) {
        finish(CloseReason::broken);
        id_.reset();
    } else if (is_connected()) {
        // A peer that gives up before it has seen the handshake's end rejects.
        if (event.event == RDMA_CM_EVENT_DISCONNECTED || event.event == RDMA_CM_EVENT_REJECTED) {
            on_peer_disconnected();
        }
    } else if (state_ != State::closed && !verdict_) {
        on_handshake_event(event);
    }
}

void Connection::on_handshake_event(const rdma_cm_event& event) noexcept {
    const bool accepting = state_ == State::accepting;
    switch (event.event) {
        case RDMA_CM_EVENT_ADDR_RESOLVED:
            retries_left_ = nic_.route_resolution.retries;
            return resolve_route();
        case RDMA_CM_EVENT_ROUTE_RESOLVED: return send_request();
        case RDMA_CM_EVENT_CONNECT_RESPONSE: return on_reply(event);
        // An iWARP device readies the queue pair itself, so the connecting side gets this too.
        case RDMA_CM_EVENT_ESTABLISHED:
            return establish(accepting ? Bytes() : private_data_of(event));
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
    give_up(accepting ? CloseReason::accept_failed : CloseReason::unreachable,
            rdma_event_str(event.event), event.status < 0 ? -event.status : ECONNABORTED);
}

bool Connection::may_retry(const rdma_cm_event& event) noexcept {
    if (event.status != -ETIMEDOUT || retries_left_ == 0) return false;
    --retries_left_;
    return true;
}

void Connection::resolve_address() noexcept {
    const int timeout = nic_.address_resolution.timeout_ms;
    if (rdma_resolve_addr(id_.get(), nullptr, remote_.get(), timeout) != 0) {
        give_up(CloseReason::unreachable, "rdma_resolve_addr", errno);
    }
}

void Connection::resolve_route() noexcept {
    if (rdma_resolve_route(id_.get(), nic_.route_resolution.timeout_ms) != 0) {
        give_up(CloseReason::unreachable, "rdma_resolve_route", errno);
    }
}

rdma_conn_param Connection::parameters() const noexcept {
    rdma_conn_param result = parameters_;
    result.private_data = private_data_.data();
    result.private_data_len = static_cast<uint8_t>(private_data_.size());
    result.qp_num = queue_pair_.number();
    result.srq = queue_pair_.shares_receives() ? 1 : 0;
    return result;
}

void Connection::send_request() noexcept {
    rdma_conn_param request = parameters();
    if (rdma_connect(id_.get(), &request) == 0) {
        state_ = State::connecting;
    } else if (errno == ECONNREFUSED) {
        // siw opens its TCP connection within the call.
        finish(CloseReason::refused);
    } else {
        give_up(CloseReason::unreachable, "rdma_connect", errno);
    }
}

void Connection::send_reply() noexcept {
    rdma_conn_param reply = parameters();
    if (const int problem = queue_pair_.activate(*id_, &reply); problem != 0) {
        return give_up(CloseReason::accept_failed, "ibv_modify_qp", problem);
    }
    if (rdma_accept(id_.get(), &reply) != 0)
        give_up(CloseReason::accept_failed, "rdma_accept", errno);
}

void Connection::on_reply(const rdma_cm_event& event) noexcept {
    if (const int problem = queue_pair_.activate(*id_, nullptr); problem != 0) {
        return give_up(CloseReason::refused, "ibv_modify_qp", problem);
    }
    if (rdma_establish(id_.get()) != 0)
        return give_up(CloseReason::refused, "rdma_establish", errno);
    establish(private_data_of(event));
}

void Connection::on_rejected(const rdma_cm_event& event) noexcept {
    if (state_ == State::accepting) return finish(CloseReason::accept_failed);
    const auto data =
        wire::consumer_reject_data(event.status, private_data_of(event), nic_.device.is_iwarp());
    finish(data ? CloseReason::peer_rejected : CloseReason::refused, data.value_or(Bytes()));
}

void Connection::establish(Bytes private_data) noexcept {
    const bool sends_first = state_ == State::connecting && nic_.device.is_iwarp();
    state_ = State::established;
    private_data_ = std::vector<std::byte>();
    try {
        patient_.emplace(nic_.keepalive, owner_.lock, queue_pair_, sends_first);
    } catch (const std::bad_alloc&) {
        queue_pair_.health.note_fault("out of memory");
    }
    const Path path{.local = Address::from(rdma_get_local_addr(id_.get())).value_or(Address()),
                    .remote = remote_,
                    .link = "verbs"};
    {
        const std::lock_guard guard(owner_.lock);
        owner_.established(path, private_data);
    }
    // What went wrong during the handshake was left until now.
    if (queue_pair_.health.halted()) review_.start();
}

// The outcome follows from the reactor, since this may be inside the consumer's own call.
void Connection::give_up(CloseReason reason, const char* step, int problem) noexcept {
    guarded("connect", [&] {
        log::warning("no connection between %s on %s and %s: %s: %s",
                     nic_.device.address().host().c_str(), nic_.device.name(),
                     remote_.text().c_str(), step, errno_text(problem).c_str());
    });
    verdict_ = reason;
    review_.start();
}

}  // namespace dapple::verbs
