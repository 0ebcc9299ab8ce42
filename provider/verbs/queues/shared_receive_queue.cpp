#include "provider/verbs/queues/shared_receive_queue.hpp"

#include <algorithm>

#include "dat/common/status.hpp"

namespace dapple::verbs {

SharedReceiveQueue::Attachment::Attachment(SharedReceiveQueue& queue, Completions& completions)
    : queue_(queue),
      evd_(queue.evds_.try_emplace(&completions, completions, queue.depth_).first->second) {
    ++evd_.attachments;
}

SharedReceiveQueue::Attachment::~Attachment() {
    if (qp_number_) {
        const std::lock_guard guard(queue_.routes_lock_);
        queue_.routes_.erase(*qp_number_);
    }
    if (--evd_.attachments == 0) queue_.evds_.erase(&evd_.reservation.completions());
}

void SharedReceiveQueue::Attachment::route(uint32_t qp_number, ReceiveQueue& receives) {
    const std::lock_guard guard(queue_.routes_lock_);
    queue_.routes_[qp_number] = &receives;
    qp_number_ = qp_number;
}

const Completions::Reservation& SharedReceiveQueue::Attachment::reservation() const noexcept {
    return evd_.reservation;
}

SharedReceiveQueue::SharedReceiveQueue(TransportOwner& adapter, AsyncEvents& async,
                                       const SharedQueueSpec& spec)
    : adapter_(adapter),
      async_(async),
      owner_(spec.owner),
      device_(ProtectionDomain::of(spec.zone).device()),
      depth_(spec.depth) {
    if (const int most = device_.limits().max_srq_sge;
        spec.segments > static_cast<unsigned>(most)) {
        fail(bad_argument(3), "a shared receive of %s has at most %d segments, %u asked",
             device_.name(), most, spec.segments);
    }
    ibv_srq_init_attr attributes{};
    attributes.srq_context = static_cast<AsyncEventHandler*>(this);
    attributes.attr.max_wr = spec.depth;
    attributes.attr.max_sge = std::max(spec.segments, 1U);
    srq_.reset(ibv_create_srq(ProtectionDomain::of(spec.zone).pd(), &attributes));
    if (!srq_) fail_to_create("create a shared receive queue", errno, DAT_RESOURCE_SRQ);
    capacity_ = std::max(attributes.attr.max_wr, spec.depth);
}

DAT_RETURN SharedReceiveQueue::post_and_unlock(Cookie& cookie, Segments segments) noexcept {
    auto& context = cookie.scratch<WrContext>();
    context.handler = this;
    ibv_recv_wr request{.wr_id = context.id(),
                        .next = nullptr,
                        .sg_list = as_gather_list(segments),
                        .num_sge = static_cast<int>(segments.size())};
    ibv_recv_wr* refused = nullptr;
    int problem = ibv_post_srq_recv(srq_.get(), &request, &refused);
    if (pad_empty_list(request, problem))
        problem = ibv_post_srq_recv(srq_.get(), &request, &refused);
    if (problem != 0) {
        const DAT_RETURN code = code_of_refusal(problem);
        return code != DAT_SUCCESS ? code : error(DAT_INTERNAL_ERROR);
    }
    posted_ += 1;
    owner_.lock.unlock();
    return DAT_SUCCESS;
}

void SharedReceiveQueue::complete(const ibv_wc& completion, EventQueue& held) noexcept {
    ReceiveQueue* receives = nullptr;
    {
        const std::lock_guard guard(routes_lock_);
        used_ += 1;
        const auto route = routes_.find(completion.qp_num);
        if (route == routes_.end()) return;
        receives = route->second;
    }
    // `receives` is still alive, because its owner takes this EVD's lock before destroying it.
    receives->deliver(WrContext::of(completion).cookie(), completion, held);
}

// The device's SRQ never shrinks, because the core enforces the smaller depth.
void SharedReceiveQueue::resize(uint32_t depth) {
    if (depth > capacity_ && !device_.has(IBV_DEVICE_SRQ_RESIZE)) {
        fail(error(DAT_MODEL_NOT_SUPPORTED),
             "%s cannot grow a shared receive queue past %u; create it at its full depth",
             device_.name(), capacity_);
    }
    for (auto& [completions, evd] : evds_) evd.reservation.grow_to(depth);
    if (depth > capacity_) {
        ibv_srq_attr attributes{.max_wr = depth, .max_sge = 0, .srq_limit = 0};
        if (const int problem = ibv_modify_srq(srq_.get(), &attributes, IBV_SRQ_MAX_WR)) {
            fail_to_create("grow a shared receive queue", problem, DAT_RESOURCE_SRQ);
        }
        capacity_ = depth;
    }
    depth_ = std::max(depth_, depth);
}

int SharedReceiveQueue::set_limit(uint32_t limit) noexcept {
    ibv_srq_attr attributes{.max_wr = 0, .max_sge = 0, .srq_limit = limit};
    return ibv_modify_srq(srq_.get(), &attributes, IBV_SRQ_LIMIT);
}

void SharedReceiveQueue::arm_low_watermark(uint32_t mark) {
    // A limit event that is already queued belongs to the previous watermark, so it is handled
    // first.
    async_.dispatch_pending();
    if (const int problem = set_limit(mark); problem != 0) {
        fail_to_create("set a low watermark", problem, DAT_RESOURCE_SRQ);
    }
    armed_ = mark != 0;
    // The device checks the limit only when it takes a receive, so an SRQ that is already below it
    // is reported here.
    if (armed_ && static_cast<uint32_t>(available()) < mark) {
        set_limit(0);
        on_async_event(IBV_EVENT_SRQ_LIMIT_REACHED);
    }
}

DAT_COUNT SharedReceiveQueue::available() noexcept {
    for (const auto& [completions, evd] : evds_) completions->collect();
    // A receive can complete before its poster has counted it, so `used` may exceed posted_.
    const uint64_t used = used_;
    return static_cast<DAT_COUNT>(std::max(posted_.get(), used) - used);
}

void SharedReceiveQueue::on_async_event(ibv_event_type type) noexcept {
    if (type == IBV_EVENT_SRQ_LIMIT_REACHED) {
        if (std::exchange(armed_, false)) owner_.low_watermark_reached();
        return;
    }
    // Each queue pair gets an event of its own when it next needs a receive.
    log::error("a shared receive queue of %s has failed", device_.name());
    adapter_.report(DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, nullptr, DAT_IA_OTHER_ERROR);
}

}  // namespace dapple::verbs
