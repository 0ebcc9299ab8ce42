#include "provider/verbs/async_events.hpp"

#include <sys/epoll.h>

#include "dat/common/log.hpp"
#include "dat/common/status.hpp"

namespace dapple::verbs {

AsyncEvents::AsyncEvents(TransportOwner& owner, const Device& device)
    : owner_(owner),
      device_(device),
      start_state_checks_(owner.reactor,
                          [this] {
                              for (Timer* state_check : state_checks_) state_check->start();
                          }),
      watch_(owner.reactor, [this](uint32_t) { dispatch_pending(); }) {
    if (!watch_.set(device.async_descriptor(), EPOLLIN)) fail_errno("watch an RDMA device");
}

void AsyncEvents::dispatch_pending() noexcept {
    ibv_async_event event{};
    while (ibv_get_async_event(device_.context(), &event) == 0) {
        dispatch(event);
        ibv_ack_async_event(&event);
    }
    if (errno == EAGAIN || errno == EINTR) return;
    // The descriptor of a removed device stays readable, so the reactor must stop watching it.
    watch_.clear();
    lose_device();
}

void AsyncEvents::dispatch(const ibv_async_event& event) noexcept {
    log::trace(log::Topic::utility, "%s: %s", device_.name(), ibv_event_type_str(event.event_type));
    const auto pass_to = [&](void* context) {
        static_cast<AsyncEventHandler*>(context)->on_async_event(event.event_type);
    };
    switch (event.event_type) {
        case IBV_EVENT_QP_FATAL:
        case IBV_EVENT_QP_REQ_ERR:
        case IBV_EVENT_QP_ACCESS_ERR:
        case IBV_EVENT_COMM_EST:
        case IBV_EVENT_QP_LAST_WQE_REACHED: return pass_to(event.element.qp->qp_context);
        case IBV_EVENT_CQ_ERR: return pass_to(event.element.cq->cq_context);
        case IBV_EVENT_SRQ_ERR:
        case IBV_EVENT_SRQ_LIMIT_REACHED: return pass_to(event.element.srq->srq_context);
        case IBV_EVENT_DEVICE_FATAL: return lose_device();
        case IBV_EVENT_PORT_ERR:
            // Connections survive if the link returns before their retries run out.
            if (event.element.port_num != device_.port()) return;
            log::warning("port %u of %s is down", device_.port(), device_.name());
            return owner_.report(DAT_ASYNC_ERROR_IA_CATASTROPHIC, nullptr, DAT_IA_OTHER_ERROR);
        default: return;
    }
}

void AsyncEvents::lose_device() noexcept {
    if (std::exchange(device_lost_, true)) return;
    log::error("%s has failed or been removed; close the IA, and open it again once it is back",
               device_.name());
    owner_.report(DAT_ASYNC_ERROR_IA_CATASTROPHIC, nullptr, DAT_IA_CATASTROPHIC_ERROR);
    start_state_checks_.start();
}

void AsyncEvents::report_failed_cq() noexcept {
    log::error("a completion queue of %s has failed, which breaks its connections", device_.name());
    owner_.report(DAT_ASYNC_ERROR_EVD_OVERFLOW, nullptr, DAT_EVD_OTHER_ERROR);
    start_state_checks_.start();
}

}  // namespace dapple::verbs
