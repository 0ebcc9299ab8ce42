#include "tests/verbs/interposer.hpp"

#include <dlfcn.h>

namespace lab = dapple::test::lab;

#define NEXT(function) \
    reinterpret_cast<decltype(&(function))>(dlvsym(RTLD_NEXT, #function, "IBVERBS_1.1"))

extern "C" {

[[gnu::visibility("default")]] ibv_context* ibv_open_device(ibv_device* device) {
    return lab::last_opened = NEXT(ibv_open_device)(device);
}

[[gnu::visibility("default")]] int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq,
                                                    void** cq_context) {
    static const auto next = NEXT(ibv_get_cq_event);
    if (const auto hook = lab::before_get_cq_event.load()) hook();
    return next(channel, cq, cq_context);
}

[[gnu::visibility("default")]] int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
    if (qp->context != lab::slow_flush.context || attr->qp_state != IBV_QPS_ERR) {
        return NEXT(ibv_modify_qp)(qp, attr, attr_mask);
    }
    ++lab::slow_flush.begun;
    return 0;
}

[[gnu::visibility("default")]] int ibv_destroy_qp(ibv_qp* qp) {
    if (qp->context == lab::slow_flush.context) ++lab::slow_flush.destroyed;
    return NEXT(ibv_destroy_qp)(qp);
}
}
