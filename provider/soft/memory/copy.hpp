// Copies between two places in memory, with the end of a transfer landing last (guarantee 2).
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "provider/core/sys/basics.hpp"
#include "provider/soft/frame.hpp"

namespace dapple::soft {

// Copies with vector loads and stores. glibc's memcpy would pick `rep movsb`, which runs at a tenth
// of the speed between a ring that another core holds and a buffer of different alignment.
void copy_bulk(std::byte* to, const std::byte* from, size_t size) noexcept;

// Calls step(offset) for steps of `width` bytes that cover `size`, which is at least one step, and
// stops if it returns false. The stores at `to` are aligned, and the ragged ends overlap them.
template <size_t width, typename Step>
[[gnu::always_inline]] inline bool for_each_step(const std::byte* to, size_t size, Step&& step) {
    size_t offset = -reinterpret_cast<uintptr_t>(to) % std::min(width, cache_line);
    if (offset != 0 && !step(0)) return false;
    // The processor's prefetcher follows one stream in each page, and fetches too few lines of it
    // to hide the latency from another core. Four streams keep more lines in flight.
    constexpr size_t streams = 4;
    if (size >= 8 * 1024) {
        const size_t part = (size - offset) / streams / width * width;
        for (size_t done = 0; done != part; done += width) {
            for (size_t stream = 0; stream < streams; ++stream) {
                if (!step(offset + stream * part + done)) return false;
            }
        }
        offset += streams * part;
    }
    for (; offset + width <= size; offset += width) {
        if (!step(offset)) return false;
    }
    return offset == size || step(size - width);
}

#if defined(__x86_64__)
// Moves avx2_step bytes from the operand `from` to the operand `to`.
inline constexpr size_t avx2_step = 128;
#define DAPPLE_AVX2_STEP                                         \
    "vmovdqu (%[from]), %%ymm0; vmovdqu 32(%[from]), %%ymm1\n"   \
    "vmovdqu 64(%[from]), %%ymm2; vmovdqu 96(%[from]), %%ymm3\n" \
    "vmovdqu %%ymm0, (%[to]); vmovdqu %%ymm1, 32(%[to])\n"       \
    "vmovdqu %%ymm2, 64(%[to]); vmovdqu %%ymm3, 96(%[to])\n"
#endif

// Calls store(to, word) for a tail, in ascending order and with no aligned word cut in two, and
// stops if it returns false.
template <typename Store>
bool for_each_tail_word(std::byte* to, const std::byte* from, size_t size, Store&& store) {
    bool stored = true;
    const auto next = [&]<typename Word>(Word word) {
        if (size < sizeof word || reinterpret_cast<uintptr_t>(to) % sizeof word != 0) return false;
        std::memcpy(&word, from, sizeof word);
        stored = store(reinterpret_cast<Word*>(to), word);
        to += sizeof word;
        from += sizeof word;
        size -= sizeof word;
        return true;
    };
    while (stored &&
           (next(uint64_t{}) || next(uint32_t{}) || next(uint16_t{}) || next(uint8_t{}))) {
    }
    return stored;
}

inline void prefetch_for_write(const void* line) noexcept {
#if defined(__x86_64__)
    // Without -mprfchw the builtin only reads. Every x86-64 runs this, at worst as a no-op.
    asm("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
#else
    __builtin_prefetch(line, 1);
#endif
}

// Copies from 1 to 24 bytes, in moves that may overlap.
inline void copy_small(std::byte* to, const std::byte* from, size_t size) noexcept {
    const auto move = [&](size_t offset, size_t width) {
        std::memcpy(to + offset, from + offset, width);
    };
    if (size >= 8) [[likely]] {
        move(0, 8);
        if (size == 8) return;
        if (size > 16) move(8, 8);
        move(size - 8, 8);
    } else if (size >= 4) {
        move(0, 4);
        move(size - 4, 4);
    } else {
        move(0, 1);
        move(size / 2, 1);
        move(size - 1, 1);
    }
}

inline void copy_bytes(std::byte* to, const std::byte* from, size_t size) noexcept {
    constexpr size_t bulk = 1024;
    if (size == sizeof(uint64_t)) {
        std::memcpy(to, from, sizeof(uint64_t));
    } else if (size >= bulk) {
        copy_bulk(to, from, size);
    } else if (size != 0) {
        std::memcpy(to, from, size);
    }
}

// Stores in ascending order, each store after all earlier ones, with no aligned word cut in two.
void store_unaligned_tail(std::byte* to, const std::byte* from, size_t size) noexcept;

inline void store_tail(std::byte* to, const std::byte* from, size_t size) noexcept {
    if (size != tail_size || reinterpret_cast<uintptr_t>(to) % tail_size != 0) [[unlikely]] {
        return store_unaligned_tail(to, from, size);
    }
    uint64_t word = 0;
    std::memcpy(&word, from, sizeof word);
    __atomic_store_n(reinterpret_cast<uint64_t*>(to), word, __ATOMIC_RELEASE);
}

// Copies a transfer's last piece.
void copy_final_bytes(std::byte* to, const std::byte* from, size_t size) noexcept;

inline void copy_final(std::byte* to, const std::byte* from, size_t size) noexcept {
    if (size != tail_size || reinterpret_cast<uintptr_t>(to) % tail_size != 0) [[unlikely]] {
        return copy_final_bytes(to, from, size);
    }
    store_tail(to, from, size);
}

// Returns the old value.
inline uint64_t apply_atomic(const Frame& request, std::byte* target) noexcept {
    const std::atomic_ref word(*reinterpret_cast<uint64_t*>(target));
    if (request.type == FrameType::fetch_add) return word.fetch_add(request.operand);
    uint64_t seen = request.operand;
    word.compare_exchange_strong(seen, request.swap);
    return seen;
}

}  // namespace dapple::soft
