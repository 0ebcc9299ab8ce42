// Owning handles for the objects of libibverbs, and helpers for a queue pair's state.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <memory>

#include "provider/core/sys/basics.hpp"

namespace dapple::verbs {

// The result is ignored. Destruction fails only if the device is gone, and then the kernel has
// already freed the object.
template <auto destroy>
struct Deleter {
    template <typename Object>
    void operator()(Object* object) const noexcept {
        destroy(object);
    }
};

inline void deallocate_window(ibv_mw* window) noexcept { ibv_dealloc_mw(window); }

// libibverbs refuses to destroy a channel if one of its CQs could not be destroyed, so the
// descriptor is then closed here.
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

// The arguments of one ibv_modify_qp call. The connection manager supplies them.
struct QpAttributes {
    ibv_qp_attr values{};
    int mask = 0;
};

// Returns IBV_QPS_UNKNOWN if the query fails.
inline ibv_qp_state state_of(ibv_qp& qp) noexcept {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr initial{};
    if (ibv_query_qp(&qp, &attributes, IBV_QP_STATE, &initial) != 0) return IBV_QPS_UNKNOWN;
    return attributes.qp_state;
}

// Moves `qp` to `state`, and sets the attributes in the mask `zeroed` to zero. Returns an errno.
inline int change_state(ibv_qp& qp, ibv_qp_state state, int zeroed = 0) noexcept {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    return ibv_modify_qp(&qp, &attributes, IBV_QP_STATE | zeroed);
}

// Moves a UD queue pair through INIT and RTR to RTS. `init` gives its port, partition and Q_Key.
// Returns an errno.
inline int start_datagram_qp(ibv_qp& qp, QpAttributes init) noexcept {
    int problem = ibv_modify_qp(&qp, &init.values, init.mask | IBV_QP_QKEY);
    if (problem == 0) problem = change_state(qp, IBV_QPS_RTR);
    if (problem == 0) problem = change_state(qp, IBV_QPS_RTS, IBV_QP_SQ_PSN);
    return problem;
}

}  // namespace dapple::verbs
