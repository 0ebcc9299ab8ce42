#include "tests/verbs/interposer.hpp"

#include <dlfcn.h>

namespace lab = dapple::test::lab;

#define NEXT(function) \
    reinterpret_cast<decltype(&(function))>(dlvsym(RTLD_NEXT, #function, "IBVERBS_1.1"))

namespace dapple::test::lab {
namespace {

// The provider keeps the addresses of a context's operations. Each context therefore gets functions
// that look the operation up at every call.
struct Operations {
    const ibv_context* context;
    ibv_context_ops current;
    Operations* older;
};
std::atomic<Operations*> newest{nullptr};

ibv_context_ops& operations_of(const ibv_context* context) {
    Operations* each = newest;
    while (each->context != context) each = each->older;
    return each->current;
}

template <auto operation>
void redirect(ibv_context_ops& ops) {
    ops.*operation = [](auto* queue, auto... arguments) {
        return (operations_of(queue->context).*operation)(queue, arguments...);
    };
}

void redirect_operations(ibv_context& context) {
    auto* const added = new Operations{&context, context.ops, newest};
    while (!newest.compare_exchange_weak(added->older, added)) {
    }
    redirect<&ibv_context_ops::post_send>(context.ops);
    redirect<&ibv_context_ops::post_recv>(context.ops);
    redirect<&ibv_context_ops::poll_cq>(context.ops);
    redirect<&ibv_context_ops::req_notify_cq>(context.ops);
}

}  // namespace

ibv_context_ops& driver() {
    real = operations_of(last_opened);
    return operations_of(last_opened);
}

const Library real_library{NEXT(ibv_open_device), NEXT(ibv_query_device),
                           NEXT(ibv_create_qp),   NEXT(ibv_query_qp),
                           NEXT(ibv_resize_cq),   NEXT(ibv_get_async_event)};
Library library = real_library;

}  // namespace dapple::test::lab

extern "C" {

[[gnu::visibility("default")]] ibv_context* ibv_open_device(ibv_device* device) {
    ibv_context* const context = lab::library.open_device(device);
    if (context != nullptr) lab::redirect_operations(*context);
    return lab::last_opened = context;
}

[[gnu::visibility("default")]] int ibv_query_device(ibv_context* context,
                                                    ibv_device_attr* device_attr) {
    return lab::library.query_device(context, device_attr);
}

[[gnu::visibility("default")]] ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
    return lab::library.create_qp(pd, qp_init_attr);
}

[[gnu::visibility("default")]] int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask,
                                                ibv_qp_init_attr* init_attr) {
    return lab::library.query_qp(qp, attr, attr_mask, init_attr);
}

[[gnu::visibility("default")]] int ibv_resize_cq(ibv_cq* cq, int cqe) {
    return lab::library.resize_cq(cq, cqe);
}

[[gnu::visibility("default")]] int ibv_get_async_event(ibv_context* context,
                                                       ibv_async_event* event) {
    return lab::library.get_async_event(context, event);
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
