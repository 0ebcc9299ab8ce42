#include "provider/soft/memory/copy.hpp"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace dapple::soft {
namespace {

#if defined(__x86_64__)
constexpr size_t avx2_step = 4 * sizeof(__m256i);

[[gnu::target("avx2")]] inline void move_step(std::byte* to, const std::byte* from) noexcept {
    const auto* const source = reinterpret_cast<const __m256i_u*>(from);
    const __m256i a = _mm256_loadu_si256(source);
    const __m256i b = _mm256_loadu_si256(source + 1);
    const __m256i c = _mm256_loadu_si256(source + 2);
    const __m256i d = _mm256_loadu_si256(source + 3);
    auto* const target = reinterpret_cast<__m256i_u*>(to);
    _mm256_storeu_si256(target, a);
    _mm256_storeu_si256(target + 1, b);
    _mm256_storeu_si256(target + 2, c);
    _mm256_storeu_si256(target + 3, d);
}

// The stores are aligned, and the ragged ends overlap them. `size` is at least one step.
[[gnu::target("avx2")]] void copy_avx2(std::byte* to, const std::byte* from, size_t size) noexcept {
    size_t offset = -reinterpret_cast<uintptr_t>(to) % cache_line;
    if (offset != 0) move_step(to, from);
    // The processor's prefetcher follows one stream in a page, and too few lines of it to hide the
    // way from another core.
    constexpr size_t streams = 4;
    if (size >= 8 * 1024) {
        const size_t part = (size - offset) / streams / avx2_step * avx2_step;
        for (size_t done = 0; done != part; done += avx2_step) {
            for (size_t stream = 0; stream < streams; ++stream) {
                const size_t at = offset + stream * part + done;
                move_step(to + at, from + at);
            }
        }
        offset += streams * part;
    }
    for (; offset + avx2_step <= size; offset += avx2_step) move_step(to + offset, from + offset);
    if (offset != size) move_step(to + size - avx2_step, from + size - avx2_step);
}
#endif

template <typename Word>
bool store_if_fits(std::byte*& to, const std::byte*& from, size_t& size) noexcept {
    if (size < sizeof(Word) || reinterpret_cast<uintptr_t>(to) % sizeof(Word) != 0) return false;
    Word word = 0;
    std::memcpy(&word, from, sizeof word);
    __atomic_store_n(reinterpret_cast<Word*>(to), word, __ATOMIC_RELEASE);
    to += sizeof word;
    from += sizeof word;
    size -= sizeof word;
    return true;
}

}  // namespace

void copy_bulk(std::byte* to, const std::byte* from, size_t size) noexcept {
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2")) return copy_avx2(to, from, size);
#endif
    std::memcpy(to, from, size);
}

void copy_direct(std::byte* to, const std::byte* from, size_t size, size_t total) noexcept {
    constexpr size_t beyond_cache = size_t{8} << 20;
    const uintptr_t distance = reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from);
    if (distance % cache_line != 0 || total >= beyond_cache) return copy_bytes(to, from, size);
    std::memcpy(to, from, size);
}

void store_unaligned_tail(std::byte* to, const std::byte* from, size_t size) noexcept {
    while (store_if_fits<uint32_t>(to, from, size) || store_if_fits<uint16_t>(to, from, size) ||
           store_if_fits<uint8_t>(to, from, size)) {
    }
}

void copy_final_bytes(std::byte* to, const std::byte* from, size_t size) noexcept {
    const size_t body = size - std::min<size_t>(size, tail_size);
    copy_bytes(to, from, body);
    store_tail(to + body, from + body, size - body);
}

// The last line's stores come together, or a target that watches it would take it away between.
void copy_direct_final_bytes(std::byte* to, const std::byte* from, size_t size) noexcept {
    const size_t last_line = (reinterpret_cast<uintptr_t>(to) + size - tail_size) % cache_line;
    const size_t body = size - tail_size - last_line;
    copy_direct(to, from, body, size);
    copy_final_bytes(to + body, from + body, size - body);
}

Spans slice(Spans spans, size_t offset, size_t length, std::span<iovec> out) noexcept {
    size_t count = 0;
    for_each_piece(spans, offset, length, [&](std::byte* start, size_t size) {
        out[count++] = {start, size};
    });
    return out.first(count);
}

void scatter_pieces(Spans to, size_t offset, Bytes from, bool last) noexcept {
    const size_t tail = last ? std::min<size_t>(from.size(), tail_size) : 0;
    const size_t body = from.size() - tail;
    const std::byte* next = from.data();
    for_each_piece(to, offset, body, [&](std::byte* piece, size_t size) {
        copy_bytes(piece, std::exchange(next, next + size), size);
    });
    for_each_piece(to, offset + body, tail, [&](std::byte* piece, size_t size) {
        store_tail(piece, std::exchange(next, next + size), size);
    });
}

}  // namespace dapple::soft
