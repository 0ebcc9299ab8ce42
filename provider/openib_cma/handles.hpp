// Owners for the objects of libibverbs and librdmacm, and a queue pair's state.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include <memory>

#include "provider/core/sys/basics.hpp"

namespace dapple::verbs {

// Destruction fails only once the device is gone, when the kernel has freed the object already.
template <auto destroy>
struct Deleter {
    template <typename Object>
    void operator()(Object* object) const noexcept {
        destroy(object);
    }
};

inline void deallocate_window(ibv_mw* window) noexcept { ibv_dealloc_mw(window); }

// The library counts a CQ that it could not destroy as a user of the channel, and keeps that open.
inline void close_completion_channel(ibv_comp_channel* channel) noexcept {
    const int descriptor = channel->fd;
    if (ibv_destroy_comp_channel(channel) != 0) close(descriptor);
}

using PdHandle = std::unique_ptr<ibv_pd, Deleter<ibv_dealloc_pd>>;
using MrHandle = std::unique_ptr<ibv_mr, Deleter<ibv_dereg_mr>>;
using MwHandle = std::unique_ptr<ibv_mw, Deleter<deallocate_window>>;
using CqHandle = std::unique_ptr<ibv_cq, Deleter<ibv_destroy_cq>>;
using QpHandle = std::unique_ptr<ibv_qp, Deleter<ibv_destroy_qp>>;
using SrqHandle = std::unique_ptr<ibv_srq, Deleter<ibv_destroy_srq>>;
using CmId = std::unique_ptr<rdma_cm_id, Deleter<rdma_destroy_id>>;

// IBV_QPS_UNKNOWN if the device does not say.
inline ibv_qp_state state_of(ibv_qp& qp) noexcept {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    if (ibv_query_qp(&qp, &attributes, IBV_QP_STATE, &initial) != 0) return IBV_QPS_UNKNOWN;
    return attributes.qp_state;
}

// Also sets the attributes in the mask `zeroed` to zero. Returns an errno.
inline int change_state(ibv_qp& qp, ibv_qp_state state, int zeroed = 0) noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    return ibv_modify_qp(&qp, &attributes, IBV_QP_STATE | zeroed);
}

}  // namespace dapple::verbs
