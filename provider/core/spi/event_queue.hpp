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
    // This lock is held while dequeuing and while polling the transport.
    BiasedLock& lock() noexcept { return lock_; }

    // Adds an event from any thread, under any lock. It waits in pushed_ until merge_pushed().
    void push(EventNode& node) noexcept {
        const bool notifies = node.notifies;
        node.next = pushed_.load(std::memory_order_relaxed);
        // This is sequentially consistent, as is a waiter's "arm notification, then check pushed_",
        // so at least one of the two threads sees the other.
        while (!pushed_.compare_exchange_weak(node.next, &node)) {
        }
        if (notifies && notify_armed_.load()) [[unlikely]]
            announce();
    }

    // Adds an event more cheaply, for a thread that holds lock() inside a poll or append_batch().
    void append(EventNode& node) noexcept {
        merge_pushed();
        add_ready(node);
    }

    // These are the two steps of append(), so that one merge can serve a batch of events. It must
    // come after the transport has found them.
    void merge_pushed() noexcept {
        if (has_pushed()) [[unlikely]]
            merge_pushed_slow();
    }
    void add_ready(EventNode& node) noexcept {
        ready_.push(node);
        size_ += 1;
        notifications_ += static_cast<uint64_t>(node.notifies);
    }

    // Adds an event for a thread that does not hold lock(), with no atomic operation if the thread
    // owns that lock's bias. It never waits, so the lock order does not apply.
    void push_or_append(EventNode& node) noexcept {
        if (lock_.enter()) [[likely]] {
            // A dequeue polls the transport only if ready_ is empty, so every so often an event is
            // pushed instead, to let ready_ run empty.
            constexpr uint8_t adds_per_poll = 16;
            const bool directly = ++direct_adds_ % adds_per_poll != 0 &&
                                  !notify_armed_.load(std::memory_order_relaxed);
            if (directly) append(node);
            lock_.leave();
            if (directly) return;
        }
        push(node);
    }

    // Lets a transport append outside a consumer's poll, and then tells whoever is waiting.
    template <typename Producer>
    void append_batch(Producer&& produce) noexcept {
        lock_.lock();
        append_batch_and_unlock(produce);
    }
    // The same, for a caller that has taken lock() itself.
    template <typename Producer>
    void append_batch_and_unlock(Producer&& produce) noexcept {
        const std::lock_guard guard(lock_, std::adopt_lock);
        const uint64_t before = notifications_;
        produce();
        if (notifications_ != before && notify_armed_.load()) announce();
    }

    // Makes a sleeping waiter choose its descriptors again. Under any lock.
    virtual void interrupt_sleep() noexcept = 0;

    // Without lock(), these may be out of date at once. size() does not count pushed events.
    uint32_t size() const noexcept { return size_; }
    bool has_pushed() const noexcept { return pushed_.load() != nullptr; }
    bool has_events() const noexcept { return has_pushed() || size() != 0; }

    // Returns null for an EVD that takes no completions.
    CompletionSource* source() const noexcept { return source_.get(); }

protected:
    EventQueue();
    ~EventQueue() override;

    // Called when a notifying event arrives while notification is armed.
    virtual void announce() noexcept = 0;
    // Needs lock().
    void arm_notify(bool wanted) noexcept { notify_armed_.store(wanted); }
    void set_source(std::unique_ptr<CompletionSource> source) noexcept;

    // The rest need lock().
    bool empty() const noexcept { return ready_.empty(); }
    // Tests empty() and has_pushed() with one branch.
    bool has_nothing() const noexcept {
        return (reinterpret_cast<uintptr_t>(pushed_.load()) |
                reinterpret_cast<uintptr_t>(ready_.front())) == 0;
    }
    // How many notifying events have ever been added to ready_.
    uint64_t notifications() const noexcept { return notifications_; }
    EventNode& front() const noexcept { return *ready_.front(); }
    EventNode& pop() noexcept {
        EventNode& node = ready_.pop();
        size_ -= 1;
        return node;
    }

private:
    [[gnu::noinline]] void merge_pushed_slow() noexcept;

    BiasedLock lock_{LockRank::evd};
    Relaxed<uint32_t> size_{0};
    uint8_t direct_adds_ = 0;
    uint64_t notifications_ = 0;
    Fifo<EventNode> ready_;
    std::unique_ptr<CompletionSource> source_;
    std::atomic<EventNode*> pushed_{nullptr};  // newest first
    std::atomic<bool> notify_armed_{false};
};

}  // namespace dapple
