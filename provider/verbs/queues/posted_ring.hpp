// The cookies of one work queue that have not completed, oldest first. They let the provider flush
// a queue in order, whatever state the device is in.
#pragma once

#include <bit>
#include <memory>

#include "provider/core/spi/work_queue.hpp"

namespace dapple::verbs {

// The tail moves under the endpoint's lock and the head under the EVD's. Neither side checks the
// other's position: the cookie pool limits how much is posted, and a completion always follows its
// post.
class PostedRing {
public:
    // A WrContext keeps only the low 32 bits of a position. They wrap at a queue's second post, so
    // that a mistake about the wrap shows at once instead of after 2^32 posts.
    static constexpr uint64_t first_position = UINT32_MAX;

    explicit PostedRing(uint32_t depth)
        : mask_(std::bit_ceil(depth) - 1),
          cookies_(std::make_unique_for_overwrite<Cookie*[]>(mask_ + 1)) {}

    // A position grows by one with each post.
    uint64_t head() const noexcept { return head_; }
    uint64_t tail() const noexcept { return tail_; }
    bool empty() const noexcept { return head() == tail(); }

    uint64_t push(Cookie& cookie) noexcept {
        const uint64_t position = tail_;
        cookies_[position & mask_] = &cookie;
        tail_ += 1;
        return position;
    }
    void undo_push() noexcept { tail_ -= 1; }

    Cookie& at(uint64_t position) const noexcept { return *cookies_[position & mask_]; }
    Cookie& front() const noexcept { return at(head_); }
    Cookie& back() const noexcept { return at(tail_ - 1); }
    void drop_front() noexcept { head_ += 1; }
    Cookie& pop() noexcept {
        const uint64_t position = head_;
        Cookie& cookie = *cookies_[position & mask_];
        head_ += 1;
        return cookie;
    }

    // Records that the device has been given the entries before `position`, and will get no more.
    void stop_at(uint64_t position) noexcept { device_tail_ = position; }
    // Returns whether stop_at() has been called and the device has completed all that it was given.
    bool all_reported() const noexcept { return head_ >= device_tail_; }
    // Fails the remaining cookies as flushed. The device must no longer be able to complete them.
    void flush(WorkQueue& work) noexcept {
        while (!empty()) work.fail(pop(), DAT_DTO_ERR_FLUSHED, nullptr);
    }

private:
    const uint64_t mask_;
    const std::unique_ptr<Cookie*[]> cookies_;
    Relaxed<uint64_t> tail_{first_position};
    Relaxed<uint64_t> head_{first_position};
    Relaxed<uint64_t> device_tail_{UINT64_MAX};
};

}  // namespace dapple::verbs
