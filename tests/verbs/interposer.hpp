// Puts a test's own functions in front of libibverbs and a real device's driver.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>

namespace dapple::test::lab {

// The context of the IA that was opened last, which in a Link is the server's.
inline ibv_context* last_opened = nullptr;

// The operations that driver() found, for a replacement to call.
inline ibv_context_ops real;

// Returns the operations of `last_opened`, for a test to replace.
inline ibv_context_ops& driver() {
    real = last_opened->ops;
    return last_opened->ops;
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
