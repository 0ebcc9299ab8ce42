#include "provider/core/open_adapters.hpp"

#include <pthread.h>

#include <algorithm>
#include <thread>

#include "dat/common/uncancellable.hpp"
#include "provider/core/evd.hpp"
#include "provider/core/sys/mutex.hpp"
#include "provider/core/sys/never_destroyed.hpp"

namespace dapple {
namespace {

Mutex adapters_lock{LockRank::open_adapters};
NeverDestroyed<std::list<Ia*>> adapters;
// A forked child cannot free what its parent's threads may have been changing.
NeverDestroyed<std::list<Ia*>> inherited_adapters;

// Opening or closing a device can take long. The fork holds nothing while it waits for that, so
// that it does not hold up the other threads in turn.
void before_fork() noexcept {
    const Uncancellable uncancellable;
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
        adapters_lock.lock();
        if (descriptors::try_before_fork()) return;
        adapters_lock.unlock();
    }
}

void after_fork_in_parent() noexcept {
    descriptors::after_fork_in_parent();
    adapters_lock.unlock();
}

void after_fork_in_child() noexcept {
    descriptors::after_fork_in_child();
    for (Ia* ia : *adapters) ia->disown();
    inherited_adapters->splice(inherited_adapters->end(), *adapters);
    adapters_lock.unlock();
}

[[gnu::destructor]] void on_unload() { OpenAdapters::process_exiting(); }

}  // namespace

void OpenAdapters::watch_for_forks() {
    static const int outcome =
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    if (outcome != 0) throw std::bad_alloc();
}

Evd& OpenAdapters::find_async_evd(const Ia& ia, DAT_EVD_HANDLE handle) {
    constexpr DAT_RETURN unusable = invalid_handle<Evd>(DAT_INVALID_HANDLE_EVD_ASYNC);
    if (handle == DAT_EVD_ASYNC_EXISTS) {
        for (Ia* other : *adapters) {
            if (other->name() == ia.name() && other->async_evd() != nullptr) {
                return *other->async_evd();
            }
        }
        fail(unusable, "DAT_EVD_ASYNC_EXISTS, but this process has no open IA of that name");
    }
    require(is_pointer(handle), unusable);
    const DAT_PROVIDER* const table = static_cast<Handle*>(handle)->table;
    const bool ours = table == ia.table || std::ranges::any_of(*adapters, [&](const Ia* other) {
                          return other->table == table;
                      });
    require(ours, unusable);
    Evd& evd = object_of<Evd>(table, handle, DAT_INVALID_HANDLE_EVD_ASYNC);
    require(evd.takes(DAT_EVD_ASYNC_FLAG), unusable);
    return evd;
}

void OpenAdapters::add(Ia& ia, DAT_EVD_HANDLE async_evd) {
    const std::lock_guard guard(adapters_lock);
    Evd& evd = find_async_evd(ia, async_evd);
    adapters->push_back(&ia);
    ia.set_async_evd(&evd);
}

void OpenAdapters::remove(Ia& ia) noexcept {
    const std::lock_guard guard(adapters_lock);
    adapters->remove(&ia);
    ia.set_async_evd(nullptr);
    for (Ia* other : *adapters) {
        const Evd* const evd = other->async_evd();
        if (evd != nullptr && &evd->ia() == &ia) other->set_async_evd(nullptr);
    }
}

bool OpenAdapters::report_to(const Evd& evd, const Ia* except) noexcept {
    const std::lock_guard guard(adapters_lock);
    return std::ranges::any_of(*adapters,
                               [&](Ia* ia) { return ia != except && ia->async_evd() == &evd; });
}

// Exit must not hang, whatever this or another thread was doing, so every lock is only tried.
void OpenAdapters::process_exiting() noexcept {
    const Uncancellable uncancellable;
    log::flush_repeats();
    const std::unique_lock guard(adapters_lock, std::try_to_lock);
    if (!guard) return;
    for (Ia* ia : *adapters) {
        if (!lock_soon(ia->reactor)) continue;
        ia->transport().process_exiting();
        ia->extension().closing(*ia);
        ia->reactor.unlock();
    }
}

}  // namespace dapple
