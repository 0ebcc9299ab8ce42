#include "provider/soft/qp/shared_queue.hpp"

namespace dapple::soft {

DAT_RETURN SoftSharedQueue::post_and_unlock(Cookie& cookie, Segments segments) noexcept {
    cookie.keep(segments);
    receives_.push(cookie);
    ++count_;
    serve_claimants();
    owner_.lock.unlock();
    return DAT_SUCCESS;
}

void SoftSharedQueue::put_back(Fifo<Cookie>& receives, uint32_t count) noexcept {
    const std::lock_guard guard(owner_.lock);
    receives_.prepend(receives);
    count_ += count;
    serve_claimants();
}

Cookie* SoftSharedQueue::take(Claimant& claimant) noexcept {
    const std::lock_guard guard(owner_.lock);
    if (claimant.assigned_ != nullptr) [[unlikely]]
        return std::exchange(claimant.assigned_, nullptr);
    if (!receives_.empty()) [[likely]]
        return &pop();
    if (!std::exchange(claimant.waiting_, true)) claimants_.push_back(claimant);
    return nullptr;
}

void SoftSharedQueue::stop_waiting(Claimant& claimant) noexcept {
    const std::lock_guard guard(owner_.lock);
    if (std::exchange(claimant.waiting_, false)) claimants_.remove(claimant);
    if (claimant.assigned_ == nullptr) return;
    receives_.push_front(*std::exchange(claimant.assigned_, nullptr));
    ++count_;
    serve_claimants();
}

Cookie& SoftSharedQueue::pop() noexcept {
    --count_;
    check_watermark();
    return receives_.pop();
}

// Each receive is assigned here, since a busy connection would otherwise take it first every time.
void SoftSharedQueue::serve_claimants() noexcept {
    while (!claimants_.empty() && !receives_.empty()) {
        Claimant& claimant = claimants_.front();
        claimants_.remove(claimant);
        claimant.waiting_ = false;
        claimant.assigned_ = &pop();
        claimant.wake_();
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
