// The receive queue of a connection. Posting runs under the endpoint's lock, and completing under
// the EVD's.
#pragma once

#include "provider/core/spi/fast_path.hpp"
#include "provider/verbs/memory.hpp"
#include "provider/verbs/queues/device_queue.hpp"

namespace dapple::verbs {

class ReceiveQueue final : CompletionHandler, NonCopyable {
public:
    ReceiveQueue(WorkQueue& work, Health& health, ProtectionDomain& domain, uint32_t depth);
    void attach(ibv_qp& qp, uint32_t device_depth);

    // ---- Under the endpoint's lock

    DAT_RETURN post(Cookie& cookie, Segments segments) noexcept;
    // The next three methods are the steps of post(), for the fast path, as in RequestQueue.
    int try_post(Cookie& cookie, Segments segments) noexcept {
        set_gather_list(queue_.request(), segments);
        queue_.ring.push(cookie);
        return queue_.post();
    }
    Declined last_post() const noexcept {
        return {&queue_.ring.back(), first_segment(queue_.request())};
    }
    [[gnu::cold]] DAT_RETURN handle_post_error(int problem) noexcept;

    // Receives that are posted after stop() are only kept for flush().
    void stop() noexcept { queue_.stop(); }
    void flush() noexcept { queue_.ring.flush(work_); }

    // ---- Under the control lock alone

    void refill(BiasedLock& endpoint_lock, Completions& completions) noexcept {
        queue_.refill(endpoint_lock, completions);
    }

    // ---- Under the EVD's lock

    // Receives are the commonest completions, so they skip the CompletionHandler: unless the queue
    // can overflow, their wr_id is its own address with a tag.
    static bool is_tagged(const ibv_wc& completion) noexcept {
        return (completion.wr_id & tag) != 0;
    }
    static void complete_tagged(const ibv_wc& completion, EventQueue& held) noexcept {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        auto& self = *reinterpret_cast<ReceiveQueue*>(completion.wr_id - tag);
        self.deliver(self.queue_.ring.pop(), completion, held);
    }

    // Completes a receive that this connection has used, from its own queue or from an SRQ.
    void deliver(Cookie& cookie, const ibv_wc& completion, EventQueue& held) noexcept {
        static_assert(IBV_WC_SUCCESS == 0);
        if ((completion.status | (completion.wc_flags & (IBV_WC_WITH_IMM | with_invalidate))) !=
                0 ||
            !work_.try_complete(cookie, completion.byte_len, held)) [[unlikely]] {
            deliver_slow_path(cookie, completion, held);
        }
    }

    // ---- Under any lock

    // Returns whether stop() has been called and the device has completed all that it was given.
    bool all_reported() const noexcept { return queue_.ring.all_reported(); }
    // Ignores all further completions, because the core takes the cookies back uncompleted.
    void abandon() noexcept { abandoned_ = true; }

private:
    // Soft-RoCE reports an invalidation with the kernel's flag, which libibverbs defines as
    // IBV_WC_IP_CSUM_OK. An RC completion never has that meaning, so both flags are accepted.
    static constexpr unsigned with_invalidate = IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK;

    static constexpr uint64_t tag = 1;

    void complete(const ibv_wc& completion, EventQueue& held) noexcept override;
    void deliver_slow_path(Cookie& cookie, const ibv_wc& completion, EventQueue& held) noexcept;

    WorkQueue& work_;
    Health& health_;
    ProtectionDomain& domain_;
    DeviceQueue<ibv_recv_wr> queue_;
    // All receives share one context, because they complete in order.
    WrContext context_{};
    Relaxed<bool> abandoned_{false};
};

}  // namespace dapple::verbs
