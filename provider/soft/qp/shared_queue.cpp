#include "provider/soft/qp/shared_queue.hpp"

namespace dapple::soft {

SoftSharedQueue::SoftSharedQueue(Reactor& reactor, const SharedQueueSpec& spec)
    : owner_(spec.owner), zone_(spec.zone), serving_(reactor, [this] { serve_claimants(); }) {}

DAT_RETURN SoftSharedQueue::post_and_unlock(Cookie& cookie, Segments segments) noexcept {
    cookie.keep(segments);
    receives_.push(cookie);
    added();
    owner_.lock.unlock();
    return DAT_SUCCESS;
}

void SoftSharedQueue::put_back(Cookie& cookie) noexcept {
    const std::lock_guard guard(owner_.lock);
    receives_.push_front(cookie);
    added();
}

// Only the progress thread, with the control lock, can be sure that a claimant still exists.
void SoftSharedQueue::added() noexcept {
    ++count_;
    if (std::exchange(in_demand_, false)) serving_.start();
}

Cookie* SoftSharedQueue::take(Claimant& claimant) noexcept {
    const std::lock_guard guard(owner_.lock);
    if (receives_.empty()) {
        claimants_.join(claimant);
        in_demand_ = true;
        return nullptr;
    }
    --count_;
    check_watermark();
    return &receives_.pop();
}

void SoftSharedQueue::serve_claimants() noexcept {
    for (;;) {
        {
            const std::lock_guard guard(owner_.lock);
            claimants_.absorb();
            if (claimants_.size() == 0) return;
            if (receives_.empty()) {
                in_demand_ = true;
                return;
            }
        }
        claimants_.first()->retry();
    }
}

void SoftSharedQueue::check_watermark() noexcept {
    if (count_ >= low_watermark_) return;
    low_watermark_ = 0;
    owner_.low_watermark_reached();
}

void SoftSharedQueue::arm_low_watermark(uint32_t mark) {
    const std::lock_guard guard(owner_.lock);
    low_watermark_ = mark;
    check_watermark();
}

DAT_COUNT SoftSharedQueue::available() noexcept {
    const std::lock_guard guard(owner_.lock);
    return static_cast<DAT_COUNT>(count_);
}

}  // namespace dapple::soft
