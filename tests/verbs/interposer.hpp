// Puts a test's own functions in front of libibverbs and a real device's driver.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>

namespace dapple::test::lab {

// The context of the IA that was opened last, which in a Link is the server's.
inline ibv_context* last_opened = nullptr;

// The driver's own operations, for a replacement to call. driver() sets them.
inline ibv_context_ops real;

// Returns the operations of `last_opened`, for a test to replace. That works at any time for the
// posts, the poll and the arming of a CQ.
ibv_context_ops& driver();

// Until this is restored, the driver refuses every post.
template <int problem>
void refuse_posts(ibv_context_ops& ops) {
    ops.post_send = [](ibv_qp*, ibv_send_wr* request, ibv_send_wr** refused) {
        *refused = request;
        return problem;
    };
    ops.post_recv = [](ibv_qp*, ibv_recv_wr* request, ibv_recv_wr** refused) {
        *refused = request;
        return problem;
    };
}

// Functions of libibverbs. Each is first the real one, and a test may replace it.
struct Library {
    decltype(&ibv_open_device) open_device;
    decltype(&ibv_query_device) query_device;
    decltype(&ibv_create_qp) create_qp;
    decltype(&ibv_query_qp) query_qp;
    decltype(&ibv_resize_cq) resize_cq;
    decltype(&ibv_get_async_event) get_async_event;
};
extern const Library real_library;
extern Library library;

// From now on every device reports `value` in this field of its attributes.
template <auto field, auto value>
void report_attribute() {
    library.query_device = [](ibv_context* context, ibv_device_attr* attributes) {
        const int problem = real_library.query_device(context, attributes);
        attributes->*field = value;
        return problem;
    };
}

// If this is set, it runs before each ibv_get_cq_event.
inline std::atomic<void (*)()> before_get_cq_event{nullptr};

// Plays a device that is slow to flush: the queue pairs of `context` ignore the error state.
struct SlowFlush {
    std::atomic<ibv_context*> context{nullptr};
    // These count the context's queue pairs that were told to flush, and those destroyed.
    std::atomic<int> begun{0};
    std::atomic<int> destroyed{0};
};
inline SlowFlush slow_flush;

}  // namespace dapple::test::lab
