#include "provider/verbs/queues/device_queue.hpp"

#include "dat/common/uncancellable.hpp"

namespace dapple::verbs {
namespace {

// No more than this many held work requests are passed on at a time, so that no post is long.
constexpr uint64_t longest_refill = 128;

bool has_ended(ibv_qp& qp, bool was_established) noexcept {
    // The query may be made with write(2), which is a cancellation point.
    const Uncancellable uncancellable;
    switch (state_of(qp)) {
        // Before Linux 6.5, siw leaves the state unset, which reads as RESET.
        case IBV_QPS_RESET:
        case IBV_QPS_RTR:
        case IBV_QPS_RTS: return false;
        // An iWARP queue pair is idle again after an orderly close, which reads as INIT.
        case IBV_QPS_INIT: return was_established;
        default: return true;
    }
}

}  // namespace

template <typename Wr>
void DeviceQueue<Wr>::attach(ibv_qp& qp, PostFunction<Wr> driver, uint32_t device_depth) {
    if (device_depth < depth_) {
        overflow_.reset(new Overflow{device_depth, std::make_unique_for_overwrite<Wr[]>(depth_)});
    }
    qp_ = &qp;
    driver_ = driver;
    entry_ = overflow_ ? post_or_hold : driver;
}

template <typename Wr>
int DeviceQueue<Wr>::give(Wr& work) noexcept {
    const int problem = driver_(qp_, &work, &refused_);
    return pad_empty_list(work, problem) ? driver_(qp_, &work, &refused_) : problem;
}

// ---- Refusals

// Returns DAT_SUCCESS if the driver refused because the connection is ending. cxgb4 and bnxt_re say
// that with EINVAL, which otherwise blames the work request.
template <typename Wr>
DAT_RETURN DeviceQueue<Wr>::code_of(int problem) const noexcept {
    const bool ambiguous = problem == EINVAL || problem == -EINVAL;
    if (ambiguous && has_ended(*qp_, health_.established())) return DAT_SUCCESS;
    return code_of_refusal(problem);
}

template <typename Wr>
DAT_RETURN DeviceQueue<Wr>::result_of(int problem) noexcept {
    if (problem == 0 || stopped_) return DAT_SUCCESS;
    if (const DAT_RETURN code = code_of(problem); code != DAT_SUCCESS) {
        ring.undo_push();
        return code;
    }
    stop_at(ring.tail() - 1);
    health_.note_halt();
    return DAT_SUCCESS;
}

template <typename Wr>
void DeviceQueue<Wr>::stop_at(uint64_t position) noexcept {
    if (std::exchange(stopped_, true)) return;
    entry_ = driver_ = refuse;
    ring.stop_at(position);
}

// ---- Work that the device has no room for

template <typename Wr>
int DeviceQueue<Wr>::post_or_hold(ibv_qp*, Wr* request, Wr**) noexcept {
    DeviceQueue& queue = *static_cast<Request*>(request)->queue;
    if (!queue.make_room()) {
        queue.hold_newest();
        return 0;
    }
    const int problem = queue.give(*request);
    if (problem == 0) queue.overflow_->given += 1;
    return problem;
}

template <typename Wr>
void DeviceQueue<Wr>::hold_newest() noexcept {
    Cookie& cookie = ring.back();
    cookie.keep({first_segment(request_), static_cast<size_t>(request_.num_sge)});
    Wr& held = overflow_->held[(ring.tail() - 1) % depth_] = request();
    held.sg_list = as_gather_list(cookie.kept());
    // A bad address must fail the request, and not fault in whichever thread passes it on.
    if constexpr (std::is_same_v<Wr, ibv_send_wr>) held.send_flags &= ~unsigned{IBV_SEND_INLINE};
    if (overflow_->active) return;
    overflow_->active = true;
    health_.schedule_check();
}

template <typename Wr>
bool DeviceQueue<Wr>::device_has_room() const noexcept {
    return !stopped_ && overflow_->given < ring.head() + overflow_->device_depth;
}

// Passes older work on, and returns whether the newest entry can follow it.
template <typename Wr>
bool DeviceQueue<Wr>::make_room() noexcept {
    const uint64_t newest = ring.tail() - 1;
    give_held(newest);
    return overflow_->given == newest && device_has_room();
}

template <typename Wr>
void DeviceQueue<Wr>::give_held(uint64_t end) noexcept {
    Relaxed<uint64_t>& given = overflow_->given;
    end = std::min(end, given + longest_refill);
    for (; given != end && device_has_room(); given += 1) {
        const int problem = give(overflow_->held[given % depth_]);
        if (problem == 0) continue;
        // Its post has returned success, so only the end of the connection can report this.
        if (code_of(problem) != DAT_SUCCESS) {
            health_.note_fault("the driver refused work that had waited for room");
        }
        health_.note_halt();
        return stop();
    }
}

// Above the half, more completions are certain to come, since a quarter of the device's queue
// always includes a signalled request.
template <typename Wr>
void DeviceQueue<Wr>::request_refill_if_low() noexcept {
    Overflow& overflow = *overflow_;
    const bool low = overflow.given <= ring.head() + overflow.device_depth / 2;
    if (overflow.active && low && !overflow.refill_requested.exchange(true)) {
        health_.schedule_check();
    }
}

template <typename Wr>
void DeviceQueue<Wr>::refill(BiasedLock& endpoint_lock, Completions& completions) noexcept {
    if (!overflow_ || !overflow_->active) return;
    Overflow& overflow = *overflow_;
    // This takes the EVD's lock, so every later completion sees `active`. The exchange pairs with
    // that in request_refill_if_low(): a completion either is counted below or asks again.
    if (!overflow.polling) overflow.polling.emplace(completions);
    overflow.refill_requested.exchange(false);
    {
        const std::lock_guard guard(endpoint_lock);
        give_held(ring.tail());
        if (!stopped_ && holds_work()) {
            if (device_has_room()) health_.schedule_check();
            return;
        }
        overflow.active = false;
    }
    overflow.polling.reset();
}

template class DeviceQueue<ibv_send_wr>;
template class DeviceQueue<ibv_recv_wr>;

}  // namespace dapple::verbs
