// What the provider knows about particular drivers, and cannot find out by asking or trying.
#pragma once

#include <cstdint>

namespace dapple::verbs {

struct Quirks {
    // A post makes a system call that is a cancellation point.
    bool posts_by_system_call = false;
    // A retry count of 7 means "for ever", so a request to a dead peer never fails.
    bool retries_for_ever = false;
    // Once a connection has ended, the device flushes nothing more. It has by then sent every
    // request that it did not flush.
    bool silent_after_close = false;
    // An orderly move to the error state may raise IBV_EVENT_QP_FATAL.
    bool fatal_event_at_flush = false;
    // A failed ibv_resize_cq leaves the CQ unusable.
    bool resize_harms_cq = false;
    // The library cannot map a queue at one particular offset of the device's file.
    bool bad_mmap_offset = false;
    // A region's I/O virtual address is ignored in some or all accesses.
    bool ignores_iova = false;
    // A poll may copy a short message to its receive, and takes the address for a pointer.
    bool scatters_at_poll = false;
    // If this variable is 1, the library aborts when two threads use one queue at once.
    const char* single_threaded_variable = nullptr;
};

// `vendor` is the vendor_id that ibv_query_device gives.
Quirks quirks_of(uint32_t vendor, bool is_roce) noexcept;

}  // namespace dapple::verbs
