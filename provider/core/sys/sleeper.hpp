// How a waiting consumer sleeps: in ppoll, so that one call covers a wake-up from another thread,
// the transport's descriptors, the deadline and signals.
#pragma once

#include <dat2/udat.h>
#include <poll.h>

#include <list>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/descriptor.hpp"
#include "provider/core/sys/mutex.hpp"

namespace dapple {

Clock::time_point deadline_after(DAT_TIMEOUT microseconds) noexcept;

// Eventfds that are lent for one sleep, so that an IA needs as many as it has sleepers at once.
// They stay open until the IA closes, which makes a late wake-up harmless.
class WakePool : NonCopyable {
public:
    WakePool();

    // Opens an eventfd now unless one is idle, for a sleep at a time when descriptors have run out.
    void reserve() noexcept;

private:
    friend class Sleeper;

    Mutex lock_{LockRank::wake_pool};
    std::list<Descriptor> idle_;
};

class Sleeper : NonCopyable {
public:
    enum class Outcome : uint8_t { woken, expired, interrupted };

    explicit Sleeper(WakePool& pool) noexcept;
    ~Sleeper();

    // The descriptor to pass to wake(). It is -1 if no eventfd could be opened, and each sleep then
    // lasts at most 1 ms.
    int wake_fd() const noexcept { return borrowed_.empty() ? -1 : borrowed_.front().get(); }
    static void wake(int wake_fd) noexcept;

    // descriptors[0] is for the sleeper's own use. This is a cancellation point.
    Outcome sleep(std::span<pollfd> descriptors, Clock::time_point deadline) const;

private:
    WakePool& pool_;
    std::list<Descriptor> borrowed_;
};

Descriptor open_eventfd() noexcept;
void clear_eventfd(int descriptor) noexcept;

}  // namespace dapple
