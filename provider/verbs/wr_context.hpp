// The wr_id of a work request leads to a WrContext, which names the CompletionHandler for its
// completion. Each kind of work queue is such a handler. Only ReceiveQueue has a shorter way.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>

#include "provider/core/spi/event_queue.hpp"

namespace dapple::verbs {

class CompletionHandler {
public:
    // Runs under the lock of `held`. In a failed completion only wr_id, status, qp_num and
    // vendor_err are valid.
    virtual void complete(const ibv_wc& completion, EventQueue& held) noexcept = 0;

protected:
    ~CompletionHandler() = default;
};

// A WrContext lives in a cookie's scratch space, or in the object that posts work without a cookie.
struct WrContext {
    enum class State : uint8_t {
        // An unsignalled request's success is known only from a later completion.
        unsignalled = 0,
        signalled = IBV_SEND_SIGNALED,
        reported,
    };

    CompletionHandler* handler;
    // Only the send queue uses the remaining fields. `position` is the low half of a PostedRing
    // position.
    uint32_t position;
    State state;
    // This is the DAT status, once the state is `reported`.
    uint8_t status;

    // The id is the context's end, which is its cookie's address if it has one.
    uint64_t id() noexcept { return reinterpret_cast<uintptr_t>(this + 1); }
    static WrContext& of(const ibv_wc& completion) noexcept {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        return *(reinterpret_cast<WrContext*>(completion.wr_id) - 1);
    }
    // Returns the cookie whose scratch space this is. The scratch space lies just before its
    // cookie.
    Cookie& cookie() noexcept { return *reinterpret_cast<Cookie*>(this + 1); }
};

// A DAT_LMR_TRIPLET has the layout of an ibv_sge, so the consumer's segments go to the driver
// without a copy. The driver only reads them. An empty list points to one zeroed entry, because
// irdma reads the first entry of any list, and erdma follows a null pointer.
inline ibv_sge* as_gather_list(Segments segments) noexcept {
    static_assert(sizeof(ibv_sge) == sizeof(DAT_LMR_TRIPLET) &&
                  offsetof(ibv_sge, addr) == offsetof(DAT_LMR_TRIPLET, virtual_address) &&
                  offsetof(ibv_sge, length) == offsetof(DAT_LMR_TRIPLET, segment_length) &&
                  offsetof(ibv_sge, lkey) == offsetof(DAT_LMR_TRIPLET, lmr_context));
    static constexpr DAT_LMR_TRIPLET nothing{};
    const DAT_LMR_TRIPLET* const first = segments.empty() ? &nothing : segments.data();
    return reinterpret_cast<ibv_sge*>(const_cast<DAT_LMR_TRIPLET*>(first));
}

// A work request that is used again and again keeps a count of 1 between posts, so that the fast
// path need not store it. Whoever posts another count restores that.
template <typename Request>
void set_gather_list(Request& request, Segments segments) noexcept {
    request.sg_list = as_gather_list(segments);
    if (segments.size() != 1) request.num_sge = static_cast<int>(segments.size());
}

template <typename Request>
const DAT_LMR_TRIPLET* first_segment(const Request& request) noexcept {
    return reinterpret_cast<const DAT_LMR_TRIPLET*>(request.sg_list);
}

// siw refuses a work request without segments, but accepts one empty segment. If that may be why
// `request` was refused, this counts its zeroed entry and returns true, and the caller posts again.
template <typename Request>
bool pad_empty_list(Request& request, int problem) noexcept {
    if (request.num_sge != 0 || request.sg_list == nullptr) return false;
    if (problem != EINVAL && problem != -EINVAL) return false;
    request.num_sge = 1;
    return true;
}

}  // namespace dapple::verbs
