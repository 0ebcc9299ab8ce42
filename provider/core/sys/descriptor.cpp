#include "provider/core/sys/descriptor.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>

#include "dat/common/status.hpp"

namespace dapple {
namespace {

// Linux's default ceiling on descriptor numbers. Only the pages in use become resident.
constexpr int max_descriptors = 1 << 20;
constexpr int word_bits = 64;

std::mutex table_lock;
std::array<uint64_t, max_descriptors / word_bits> owned;
int words_in_use = 0;

constexpr uint64_t bit_of(int number) { return uint64_t{1} << (number % word_bits); }

// close(2) is a cancellation point, and callers hold locks.
void close_now(int number) noexcept { syscall(SYS_close, number); }

}  // namespace

Descriptor::ForkGuard::ForkGuard() noexcept : lock_(table_lock) {}

Descriptor Descriptor::ForkGuard::adopt(int number) noexcept {
    if (number < 0) return {};
    if (number >= max_descriptors) {
        close_now(number);
        errno = EMFILE;
        return {};
    }
    owned[number / word_bits] |= bit_of(number);
    words_in_use = std::max(words_in_use, number / word_bits + 1);
    return Descriptor(number);
}

void Descriptor::ForkGuard::disown(Descriptor& descriptor) noexcept {
    const int number = std::exchange(descriptor.number_, -1);
    if (number >= 0) owned[number / word_bits] &= ~bit_of(number);
}

void Descriptor::reset() noexcept {
    if (number_ < 0) return;
    const int saved_errno = errno;
    const std::lock_guard guard(table_lock);
    owned[number_ / word_bits] &= ~bit_of(number_);
    close_now(std::exchange(number_, -1));
    errno = saved_errno;
}

Descriptor checked(Descriptor descriptor, const char* action) {
    if (!descriptor) fail_errno(action);
    return descriptor;
}

void descriptors::before_fork() noexcept { table_lock.lock(); }

void descriptors::after_fork_in_parent() noexcept { table_lock.unlock(); }

void descriptors::after_fork_in_child() noexcept {
    for (int word = 0; word < words_in_use; ++word) {
        for (uint64_t& bits = owned[word]; bits != 0; bits &= bits - 1) {
            close_now(word * word_bits + std::countr_zero(bits));
        }
    }
    table_lock.unlock();
}

}  // namespace dapple
