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

// An IA sends this in its handshake.
struct Identity {
    uint64_t token;          // random
    uint64_t token_address;  // where it keeps that, for a peer to probe
    int32_t process;         // in its own PID namespace, as is the next
    int32_t thread;
};

// The robust mutex by which this IA's peers see that it lives.
class LivenessLock : NonCopyable {
public:
    LivenessLock();

    // The reactor's thread calls these two.
    void acquire() noexcept;
    void release() noexcept;

    const Identity& identity() const noexcept { return identity_; }
    // Returns -1 if the lock could not be made. There is then no direct access in either direction.
    int file() const noexcept { return held_ ? file_.get() : -1; }

private:
    pthread_mutex_t* mutex() const noexcept;

    Identity identity_{};
    Descriptor file_;
    Mapping page_;
    bool held_ = false;
};

// Another IA on this host. All the links to it share this object, and may use it from any thread.
class Peer : NonCopyable {
public:
    // `process` is its ID as the kernel reports it to us.
    Peer(const Identity& identity, pid_t process) noexcept
        : identity_(identity), process_(process) {}

    void attach_liveness_lock(int file) noexcept;
    bool has_liveness_lock() const noexcept { return futex_.load() != &no_futex; }
    // The futex holds its owner's thread ID until the owner unlocks it or the kernel marks it dead.
    bool is_surely_alive() const noexcept {
        return is_owner(futex_.load(std::memory_order_acquire));
    }
    bool is_surely_dead() const noexcept { return has_liveness_lock() && !is_surely_alive(); }
    // Whether all its threads are stopped or frozen, so that none is inside a system call. Slow.
    bool is_suspended() const noexcept;
    bool is_gone() const noexcept;
    pid_t process() const noexcept { return process_; }

    // Whether process_vm_writev and _readv reach it. The first call finds out.
    bool allows_copies() noexcept;
    void forbid_copies() noexcept { copies_ = Permission::refused; }
    // Copies name the IA's thread, which an exec ends, rather than the process, which it keeps.
    pid_t copy_target() const noexcept { return identity_.thread; }

private:
    enum class Permission : uint8_t { unknown, allowed, refused };
    static constexpr uint32_t no_futex = FUTEX_OWNER_DIED;

    bool is_owner(const uint32_t* futex) const noexcept {
        return (__atomic_load_n(futex, __ATOMIC_ACQUIRE) & ~FUTEX_WAITERS) ==
               static_cast<uint32_t>(identity_.thread);
    }
    bool probe() const noexcept;

    Identity identity_;
    pid_t process_;
    std::atomic<const uint32_t*> futex_{&no_futex};
    Mapping page_;  // written only by whoever sets futex_
    std::atomic<Permission> copies_{Permission::unknown};
};

}  // namespace dapple::soft::shm
