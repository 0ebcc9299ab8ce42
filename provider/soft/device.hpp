// What the connections of one IA share.
#pragma once

#include "provider/soft/memory/arena.hpp"
#include "provider/soft/memory/keys.hpp"
#include "provider/soft/progress/poller.hpp"
#include "provider/soft/progress/watchdog.hpp"

namespace dapple::soft {

// Ties the transport to the class of link for which its fast path was compiled (fast_path.hpp).
struct FastBinding {
    bool (*is_fast)(Link& link) noexcept;
    std::unique_ptr<Poller> (*make_poller)(EventQueue& queue);
};

struct SoftDevice {
    SoftDevice(TransportOwner& owner, const FastBinding& fast_binding)
        : reactor(owner.reactor), fast(fast_binding), threads(owner.thread_policy) {}

    Reactor& reactor;
    const FastBinding fast;
    KeyTable keys;
    Arena arena;
    ProgressThreads threads;
    Watchdog watchdog{threads};

    // These are under the control lock.
    uint64_t connections_made = 0;
    bool fallback_logged = false;
};

}  // namespace dapple::soft
