#include "provider/soft/shm/peer.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <string_view>

#include "dat/common/log.hpp"
#include "provider/soft/memory/memory_file.hpp"

namespace dapple::soft::shm {
namespace {

// "pid (name) state ...", where the name may hold anything.
bool thread_is_stopped(int tasks, const char* thread) noexcept {
    std::array<char, 320> text{};
    std::snprintf(text.data(), text.size(), "%s/stat", thread);
    const Descriptor file =
        Descriptor::open([&] { return openat(tasks, text.data(), O_RDONLY | O_CLOEXEC); });
    const ssize_t size = file ? read(file.get(), text.data(), text.size()) : -1;
    const std::string_view stat(text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0)));
    const size_t name_end = stat.rfind(") ");
    return name_end != std::string_view::npos && name_end + 2 < stat.size() &&
           std::string_view("TtZX").find(stat[name_end + 2]) != std::string_view::npos;
}

}  // namespace

Pulse::Pulse() : file_(create_memory_file("dapple-pulse", sizeof(pthread_mutex_t))) {
    identity_.token = random_value<uint64_t>();
    identity_.token_address = reinterpret_cast<uintptr_t>(&identity_.token);
    identity_.process = getpid();
    if (file_)
        page_ = Mapping::shared(file_.get(), sizeof(pthread_mutex_t), Mapping::Access::read_write);
}

pthread_mutex_t* Pulse::mutex() const noexcept {
    return reinterpret_cast<pthread_mutex_t*>(page_.data());
}

void Pulse::begin() noexcept {
    identity_.thread = gettid();
    if (!page_) return;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    // Tried rather than locked: it guards nothing, so it has no place in the lock order.
    beating_ = pthread_mutex_init(mutex(), &attributes) == 0 && pthread_mutex_trylock(mutex()) == 0;
    pthread_mutexattr_destroy(&attributes);
}

void Pulse::end() noexcept {
    if (beating_) pthread_mutex_unlock(mutex());
}

Peer::Peer(const Identity& identity, pid_t process, int pulse_file) noexcept
    : identity_(identity), process_(process) {
    if (pulse_file >= 0 && is_sound_memory_file(pulse_file, sizeof(pthread_mutex_t))) {
        pulse_ = Mapping::shared(pulse_file, sizeof(pthread_mutex_t), Mapping::Access::read_only);
    }
    // A C library that keeps its futex elsewhere in the mutex would never seem to beat.
    if (pulse_ && !beats()) pulse_ = Mapping();
}

bool Peer::is_stopped() const noexcept {
    std::array<char, 32> path{};
    std::snprintf(path.data(), path.size(), "/proc/%d/task", process_);
    DIR* const tasks = opendir(path.data());
    if (tasks == nullptr) return false;
    bool stopped = true;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream
    for (const dirent* entry = nullptr; stopped && (entry = readdir(tasks)) != nullptr;) {
        stopped = entry->d_name[0] == '.' || thread_is_stopped(dirfd(tasks), entry->d_name);
    }
    closedir(tasks);
    return stopped;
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
    if (copies_.load(std::memory_order_relaxed) == Permission::unknown) [[unlikely]] {
        const bool allowed = probe();
        log::trace(log::Topic::connection, "direct copies to process %d are %s", process_,
                   allowed ? "allowed" : "refused; its progress thread will place the data");
        copies_ = allowed ? Permission::allowed : Permission::refused;
    }
    return copies_.load(std::memory_order_relaxed) == Permission::allowed;
}

}  // namespace dapple::soft::shm
