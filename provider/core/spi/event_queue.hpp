// The list inside an EVD. Any thread adds to it without a lock; consumers take from it under one.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "provider/core/spi/cookie.hpp"
#include "provider/core/sys/biased_lock.hpp"

namespace dapple {

class CompletionSource;

class EventQueue : Interface {
public:
    // Held while consuming and while polling the transport.
    BiasedLock& lock() noexcept { return lock_; }

    // From any thread, under any lock.
    void push(EventNode& node) noexcept {
        const bool notifies = node.notifies;
        node.next = inbox_.load(std::memory_order_relaxed);
        // Sequentially consistent, as is a waiter's "raise attention, then look in the inbox":
        // one of the two sees the other.
        while (!inbox_.compare_exchange_weak(node.next, &node)) {
        }
        if (notifies && attention_.load()) [[unlikely]]
            announce();
    }

    // The cheaper way for a thread that holds lock(), inside a poll or append_batch().
    void append(EventNode& node) noexcept {
        absorb();
        admit(node);
    }

    // The same, unless pushed notices are waiting. It makes no call.
    bool try_append(EventNode& node) noexcept {
        if (has_arrivals()) [[unlikely]]
            return false;
        admit(node);
        return true;
    }

    // push() for a thread that does not hold lock(), with no atomic operation if it is that lock's
    // favourite. It never waits, so the order of locks does not bind it.
    void offer(EventNode& node) noexcept {
        if (lock_.enter()) [[likely]] {
            // A dequeue polls only if the list is empty, so now and then one must find it so.
            constexpr uint8_t offers_per_poll = 16;
            const bool directly =
                ++offers_ % offers_per_poll != 0 && !attention_.load(std::memory_order_relaxed);
            if (directly) append(node);
            lock_.leave();
            if (directly) return;
        }
        push(node);
    }

    // Lets a transport append outside a consumer's poll, and then tells whoever is waiting.
    template <typename Producer>
    void append_batch(Producer&& produce) noexcept {
        const std::lock_guard guard(lock_);
        const uint64_t before = notifications_;
        produce();
        if (notifications_ != before && attention_.load()) announce();
    }

    // Makes a sleeping waiter choose its descriptors again. Under any lock.
    virtual void interrupt_sleep() noexcept = 0;

    // Null for an EVD that takes no completions.
    CompletionSource* source() const noexcept { return source_.get(); }

protected:
    EventQueue();
    ~EventQueue() override;

    // A notifying event has arrived while attention was raised.
    virtual void announce() noexcept = 0;
    // Under lock().
    void set_attention(bool wanted) noexcept { attention_.store(wanted); }
    void set_source(std::unique_ptr<CompletionSource> source) noexcept;

    // The rest need lock().
    bool has_arrivals() const noexcept { return inbox_.load() != nullptr; }
    void absorb() noexcept {
        if (has_arrivals()) [[unlikely]]
            absorb_arrivals();
    }
    bool empty() const noexcept { return ready_.empty(); }
    uint32_t size() const noexcept { return size_; }
    // How many notifying events have ever been admitted.
    uint64_t notifications() const noexcept { return notifications_; }
    EventNode& front() const noexcept { return *ready_.front(); }
    EventNode& pop() noexcept {
        size_ -= 1;
        return ready_.pop();
    }

private:
    void admit(EventNode& node) noexcept {
        ready_.push(node);
        size_ += 1;
        notifications_ += static_cast<uint64_t>(node.notifies);
    }
    [[gnu::noinline]] void absorb_arrivals() noexcept;

    BiasedLock lock_;
    Relaxed<uint32_t> size_{0};  // a CNO reads it without the lock
    uint8_t offers_ = 0;
    uint64_t notifications_ = 0;
    Fifo<EventNode> ready_;
    std::unique_ptr<CompletionSource> source_;
    std::atomic<EventNode*> inbox_{nullptr};  // newest first
    std::atomic<bool> attention_{false};
};

}  // namespace dapple
