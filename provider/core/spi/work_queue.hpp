// One direction of an endpoint, as a transport sees it: where its completions go.
#pragma once

#include "dat/common/log.hpp"
#include "provider/core/spi/cookie_pool.hpp"
#include "provider/core/spi/counters.hpp"
#include "provider/core/spi/event_queue.hpp"

namespace dapple {

// The details of a completed receive.
struct ReceiveResult {
    Opcode opcode = Opcode::receive;
    uint32_t length = 0;
    uint32_t immediate = 0;  // or the key that was invalidated
    bool solicited = true;
};

// The work of any number of queues, added up.
struct WorkTotals {
    struct Sum {
        uint64_t operations = 0;
        uint64_t bytes = 0;
    };

    std::array<Sum, static_cast<size_t>(Opcode::count)> completed{};
    Sum receives_posted;
    uint64_t suppressed = 0;
    uint64_t flushed = 0;
    uint64_t failed = 0;
};

// `held` is the EventQueue whose lock the caller holds, or null. A transport completes all the
// work of one queue under the same lock: either the endpoint's, or that queue's own EVD's.
class WorkQueue : NonCopyable {
public:
    struct Totals {
        Relaxed<uint64_t> operations;
        Relaxed<uint64_t> bytes;

        void add(uint32_t length) noexcept {
            operations += 1;
            bytes += length;
        }
        void remove(uint32_t length) noexcept {
            operations -= 1;
            bytes -= length;
        }
    };

    // A request succeeded. Its length is the cookie's, never the transport's.
    void complete(Cookie& cookie, EventQueue* held) noexcept {
        note_success(cookie);
        if (!cookie.has(DAT_COMPLETION_SUPPRESS_FLAG)) {
            name_subject(cookie);
            return deliver(cookie, held);
        }
        suppressed_ += 1;
        if (held == events_) {
            cookie.pool->give_back(cookie);
        } else {
            cookie.pool->put_back(cookie);
        }
    }

    // Completes a transfer from inside its own post, where the caller holds no EVD's lock.
    void complete_at_once(Cookie& cookie) noexcept {
        note_success(cookie);
        if (cookie.has(DAT_COMPLETION_SUPPRESS_FLAG)) {
            suppressed_ += 1;
            return cookie.pool->put_back(cookie);
        }
        cookie.subject = endpoint_;
        events_->push_or_append(cookie);
    }

    // A receive succeeded.
    void complete(Cookie& cookie, const ReceiveResult& arrival, EventQueue* held) noexcept {
        cookie.opcode = arrival.opcode;
        cookie.length = arrival.length;
        cookie.immediate = arrival.immediate;
        cookie.subject = endpoint_;
        if (solicited_only_ && !arrival.solicited) [[unlikely]]
            cookie.notifies = false;
        note_success(cookie);
        deliver(cookie, held);
    }

    // Completes an ordinary, notifying receive under the lock of its own EVD, after its
    // merge_pushed(). Returns false, with nothing changed, if that would need a function call.
    bool try_complete(Cookie& cookie, uint32_t length, EventQueue& own) noexcept {
        if (log::enabled(log::Topic::completion)) [[unlikely]]
            return false;
        own.add_ready(cookie);
        cookie.length = length;
        cookie.subject = endpoint_;
        completed_[static_cast<size_t>(Opcode::receive)].add(length);
        return true;
    }

    // A request or a receive failed or was flushed. That always gives a notifying event.
    [[gnu::cold]] void fail(Cookie& cookie, DAT_DTO_COMPLETION_STATUS status,
                            EventQueue* held) noexcept;

    // Returns null if the endpoint has no EVD for this direction, and so no work in it.
    EventQueue* events() const noexcept { return events_; }

    const Totals& completed(Opcode opcode) const noexcept {
        return completed_[static_cast<size_t>(opcode)];
    }
    uint64_t suppressed() const noexcept { return suppressed_; }
    uint64_t flushed() const noexcept { return flushed_; }
    uint64_t failed() const noexcept { return failed_; }
    // Counts the operations that succeeded, failed or were flushed.
    uint64_t finished() const noexcept;
    void add_to(WorkTotals& sum) const noexcept;

    // May be called only while no channel uses the queue.
    void configure(DAT_HANDLE endpoint, EventQueue* events, bool solicited_only) noexcept {
        endpoint_ = endpoint;
        events_ = events;
        solicited_only_ = solicited_only;
    }

private:
    void note_success(const Cookie& cookie) noexcept {
        completed_[static_cast<size_t>(cookie.opcode)].add(cookie.length);
        if (log::enabled(log::Topic::completion)) [[unlikely]]
            trace(cookie);
    }
    void name_subject(Cookie& cookie) const noexcept {
        if (cookie.opcode != Opcode::bind) cookie.subject = endpoint_;
    }
    void deliver(Cookie& cookie, EventQueue* held) noexcept {
        if (held == events_) {
            events_->append(cookie);
        } else {
            events_->push(cookie);
        }
    }
    [[gnu::cold]] void trace(const Cookie& cookie) const noexcept;

    EventQueue* events_ = nullptr;
    DAT_HANDLE endpoint_ = nullptr;
    bool solicited_only_ = false;  // only solicited receives notify
    Relaxed<uint64_t> suppressed_;
    Relaxed<uint64_t> flushed_;
    Relaxed<uint64_t> failed_;
    std::array<Totals, static_cast<size_t>(Opcode::count)> completed_{};
};

}  // namespace dapple
