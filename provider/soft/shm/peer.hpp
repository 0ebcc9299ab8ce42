// Who is at the other end, and whether it still is.
//
// A process ID is no identity: after an exec or its reuse, a direct copy would corrupt another
// program. So each IA's thread holds a robust mutex in a page that its peers map, which the kernel
// marks when that thread exits or its process execs.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/descriptor.hpp"
#include "provider/core/sys/mapping.hpp"

namespace dapple::soft::shm {

// Whether the pieces of one process_vm_writev or _readv are stored in their order.
#if defined(__x86_64__)
constexpr bool pieces_land_in_order = true;
#else
constexpr bool pieces_land_in_order = false;
#endif

// How an IA introduces itself.
struct Identity {
    uint64_t token;          // random
    uint64_t token_address;  // where it keeps that, for a peer to probe
    int32_t process;         // in its own PID namespace, as is the next
    int32_t thread;
};

// This IA's own sign of life.
class Pulse : NonCopyable {
public:
    Pulse();

    // In the IA's thread.
    void begin() noexcept;
    void end() noexcept;

    const Identity& identity() const noexcept { return identity_; }
    // -1 if it could not be made; peers then leave our memory alone.
    int file() const noexcept { return beating_ ? file_.get() : -1; }

private:
    pthread_mutex_t* mutex() const noexcept;

    Identity identity_{};
    Descriptor file_;
    Mapping page_;
    bool beating_ = false;
};

// Another IA on this host. Shared by all the links to it.
class Peer : NonCopyable {
public:
    // `process` is its ID as the kernel reports it to us.
    Peer(const Identity& identity, pid_t process, int pulse_file) noexcept;

    bool is_surely_alive() const noexcept { return pulse_ && beats(); }
    bool is_surely_dead() const noexcept { return pulse_ && !beats(); }
    // Whether none of its threads is running or in a system call. Slow.
    bool is_stopped() const noexcept;
    bool is_gone() const noexcept;

    // Whether process_vm_writev and _readv reach it. The first call finds out.
    bool allows_copies() noexcept;
    void forbid_copies() noexcept { copies_ = Permission::refused; }
    // The IA's thread, which an exec ends, rather than the process, which it keeps.
    pid_t copy_target() const noexcept { return identity_.thread; }

private:
    enum class Permission : uint8_t { unknown, allowed, refused };

    // The futex holds its owner's thread ID until the owner unlocks it or the kernel marks it dead.
    bool beats() const noexcept {
        const uint32_t futex =
            __atomic_load_n(reinterpret_cast<const uint32_t*>(pulse_.data()), __ATOMIC_ACQUIRE);
        return (futex & ~FUTEX_WAITERS) == static_cast<uint32_t>(identity_.thread);
    }
    bool probe() const noexcept;

    Identity identity_;
    pid_t process_;
    Mapping pulse_;
    std::atomic<Permission> copies_{Permission::unknown};
};

}  // namespace dapple::soft::shm
