#include "provider/openib_cma/cm.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "dat/common/log.hpp"
#include "dat/common/status.hpp"
#include "provider/verbs/device_list.hpp"

namespace dapple::verbs::cma {

CmChannel::CmChannel(Reactor& reactor, std::function<void()> on_device_removal)
    : on_device_removal_(std::move(on_device_removal)),
      watch_(reactor, [this](uint32_t) { dispatch_pending(); }) {
    if (!channel_.open(rdma_create_event_channel)) {
        fail_if_out_of_descriptors();
        const char* remedy = errno == EACCES
                                 ? "give this user access to it"
                                 : "run `modprobe rdma_ucm`, or pass that device to the container";
        fail(bare(DAT_INTERNAL_ERROR), "cannot open /dev/infiniband/rdma_cm (%s); %s",
             errno_text(errno).c_str(), remedy);
    }
    if (!watch_.set(channel_.events_descriptor(), EPOLLIN)) fail_errno("watch rdma_cm");
}

CmId CmChannel::create_id(CmEventHandler* handler, rdma_port_space space) {
    rdma_cm_id* id = nullptr;
    if (rdma_create_id(channel_.get(), &id, handler, space) != 0) {
        fail_errno("create an rdma_cm identifier");
    }
    return CmId(id);
}

void CmChannel::dispatch_pending() {
    // The loop is bounded so that, in a flood of requests, consumers still get the control lock to
    // accept them.
    constexpr int max_events = 32;
    rdma_cm_event* original = nullptr;
    for (int i = 0; i < max_events && rdma_get_cm_event(channel_.get(), &original) == 0; ++i) {
        // rdma_destroy_id blocks until the identifier's events are acknowledged, so the event is
        // copied and acknowledged before its handler runs.
        rdma_cm_event event = *original;
        std::array<std::byte, UINT8_MAX> data;
        if (event.param.conn.private_data == nullptr) event.param.conn.private_data_len = 0;
        std::ranges::copy(private_data_of(event), data.begin());
        event.param.conn.private_data = data.data();
        rdma_ack_cm_event(original);

        log::trace(log::Topic::connection, "%s id=%p status=%d", rdma_event_str(event.event),
                   static_cast<void*>(event.id), event.status);
        if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL) on_device_removal_();
        const bool request = event.event == RDMA_CM_EVENT_CONNECT_REQUEST;
        static_cast<CmEventHandler*>((request ? event.listen_id : event.id)->context)
            ->on_cm_event(event);
    }
}

bool PortListener::listen_at(Address address) noexcept {
    // The backlog limits only the requests that the reactor has not yet read. The kernel lowers it
    // to net.rdma_ucm.max_backlog.
    constexpr int backlog = 1 << 16;
    return rdma_bind_addr(id_.get(), address.get()) == 0 && rdma_listen(id_.get(), backlog) == 0;
}

void PortListener::on_cm_event(const rdma_cm_event& event) {
    if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL) id_.reset();
    if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) on_request(CmId(event.id), event);
}

bool bind_source(rdma_cm_id& id, const Address& address, bool iwarp) noexcept {
    // A port that rdma_cm picks may be one that a listener wants later. On InfiniBand and RoCE a
    // source port is only a label, so all connections share port 65535, to which wire::port_of maps
    // no larger qualifier.
    constexpr uint16_t shared_port = UINT16_MAX;
    int reuse = 1;
    if (!iwarp &&
        rdma_set_option(&id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse, sizeof reuse) == 0) {
        if (rdma_bind_addr(&id, address.with_port(shared_port).get()) == 0) return true;
    }
    return rdma_bind_addr(&id, address.with_port(0).get()) == 0;
}

std::optional<QpAttributes> qp_attributes(rdma_cm_id& id, ibv_qp_state state) noexcept {
    QpAttributes attributes;
    attributes.values.qp_state = state;
    if (rdma_init_qp_attr(&id, &attributes.values, &attributes.mask) != 0) return std::nullopt;
    return attributes;
}

}  // namespace dapple::verbs::cma
