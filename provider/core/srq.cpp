#include "provider/core/srq.hpp"

#include <dat2/dapple.h>

#include "provider/core/calls/entry.hpp"

namespace dapple {
namespace {

uint32_t checked_depth(const Capabilities& can, DAT_COUNT depth, int position) {
    require(depth > 0, bad_argument(position));
    if (static_cast<uint32_t>(depth) > can.shared_queue_depth) {
        fail(bad_argument(position), "an SRQ of %d receives asked; the limit is %u", depth,
             can.shared_queue_depth);
    }
    return static_cast<uint32_t>(depth);
}

}  // namespace

Srq::Srq(Ia& owner, Pz& pz, const DAT_SRQ_ATTR& attributes) : Object(owner, handle_type), pz_(&pz) {
    const Capabilities& can = owner.capabilities();
    const uint32_t depth = checked_depth(can, attributes.max_recv_dtos, 3);
    if (static_cast<uint32_t>(attributes.max_recv_iov) > can.segments) {
        fail(bad_argument(3), "max_recv_iov is %d; the limit is %u", attributes.max_recv_iov,
             can.segments);
    }
    // The standard says that a new queue ignores its low watermark, since it starts out empty.
    const auto segments = static_cast<uint32_t>(std::max(attributes.max_recv_iov, 1));
    pool_.emplace_back(CookiePool::Shape{depth, segments, can.receive_scratch, true});
    queue_ = owner.transport().create_shared_queue({*this, pz.zone(), depth, segments});
}

Srq::~Srq() {
    queue_.reset();
    pool().forget(static_cast<uint32_t>(posted_ - completed_));
    ia().retire(pool_);
}

DAT_RETURN Srq::post(SegmentList segments, DAT_DTO_COOKIE context) noexcept {
    uint32_t length = 0;
    if (const DAT_RETURN bad = segments.measure(pool().segments(), UINT32_MAX, length)) return bad;
    std::unique_lock guard(lock);
    Cookie* const cookie = pool().take();
    if (cookie == nullptr) return queue_full;
    cookie->prepare(Opcode::receive, 0, true, length, context);
    posted_ += 1;
    if (const DAT_RETURN refused =
            queue_->post_and_unlock(*cookie, without_empty(segments.checked(), *cookie))) {
        posted_ -= 1;
        pool().put_back(*cookie);
        return refused;
    }
    guard.release();
    return DAT_SUCCESS;
}

void Srq::resize(DAT_COUNT depth) {
    const uint32_t wanted = checked_depth(ia().capabilities(), depth, 2);
    const uint32_t before = pool().depth();
    {
        const std::lock_guard guard(lock);
        require(depth >= low_watermark_ && wanted >= pool().in_use(), error(DAT_INVALID_STATE));
        pool().set_depth(std::min(wanted, before));
    }
    const auto settle = [this](uint32_t final_depth) {
        const std::lock_guard guard(lock);
        pool().set_depth(final_depth);
    };
    try {
        pool().reserve(wanted, lock);
        queue_->resize(wanted);
    } catch (...) {
        settle(before);
        throw;
    }
    settle(wanted);
}

void Srq::set_low_watermark(DAT_COUNT mark) {
    require(mark >= 0 && static_cast<uint32_t>(mark) <= pool().depth(), bad_argument(2));
    require(ia().capabilities().low_watermark, error(DAT_MODEL_NOT_SUPPORTED));
    queue_->arm_low_watermark(static_cast<uint32_t>(mark));
    low_watermark_ = mark;
}

void Srq::low_watermark_reached() noexcept {
    ia().report(DAPPLE_ASYNC_WATERMARK, handle(), DAT_SRQ_LOW_WATERMARK_EVENT);
}

DAT_SRQ_PARAM Srq::parameters() noexcept {
    std::unique_lock guard(lock);
    const uint32_t outstanding = pool().in_use();
    guard.unlock();
    return {
        .ia_handle = ia().consumer_handle(),
        .srq_state = DAT_SRQ_STATE_OPERATIONAL,
        .pz_handle = pz_.handle(),
        .max_recv_dtos = static_cast<DAT_COUNT>(pool().depth()),
        .max_recv_iov = static_cast<DAT_COUNT>(pool().segments()),
        .low_watermark = low_watermark_,
        .available_dto_count = queue_->available(),
        .outstanding_dto_count = static_cast<DAT_COUNT>(outstanding),
    };
}

namespace {

DAT_RETURN srq_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz_handle, DAT_SRQ_ATTR* attributes,
                      DAT_SRQ_HANDLE* out) {
    return control_call<Ia>("dat_srq_create", handle, [&](Ia& ia) {
        Pz& pz = ia.object<Pz>(pz_handle);
        require(attributes != nullptr, bad_argument(3));
        require(out != nullptr, bad_argument(4));
        require(ia.capabilities().shared_queues != 0, error(DAT_MODEL_NOT_SUPPORTED));
        *out = ia.create<Srq>(pz, *attributes).handle();
    });
}

DAT_RETURN srq_free(DAT_SRQ_HANDLE handle) {
    return control_call<Srq>("dat_srq_free", handle, [](Srq& srq) {
        require(!srq.in_use(), error(DAT_INVALID_STATE, DAT_INVALID_STATE_SRQ_IN_USE));
        srq.ia().destroy(srq);
    });
}

DAT_RETURN srq_post_recv(DAT_SRQ_HANDLE handle, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                         DAT_DTO_COOKIE context) {
    Srq* const srq = called_as<Srq>(handle);
    return srq != nullptr ? srq->post({count, segments}, context) : invalid_handle<Srq>();
}

DAT_RETURN srq_query(DAT_SRQ_HANDLE handle, DAT_SRQ_PARAM_MASK /*mask*/, DAT_SRQ_PARAM* out) {
    return query_call<Srq>("dat_srq_query", handle, out);
}

DAT_RETURN srq_resize(DAT_SRQ_HANDLE handle, DAT_COUNT depth) {
    return control_call<Srq>("dat_srq_resize", handle, [&](Srq& srq) { srq.resize(depth); });
}

DAT_RETURN srq_set_lw(DAT_SRQ_HANDLE handle, DAT_COUNT mark) {
    return control_call<Srq>("dat_srq_set_lw", handle,
                             [&](Srq& srq) { srq.set_low_watermark(mark); });
}

}  // namespace

void install_srq_calls(DAT_PROVIDER& table) noexcept {
    table.srq_create_func = srq_create;
    table.srq_free_func = srq_free;
    table.srq_post_recv_func = srq_post_recv;
    table.srq_query_func = srq_query;
    table.srq_resize_func = srq_resize;
    table.srq_set_lw_func = srq_set_lw;
}

}  // namespace dapple
