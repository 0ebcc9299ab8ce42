// This library is preloaded to change how Soft-RoCE behaves. Each variable is ignored if not set.
//
// FABRIC_HAS_LIDS   The port has LID 1, and a datagram sent to a LID comes back to this port. uDAPL
//                   2.1.10 needs that for ucm and for datagram endpoints.
// FABRIC_LOSES      This percentage of ucm's connection messages is lost.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <random>
#include <set>
#include <utility>

#define NEXT(function) \
    reinterpret_cast<decltype(&(function))>(dlvsym(RTLD_NEXT, #function, "IBVERBS_1.1"))

namespace {

const bool has_lids = std::getenv("FABRIC_HAS_LIDS") != nullptr;
const char* const loss = std::getenv("FABRIC_LOSES");

decltype(verbs_context::query_port) real_query_port;
decltype(ibv_context_ops::post_send) real_post_send;

std::mutex handles_lock;
std::set<ibv_ah*> unused_handles;

int query_port(ibv_context* context, uint8_t port, ibv_port_attr* attributes, size_t size) {
    const int problem = real_query_port(context, port, attributes, size);
    attributes->lid = 1;
    return problem;
}

bool is_connection_message(const ibv_qp& qp, const ibv_send_wr& request) {
    constexpr uint32_t header_size = 148;
    constexpr unsigned char version_9[] = {0, 9, 0};
    return qp.qp_type == IBV_QPT_UD && request.num_sge == 1 &&
           request.sg_list->length >= header_size &&
           std::memcmp(reinterpret_cast<void*>(request.sg_list->addr), version_9, 3) == 0;
}

// A datagram with the wrong Q_Key completes as usual, and its receiver drops it.
int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    if (!is_connection_message(*qp, *request) ||
        std::random_device()() % 100 >= std::strtoul(loss, nullptr, 10)) {
        return real_post_send(qp, request, refused);
    }
    ibv_send_wr spoilt = *request;
    spoilt.wr.ud.remote_qkey ^= 1;
    return real_post_send(qp, &spoilt, refused);
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] ibv_context* ibv_open_device(ibv_device* device) {
    ibv_context* const context = NEXT(ibv_open_device)(device);
    if (context == nullptr || device->transport_type != IBV_TRANSPORT_IB) return context;
    if (has_lids) real_query_port = std::exchange(verbs_get_ctx(context)->query_port, query_port);
    if (loss != nullptr) real_post_send = std::exchange(context->ops.post_send, post_send);
    return context;
}

[[gnu::visibility("default")]] ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attributes) {
    if (!has_lids) return NEXT(ibv_create_ah)(pd, attributes);
    ibv_ah_attr path = *attributes;
    if (path.is_global == 0) {
        path.is_global = 1;
        path.grh = {};
        path.grh.hop_limit = 1;
        ibv_query_gid(pd->context, path.port_num, 0, &path.grh.dgid);
    }
    return NEXT(ibv_create_ah)(pd, &path);
}

// uDAPL's scm destroys a handle twice, and by then its memory may be another's. So each is kept
// until its protection domain goes.
[[gnu::visibility("default")]] int ibv_destroy_ah(ibv_ah* handle) {
    if (!has_lids) return NEXT(ibv_destroy_ah)(handle);
    const std::lock_guard guard(handles_lock);
    unused_handles.insert(handle);
    return 0;
}

[[gnu::visibility("default")]] int ibv_dealloc_pd(ibv_pd* pd) {
    const std::lock_guard guard(handles_lock);
    std::erase_if(unused_handles, [pd](ibv_ah* handle) {
        return handle->pd == pd && NEXT(ibv_destroy_ah)(handle) == 0;
    });
    return NEXT(ibv_dealloc_pd)(pd);
}
}
