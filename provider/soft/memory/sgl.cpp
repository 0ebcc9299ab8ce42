#include "provider/soft/memory/sgl.hpp"

#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "provider/core/sys/thread.hpp"

namespace dapple::soft {
namespace {

enum class Direction : uint8_t { from_consumer, to_consumer };

// The kernel returns EFAULT where a load or a store would raise SIGBUS. Where a seccomp filter
// denies the call, the copy is made without that protection.
bool copy_by_kernel(Direction direction, std::byte* consumers, std::byte* ours,
                    size_t size) noexcept {
    const bool reads = direction == Direction::from_consumer;
    const iovec local{consumers, size};
    const iovec remote{ours, size};
    const long moved = syscall(reads ? SYS_process_vm_writev : SYS_process_vm_readv,
                               kernel_thread_id(), &local, 1UL, &remote, 1UL, 0UL);
    if (moved >= 0 || (errno != EPERM && errno != ENOSYS)) return moved == static_cast<long>(size);
    std::memcpy(reads ? ours : consumers, reads ? consumers : ours, size);
    return true;
}

// Whether the kernel copies 8 bytes with one store. POWER's makes two stores of 4.
#if defined(__x86_64__) || defined(__aarch64__)
constexpr bool word_copies_are_whole = true;
#else
constexpr bool word_copies_are_whole = false;
#endif

// Since Linux 6.4 the kernel makes every copy with one `rep movsb` on a processor that has fast
// short string moves. Otherwise it moves fewer than 8 bytes one at a time.
bool kernel_uses_string_moves() noexcept {
#if defined(__x86_64__)
    constexpr unsigned fast_short_rep_mov = 1U << 4;
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    utsname system{};
    if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) == 0 || uname(&system) != 0) return false;
    char* next = system.release;
    const long major = std::strtol(next, &next, 10);
    const long minor = std::strtol(next + 1, nullptr, 10);
    return (edx & fast_short_rep_mov) != 0 && std::pair(major, minor) >= std::pair(6L, 4L);
#else
    return false;
#endif
}

const bool short_copies_are_whole = kernel_uses_string_moves();

bool store_tail_carefully(std::byte* to, const std::byte* from, size_t size) noexcept {
    if (kernel_stores_whole(reinterpret_cast<uintptr_t>(to) + size, size)) {
        return copy_by_kernel(Direction::to_consumer, to, const_cast<std::byte*>(from), size);
    }
    if (!fault_in(to, size)) return false;
    store_tail(to, from, size);
    return true;
}

}  // namespace

bool kernel_stores_whole(uint64_t end, size_t size) noexcept {
    const bool within_line = (end - 1) % cache_line >= size - 1;
    return within_line &&
           (size == 1 || (size == tail_size && word_copies_are_whole) || short_copies_are_whole);
}

// A futex operation that atomically adds zero to a word changes nothing, and works on every kernel.
bool fault_in(std::byte* start, size_t size) noexcept {
    constexpr int futex_wake_op_private = 5 | 128;
    constexpr int add_zero = 1 << 28;
    uint32_t no_waiters = 0;
    for (const std::byte* const byte : {start, start + size - 1}) {
        const uintptr_t word = reinterpret_cast<uintptr_t>(byte) & ~uintptr_t{3};
        if (syscall(SYS_futex, &no_waiters, futex_wake_op_private, 0, 0UL, word, add_zero) < 0 &&
            errno == EFAULT) {
            return false;
        }
    }
    return true;
}

Spans slice(Spans spans, size_t offset, size_t length, std::span<iovec> out) noexcept {
    size_t count = 0;
    for_each_piece(spans, offset, length, [&](std::byte* start, size_t size) {
        out[count++] = {start, size};
    });
    return out.first(count);
}

bool gather(std::byte* to, const Sgl& from, size_t offset, size_t length) noexcept {
    bool copied = true;
    for_each_piece(from.spans, offset, length, [&](std::byte* piece, size_t size) {
        if (from.may_fault) {
            copied = copied && copy_by_kernel(Direction::from_consumer, piece, to, size);
        } else {
            copy_bytes(to, piece, size);
        }
        to += size;
    });
    return copied;
}

bool scatter(const Sgl& to, size_t offset, Bytes from, bool last) noexcept {
    const size_t tail = last ? std::min<size_t>(from.size(), tail_size) : 0;
    const size_t body = from.size() - tail;
    auto* next = const_cast<std::byte*>(from.data());
    bool copied = true;
    for_each_piece(to.spans, offset, body, [&](std::byte* piece, size_t size) {
        if (to.may_fault) {
            copied = copied && copy_by_kernel(Direction::to_consumer, piece, next, size);
        } else {
            copy_bytes(piece, next, size);
        }
        next += size;
    });
    for_each_piece(to.spans, offset + body, tail, [&](std::byte* piece, size_t size) {
        if (to.may_fault) {
            copied = copied && store_tail_carefully(piece, next, size);
        } else {
            store_tail(piece, next, size);
        }
        next += size;
    });
    return copied;
}

}  // namespace dapple::soft
