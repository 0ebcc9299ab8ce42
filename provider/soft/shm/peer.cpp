#include "provider/soft/shm/peer.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <string_view>

#include "dat/common/log.hpp"
#include "dat/common/status.hpp"
#include "provider/core/sys/memcheck.hpp"
#include "provider/core/sys/thread.hpp"
#include "provider/soft/memory/memory_file.hpp"

namespace dapple::soft::shm {
namespace {

using ProcText = std::array<char, 320>;

// These are raw calls because the caller holds a lock, and the C library's are cancellation points.
std::string_view read_task_file(int tasks, const char* thread, const char* name,
                                ProcText& text) noexcept {
    std::snprintf(text.data(), text.size(), "%s/%s", thread, name);
    const Descriptor file = Descriptor::open([&] {
        return static_cast<int>(syscall(SYS_openat, tasks, text.data(), O_RDONLY | O_CLOEXEC));
    });
    const long size = file ? syscall(SYS_read, file.get(), text.data(), text.size()) : 0;
    return {text.data(), static_cast<size_t>(std::max(size, 0L))};
}

bool thread_is_suspended(int tasks, const char* thread) noexcept {
    ProcText text{};
    // The file reads "pid (name) state ...", where the name may hold anything.
    const std::string_view stat = read_task_file(tasks, thread, "stat", text);
    const size_t name_end = stat.rfind(") ");
    if (name_end == std::string_view::npos || name_end + 2 >= stat.size()) return false;
    const char state = stat[name_end + 2];
    if (state != 'S' && state != 'D') return std::string_view("TtZX").find(state) != stat.npos;
    // A frozen thread shows as asleep, and only the place where it sleeps tells it apart. Both
    // freezers hold a thread only on its way back to user space, or in a system call that sleeps.
    const std::string_view place = read_task_file(tasks, thread, "wchan", text);
    return place.starts_with("do_freezer_trap") || place.starts_with("get_signal") ||
           place.starts_with("__refrigerator");
}

}  // namespace

LivenessLock::LivenessLock()
    : file_(create_memory_file("dapple-liveness", sizeof(pthread_mutex_t))) {
    if (file_)
        page_ = Mapping::shared(file_.get(), sizeof(pthread_mutex_t), Mapping::Access::read_write);
    // A passing shortage must not leave the IA without shared memory for good.
    if (!page_ && (errno == ENOMEM || errno == EMFILE || errno == ENFILE)) {
        fail_errno("create shared memory");
    }
    identity_.token = random_value<uint64_t>();
    identity_.token_address = reinterpret_cast<uintptr_t>(&identity_.token);
    identity_.process = getpid();
}

pthread_mutex_t* LivenessLock::mutex() const noexcept {
    return reinterpret_cast<pthread_mutex_t*>(page_.data());
}

void LivenessLock::acquire() noexcept {
    identity_.thread = kernel_thread_id();
    if (!page_) return;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    // The mutex is only tried, since it guards nothing and has no place in the lock order.
    held_ = pthread_mutex_init(mutex(), &attributes) == 0 && pthread_mutex_trylock(mutex()) == 0;
    pthread_mutexattr_destroy(&attributes);
}

void LivenessLock::release() noexcept {
    if (held_) pthread_mutex_unlock(mutex());
}

void Peer::attach_liveness_lock(int file) noexcept {
    // Without the lock a peer gets no direct access, whose stores memcheck could not see.
    if (memcheck::is_running()) return;
    if (has_liveness_lock() || file < 0 || !is_sound_memory_file(file, sizeof(pthread_mutex_t))) {
        return;
    }
    Mapping page = Mapping::shared(file, sizeof(pthread_mutex_t), Mapping::Access::read_only);
    const auto* const futex = reinterpret_cast<const uint32_t*>(page.data());
    const uint32_t* none = &no_futex;
    // With a C library that keeps the futex elsewhere in the mutex, the peer would always seem
    // dead.
    if (page && is_owner(futex) && futex_.compare_exchange_strong(none, futex)) {
        page_ = std::move(page);
    }
}

bool Peer::is_suspended() const noexcept {
    std::array<char, 32> path{};
    std::snprintf(path.data(), path.size(), "/proc/%d/task", process_);
    DIR* const tasks = opendir(path.data());
    if (tasks == nullptr) return false;
    bool suspended = true;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream
    for (const dirent* entry = nullptr; suspended && (entry = readdir(tasks)) != nullptr;) {
        suspended = entry->d_name[0] == '.' || thread_is_suspended(dirfd(tasks), entry->d_name);
    }
    closedir(tasks);
    return suspended;
}

bool Peer::is_gone() const noexcept {
    return process_ > 0 && kill(process_, 0) != 0 && errno == ESRCH;
}

// Yama, seccomp and PID namespaces can each be in the way, so the real peer is tried.
bool Peer::probe() const noexcept {
    if (identity_.process != process_ || !is_surely_alive()) return false;
    uint64_t token = 0;
    const iovec local{&token, sizeof token};
    const iovec remote{reinterpret_cast<void*>(identity_.token_address), sizeof token};
    return process_vm_readv(copy_target(), &local, 1, &remote, 1, 0) == sizeof token &&
           token == identity_.token;
}

bool Peer::allows_copies() noexcept {
    if (copies_.load(std::memory_order_relaxed) == Permission::unknown && has_liveness_lock()) {
        const bool allowed = probe();
        log::trace(log::Topic::connection, "direct copies to process %d are %s", process_,
                   allowed ? "allowed" : "refused; its progress thread will place the data");
        copies_ = allowed ? Permission::allowed : Permission::refused;
    }
    return copies_.load(std::memory_order_relaxed) == Permission::allowed;
}

}  // namespace dapple::soft::shm
