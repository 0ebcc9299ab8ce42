#include "provider/core/sys/descriptor.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdint>

#include "dat/common/status.hpp"
#include "provider/core/sys/spin_lock.hpp"

namespace dapple {
namespace {

// Linux's default ceiling on descriptor numbers. Only the pages in use become resident.
constexpr int max_descriptors = 1 << 20;
constexpr int word_bits = 64;

std::array<std::atomic<uint64_t>, max_descriptors / word_bits> owned;
std::atomic<int> words_in_use{0};

// The number of ForkGuards, plus `forking` while a fork keeps new ones waiting.
alignas(cache_line) std::atomic<uint32_t> guards{0};
constexpr uint32_t forking = 1U << 31;
constexpr RankCheck rank(LockRank::fork);

constexpr uint64_t bit_of(int number) { return uint64_t{1} << (number % word_bits); }

// close(2) is a cancellation point, and callers hold locks.
void close_now(int number) noexcept { syscall(SYS_close, number); }

}  // namespace

Descriptor::ForkGuard::ForkGuard() noexcept {
    rank.before_waiting();
    while ((guards++ & forking) != 0) {
        --guards;
        for (Backoff backoff; (guards & forking) != 0;) backoff.pause();
    }
    rank.acquired();
}

Descriptor::ForkGuard::~ForkGuard() {
    rank.released();
    --guards;
}

Descriptor Descriptor::ForkGuard::adopt(int number) noexcept {
    if (number < 0) return {};
    if (number >= max_descriptors) {
        close_now(number);
        errno = EMFILE;
        return {};
    }
    owned[number / word_bits] |= bit_of(number);
    const int words = number / word_bits + 1;
    for (int known = words_in_use; known < words;) words_in_use.compare_exchange_weak(known, words);
    return Descriptor(number);
}

void Descriptor::ForkGuard::disown(Descriptor& descriptor) noexcept {
    const int number = std::exchange(descriptor.number_, -1);
    if (number >= 0) owned[number / word_bits] &= ~bit_of(number);
}

void Descriptor::reset() noexcept {
    if (number_ < 0) return;
    const int saved_errno = errno;
    const ForkGuard no_fork;
    owned[number_ / word_bits] &= ~bit_of(number_);
    close_now(std::exchange(number_, -1));
    errno = saved_errno;
}

Descriptor open_udp_socket(int family) noexcept {
    return Descriptor::open(
        [&] { return socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

Descriptor checked(Descriptor descriptor, const char* action) {
    if (!descriptor) fail_errno(action);
    return descriptor;
}

bool descriptors::try_before_fork() noexcept {
    const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(1);
    guards |= forking;
    for (Backoff backoff; guards != forking; backoff.pause()) {
        if (Clock::now() < deadline) continue;
        guards &= ~forking;
        return false;
    }
    return true;
}

void descriptors::after_fork_in_parent() noexcept { guards &= ~forking; }

void descriptors::after_fork_in_child() noexcept {
    for (int word = 0; word < words_in_use; ++word) {
        for (uint64_t bits = owned[word].exchange(0); bits != 0; bits &= bits - 1) {
            close_now(word * word_bits + std::countr_zero(bits));
        }
    }
    guards = 0;
}

}  // namespace dapple
