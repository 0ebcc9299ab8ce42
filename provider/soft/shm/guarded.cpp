#include "provider/soft/shm/guarded.hpp"

#include "provider/core/sys/thread.hpp"

// glibc defines these since 2.35, and then registers every thread with the kernel if it can.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] extern const ptrdiff_t __rseq_offset;
[[gnu::weak, gnu::visibility("default")]] extern const unsigned int __rseq_size;
}

namespace dapple::soft::shm {
namespace {

#if defined(__x86_64__)
bool threads_are_registered() noexcept { return &__rseq_size != nullptr && __rseq_size != 0; }
#else
bool threads_are_registered() noexcept { return false; }
#endif

// Without registration, a sequence's name is stored here, where nothing reads it.
[[gnu::tls_model("initial-exec")]] thread_local uint64_t unregistered_sequence;
constexpr ptrdiff_t rseq_cs_field = 8;

}  // namespace

const bool has_restartable_sequences = threads_are_registered();
const ptrdiff_t current_sequence_offset =
    threads_are_registered()
        ? __rseq_offset + rseq_cs_field
        : static_cast<ptrdiff_t>(reinterpret_cast<uintptr_t>(&unregistered_sequence) -
                                 current_thread());

#if defined(__x86_64__)

// An interrupted `rep movsb` keeps its progress in its registers, so a restart goes on from there.
bool Guard::move_string(std::byte* to, const std::byte* from, size_t size) const noexcept {
    asm volatile goto(DAPPLE_RESTARTABLE("rep movsb\n")
                      : "+&D"(to), "+&S"(from), "+&c"(size)
                      : DAPPLE_GUARD_OPERANDS
                      : "memory", "cc", "r11"
                      : withdrawn);
    return true;
withdrawn:
    return false;
}

[[gnu::always_inline]] inline bool Guard::move_avx2_step(std::byte* to,
                                                         const std::byte* from) const noexcept {
    asm goto(DAPPLE_RESTARTABLE(DAPPLE_AVX2_STEP)
             :
             : DAPPLE_GUARD_OPERANDS, [to] "r"(to), [from] "r"(from)
             : "memory", "cc", "r11", "xmm0", "xmm1", "xmm2", "xmm3"
             : withdrawn);
    return true;
withdrawn:
    return false;
}

bool Guard::copy_body(std::byte* to, const std::byte* from, size_t size,
                      size_t total) const noexcept {
    // `rep movsb` need not read what it overwrites. That wins if both buffers are aligned alike and
    // the transfer stays in the cache.
    constexpr size_t shortest_string = 2048;
    constexpr size_t beyond_cache = size_t{8} << 20;
    const Guard guard = *this;
    const bool alike = (to - from) % static_cast<ptrdiff_t>(cache_line) == 0;
    const bool has_avx2 = __builtin_cpu_supports("avx2") != 0;
    if (size < sizeof(uint64_t)) {
        return for_each_tail_word(to, from, size,
                                  [&](auto* place, auto word) { return guard.store(place, word); });
    }
    if (size < avx2_step) {
        return for_each_step<sizeof(uint64_t)>(to, size, [&](size_t offset) {
            uint64_t word = 0;
            std::memcpy(&word, from + offset, sizeof word);
            return guard.store(reinterpret_cast<uint64_t*>(to + offset), word);
        });
    }
    if (!has_avx2 || (alike && size >= shortest_string && total < beyond_cache)) {
        return move_string(to, from, size);
    }
    const bool copied = for_each_step<avx2_step>(
        to, size, [&](size_t offset) { return guard.move_avx2_step(to + offset, from + offset); });
    asm volatile("vzeroupper");
    return copied;
}

#else

bool Guard::copy_body(std::byte* to, const std::byte* from, size_t size,
                      size_t /*total*/) const noexcept {
    if (*published != tag) return false;
    copy_bytes(to, from, size);
    return true;
}

#endif

// The last cache line is stored in one go, or a target that watches it would take it away between.
bool Guard::copy_any(Guard guard, std::byte* to, const std::byte* from, size_t size, bool last,
                     size_t total) noexcept {
    if (!last) return guard.copy_body(to, from, size, total);
    const size_t body = size - std::min<size_t>(size, tail_size);
    const size_t front = body - std::min(body, reinterpret_cast<uintptr_t>(to + body) % cache_line);
    return guard.copy_body(to, from, front, total) &&
           guard.copy_body(to + front, from + front, body - front, total) &&
           for_each_tail_word(to + body, from + body, size - body,
                              [&](auto* place, auto word) { return guard.store(place, word); });
}

}  // namespace dapple::soft::shm
