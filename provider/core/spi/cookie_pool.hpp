// The cookies of one queue. Room for the whole depth is reserved at once, but a cookie's memory is
// first touched when all earlier ones are in use.
//
// Posters take cookies under the queue's lock. Consumers give them back under their EVD's lock,
// through a single-producer list, so that neither takes the other's lock.
#pragma once

#include <atomic>
#include <memory>

#include "provider/core/spi/cookie.hpp"
#include "provider/core/sys/spin_lock.hpp"

namespace dapple {

class CookiePool : NonCopyable {
public:
    struct Shape {
        uint32_t depth;
        uint32_t segments;
        size_t scratch;
        bool shared;  // the EVDs of several endpoints return cookies to it
    };

    explicit CookiePool(const Shape& shape);

    // These need the queue's lock. take() gives null when the queue is full.
    Cookie* take() noexcept;
    // Takes a recycled cookie, or returns null if there is none. Ignores a depth that has been
    // lowered.
    Cookie* take_recycled() noexcept {
        Cookie* cookie = nullptr;
        // Pairs with the release in give_back(), whose list links it makes visible.
        if (returned_.load(std::memory_order_acquire) != reused_) [[likely]] {
            ++reused_;
            cookie = std::exchange(oldest_, static_cast<Cookie*>(oldest_->next));
        } else if (spare_ != nullptr) {
            ++taken_otherwise_;
            cookie = std::exchange(spare_, static_cast<Cookie*>(spare_->next));
        }
        return cookie;
    }
    void put_back(Cookie& cookie) noexcept {
        cookie.next = std::exchange(spare_, &cookie);
        taken_otherwise_ -= 1;
    }
    // Stops counting `count` cookies that will never complete.
    void forget(uint32_t count) noexcept { taken_otherwise_ -= count; }
    void set_depth(uint32_t depth) noexcept { depth_ = depth; }

    // Returns a dequeued cookie, under the EVD's lock. The pool may be destroyed as soon as the
    // final store is done.
    void give_back(Cookie& cookie) noexcept {
        if (shape_.shared) [[unlikely]]
            return give_back_shared(cookie);
        give_back_unshared(cookie);
    }
    bool is_shared() const noexcept { return shape_.shared; }
    void give_back_unshared(Cookie& cookie) noexcept {
        std::exchange(newest_, &cookie)->next = &cookie;
        returned_.store(returned_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    }

    // Makes room for a later set_depth(). Takes `queue_lock` only once it has the memory.
    void reserve(uint32_t depth, SpinLock& queue_lock);

    uint32_t depth() const noexcept { return depth_; }
    uint32_t segments() const noexcept { return shape_.segments; }
    // Counts the cookies that are posted and not yet dequeued. Needs the queue's lock while
    // anything can be posted.
    uint32_t in_use() const noexcept;

private:
    struct Block {
        std::unique_ptr<std::byte[]> memory;
        std::unique_ptr<Block> earlier;
        size_t untouched;
    };

    uint32_t count_in_use() const noexcept {
        return reused_ + taken_otherwise_ - returned_.load(std::memory_order_acquire);
    }
    [[gnu::noinline]] void give_back_shared(Cookie& cookie) noexcept;
    Cookie* fresh() noexcept;
    size_t stride() const noexcept;
    std::unique_ptr<Block> make_block(size_t cookies) const;

    const Shape shape_;
    uint32_t depth_;
    uint32_t capacity_;
    uint32_t reused_ = just_below_wrap<uint32_t>;  // from the returned list; all three counts wrap
    uint32_t taken_otherwise_ = 0;
    Cookie* spare_ = nullptr;
    Cookie* oldest_;  // the returned list always keeps its newest node
    std::unique_ptr<Block> blocks_;

    mutable SpinLock return_lock_{LockRank::cookie_return};  // only when shared
    Cookie* newest_;
    std::atomic<uint32_t> returned_{just_below_wrap<uint32_t>};
};

}  // namespace dapple
