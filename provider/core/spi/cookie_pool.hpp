// The cookies of one queue. Room for the whole depth is reserved at once, but a cookie's memory is
// first touched when all earlier ones are in use.
//
// Posters take cookies under the queue's lock. Consumers give them back under their EVD's lock,
// through a single-producer list, so that neither takes the other's lock.
#pragma once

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
        if (Cookie* const returned = take_returned()) [[likely]]
            return returned;
        if (spare_ == nullptr) return nullptr;
        ++lent_;
        return std::exchange(spare_, static_cast<Cookie*>(spare_->next));
    }
    void put_back(Cookie& cookie) noexcept {
        cookie.next = std::exchange(spare_, &cookie);
        --lent_;
    }
    // Stops counting `count` cookies that will never complete.
    void forget(uint32_t count) noexcept { lent_ -= count; }
    void set_depth(uint32_t depth) noexcept { depth_ = depth; }

    // Returns a dequeued cookie, under the EVD's lock. The pool may be destroyed as soon as the
    // final store is done.
    void give_back(Cookie& cookie) noexcept {
        if (shape_.shared) [[unlikely]]
            return give_back_shared(cookie);
        give_back_unshared(cookie);
    }
    void give_back_unshared(Cookie& cookie) noexcept {
        cookie.next = nullptr;
        __atomic_store_n(&std::exchange(newest_, &cookie)->next, &cookie, __ATOMIC_RELEASE);
    }

    // Makes room for a later set_depth(). Takes `queue_lock` only once it has the memory.
    void reserve(uint32_t depth, SpinLock& queue_lock);

    uint32_t depth() const noexcept { return depth_; }
    uint32_t segments() const noexcept { return shape_.segments; }
    // Counts the cookies that are posted and not yet dequeued. Needs the queue's lock while
    // anything can be posted.
    uint32_t in_use() noexcept;

private:
    struct Block {
        std::unique_ptr<std::byte[]> memory;
        std::unique_ptr<Block> earlier;
        size_t untouched;
    };

    Cookie* take_returned() noexcept {
        Cookie* const oldest = oldest_;
        if (oldest == nullptr) __builtin_unreachable();
        // Pairs with the release in give_back_unshared().
        EventNode* const next = __atomic_load_n(&oldest->next, __ATOMIC_ACQUIRE);
        if (next == nullptr) return nullptr;
        oldest_ = static_cast<Cookie*>(next);
        return oldest;
    }
    uint32_t count_in_use() noexcept;
    [[gnu::noinline]] void give_back_shared(Cookie& cookie) noexcept;
    Cookie* fresh() noexcept;
    size_t stride() const noexcept;
    std::unique_ptr<Block> make_block(size_t cookies) const;

    const Shape shape_;
    uint32_t depth_;
    uint32_t capacity_;
    // This counts the cookies in use and those in the returned list, so that a cookie can go round
    // without being counted.
    uint32_t lent_ = 0;
    Cookie* spare_ = nullptr;
    Cookie* oldest_;  // the returned list always keeps its newest node
    std::unique_ptr<Block> blocks_;

    SpinLock return_lock_{LockRank::cookie_return};  // only when shared
    Cookie* newest_;
};

}  // namespace dapple
