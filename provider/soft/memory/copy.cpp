#include "provider/soft/memory/copy.hpp"

#include "dat/common/sanitizers.hpp"

namespace dapple::soft {

void copy_bulk(std::byte* to, const std::byte* from, size_t size) noexcept {
#if defined(__x86_64__) && !DAPPLE_SANITIZED  // a sanitizer cannot see into assembly
    if (__builtin_cpu_supports("avx2")) {
        for_each_step<avx2_step>(to, size, [=](size_t offset) {
            asm volatile(DAPPLE_AVX2_STEP
                         :
                         : [to] "r"(to + offset), [from] "r"(from + offset)
                         : "memory", "xmm0", "xmm1", "xmm2", "xmm3");
            return true;
        });
        asm volatile("vzeroupper");
        return;
    }
#endif
    std::memcpy(to, from, size);
}

void store_unaligned_tail(std::byte* to, const std::byte* from, size_t size) noexcept {
    for_each_tail_word(to, from, size, [](auto* place, auto word) {
        __atomic_store_n(place, word, __ATOMIC_RELEASE);
        return true;
    });
}

void copy_final_bytes(std::byte* to, const std::byte* from, size_t size) noexcept {
    const size_t body = size - std::min<size_t>(size, tail_size);
    copy_bytes(to, from, body);
    store_tail(to + body, from + body, size - body);
}

}  // namespace dapple::soft
