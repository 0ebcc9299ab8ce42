// The receive queue of a connection. Posting runs under the endpoint's lock, and completing under
// the EVD's.
#pragma once

#include "provider/core/spi/fast_path.hpp"
#include "provider/verbs/memory.hpp"
#include "provider/verbs/queues/health.hpp"
#include "provider/verbs/queues/posted_ring.hpp"
#include "provider/verbs/wr_context.hpp"

namespace dapple::verbs {

class ReceiveQueue final : CompletionHandler, NonCopyable {
public:
    ReceiveQueue(WorkQueue& work, Health& health, ProtectionDomain& domain, uint32_t depth);
    void attach(ibv_qp* qp) noexcept { qp_ = qp; }

    // ---- Under the endpoint's lock

    DAT_RETURN post(Cookie& cookie, Segments segments) noexcept {
        const int problem = try_post(cookie, segments);
        if (problem != 0) return handle_post_error(problem);
        return DAT_SUCCESS;
    }
    // The next three methods are the steps of post(), for the fast path, as in RequestQueue.
    int try_post(Cookie& cookie, Segments segments) noexcept {
        request_.sg_list = as_gather_list(segments);
        request_.num_sge = static_cast<int>(segments.size());
        ring_.push(cookie);
        if (qp_ == nullptr) [[unlikely]]
            return 0;
        return ibv_post_recv(qp_, &request_, &refused_);
    }
    Declined last_post() const noexcept { return {&ring_.back(), first_segment(request_)}; }
    [[gnu::cold]] DAT_RETURN handle_post_error(int problem) noexcept;

    // Receives that are posted after stop() are only kept for flush().
    void stop() noexcept;
    void flush() noexcept { ring_.flush(work_); }

    // ---- Under the EVD's lock

    // Completes a receive that this connection has used, from its own queue or from an SRQ.
    void deliver(Cookie& cookie, const ibv_wc& completion, EventQueue& held) noexcept {
        if (completion.status != IBV_WC_SUCCESS ||
            (completion.wc_flags & (IBV_WC_WITH_IMM | with_invalidate)) != 0 ||
            !work_.try_complete(cookie, completion.byte_len, held)) [[unlikely]] {
            deliver_slow_path(cookie, completion, held);
        }
    }

    // ---- Under any lock

    // Returns whether stop() has been called and the device has completed all that it was given.
    bool all_reported() const noexcept { return ring_.all_reported(); }
    // Ignores all further completions, because the core takes the cookies back uncompleted.
    void abandon() noexcept { context_.handler = &null_handler_; }

private:
    // Soft-RoCE reports an invalidation with the kernel's flag, which libibverbs defines as
    // IBV_WC_IP_CSUM_OK. An RC completion never has that meaning, so both flags are accepted.
    static constexpr unsigned with_invalidate = IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK;

    struct NullHandler final : CompletionHandler {
        void complete(const ibv_wc&, EventQueue&) noexcept override {}
    };

    void complete(const ibv_wc& completion, EventQueue& held) noexcept override;
    void deliver_slow_path(Cookie& cookie, const ibv_wc& completion, EventQueue& held) noexcept;

    WorkQueue& work_;
    Health& health_;
    ProtectionDomain& domain_;
    PostedRing ring_;
    // This is null after stop().
    ibv_qp* qp_ = nullptr;
    // All receives share one context, because they complete in order.
    WrContext context_{};
    ibv_recv_wr request_{};
    ibv_recv_wr* refused_ = nullptr;
    NullHandler null_handler_;
};

}  // namespace dapple::verbs
