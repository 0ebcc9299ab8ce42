// The receives of a connection. The locks are as for RequestQueue.
#pragma once

#include "provider/core/spi/fast_path.hpp"
#include "provider/openib_cma/health.hpp"
#include "provider/openib_cma/memory.hpp"
#include "provider/openib_cma/posted_ring.hpp"
#include "provider/openib_cma/ticket.hpp"

namespace dapple::verbs {

class ReceiveQueue final : Sink, NonCopyable {
public:
    ReceiveQueue(WorkQueue& work, Health& health, Domain& domain, uint32_t depth);
    void attach(ibv_qp* qp) noexcept { qp_ = qp; }

    // ---- Under the endpoint's lock

    DAT_RETURN post(Cookie& cookie, Segments segments) noexcept {
        const int problem = offer(cookie, segments);
        if (problem != 0) return resolve(problem);
        return DAT_SUCCESS;
    }
    // The steps of post(), as in RequestQueue.
    int offer(Cookie& cookie, Segments segments) noexcept {
        request_.sg_list = as_gather_list(segments);
        request_.num_sge = static_cast<int>(segments.size());
        ring_.push(cookie);
        if (qp_ == nullptr) [[unlikely]]
            return 0;
        return ibv_post_recv(qp_, &request_, &refused_);
    }
    Declined last_offer() const noexcept { return {&ring_.back(), first_segment(request_)}; }
    [[gnu::cold]] DAT_RETURN resolve(int problem) noexcept;

    // Later receives only wait for flush().
    void stop() noexcept;
    void flush() noexcept { ring_.flush(work_); }

    // ---- Under the EVD's lock

    // Completes a receive that this connection has used, its own or a shared queue's.
    void deliver(Cookie& cookie, const ibv_wc& completion, EventQueue& held) noexcept {
        if (completion.status != IBV_WC_SUCCESS ||
            (completion.wc_flags & (IBV_WC_WITH_IMM | with_invalidate)) != 0 ||
            !work_.try_complete(cookie, completion.byte_len, held)) [[unlikely]] {
            deliver_other(cookie, completion, held);
        }
    }

    // ---- Under any lock

    // After stop(): whether the device has answered for all that it was given.
    bool settled() const noexcept { return ring_.settled(); }
    // The cookies go back to the core uncompleted, whatever the device says of them.
    void abandon() noexcept { ticket_.sink = &deaf_; }

private:
    // Soft-RoCE passes on the kernel's bit for an invalidation. To libibverbs that one means a
    // verified IP checksum, which a reliable connection never has.
    static constexpr unsigned with_invalidate = IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK;

    struct Deaf final : Sink {
        void complete(const ibv_wc&, EventQueue&) noexcept override {}
    };

    void complete(const ibv_wc& completion, EventQueue& held) noexcept override;
    void deliver_other(Cookie& cookie, const ibv_wc& completion, EventQueue& held) noexcept;

    WorkQueue& work_;
    Health& health_;
    Domain& domain_;
    PostedRing ring_;
    ibv_qp* qp_ = nullptr;  // null once stopped
    Ticket ticket_{};       // one for all, since receives complete in order
    ibv_recv_wr request_{};
    ibv_recv_wr* refused_ = nullptr;
    Deaf deaf_;
};

}  // namespace dapple::verbs
