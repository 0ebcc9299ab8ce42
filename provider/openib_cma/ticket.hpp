// How a work completion finds its way back: its wr_id points to a Ticket, which names a Sink. Each
// kind of work queue is a Sink, so polling knows nothing about queue pairs.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>

#include "provider/core/spi/event_queue.hpp"

namespace dapple::verbs {

class Sink {
public:
    // Under the lock of `held`. Unless it succeeded, only wr_id, status, qp_num and vendor_err of
    // `completion` mean anything.
    virtual void complete(const ibv_wc& completion, EventQueue& held) noexcept = 0;

protected:
    ~Sink() = default;
};

// A cookie's scratch space, or a part of whatever posts work that has no cookie.
struct Ticket {
    enum class State : uint8_t {
        unsignalled = 0,  // its success is known only from a later completion
        signalled = IBV_SEND_SIGNALED,
        reported,
    };

    Sink* sink;
    // For requests only.
    uint32_t position;
    State state;
    uint8_t status;  // once reported

    uint64_t id() noexcept { return reinterpret_cast<uintptr_t>(this); }
    static Ticket& of(const ibv_wc& completion) noexcept {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        return *reinterpret_cast<Ticket*>(completion.wr_id);
    }
    // For one that is a cookie's scratch space.
    Cookie& cookie() noexcept { return *reinterpret_cast<Cookie*>(this + 1); }
};

// The consumer's segments go to the driver as they are. It only reads them.
inline ibv_sge* as_gather_list(Segments segments) noexcept {
    static_assert(sizeof(ibv_sge) == sizeof(DAT_LMR_TRIPLET) &&
                  offsetof(ibv_sge, addr) == offsetof(DAT_LMR_TRIPLET, virtual_address) &&
                  offsetof(ibv_sge, length) == offsetof(DAT_LMR_TRIPLET, segment_length) &&
                  offsetof(ibv_sge, lkey) == offsetof(DAT_LMR_TRIPLET, lmr_context));
    return reinterpret_cast<ibv_sge*>(const_cast<DAT_LMR_TRIPLET*>(segments.data()));
}

template <typename Request>
const DAT_LMR_TRIPLET* first_segment(const Request& request) noexcept {
    return reinterpret_cast<const DAT_LMR_TRIPLET*>(request.sg_list);
}

// siw refuses a request without segments, but takes one whose only segment is empty. True if
// `request` was refused for that and is now worth posting again.
template <typename Request>
bool pad_empty_list(Request& request, int problem) noexcept {
    static constexpr DAT_LMR_TRIPLET nothing{};
    if (request.num_sge != 0 || (problem != EINVAL && problem != -EINVAL)) return false;
    request.sg_list = as_gather_list({&nothing, 1});
    request.num_sge = 1;
    return true;
}

}  // namespace dapple::verbs
