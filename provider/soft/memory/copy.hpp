// Copying between scattered memory, with the end of a transfer landing last (guarantee 2).
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>

#include "provider/soft/link.hpp"

namespace dapple::soft {

// Vector loads and stores. glibc's memcpy would pick `rep movsb`, which runs at a tenth of the
// speed between a ring that another core holds and a buffer of different alignment.
void copy_bulk(std::byte* to, const std::byte* from, size_t size) noexcept;

// Between two consumers' buffers, where no other core holds the lines. There `rep movsb` wins,
// as it need not read what it overwrites, but only if both are aligned alike, and the transfer, of
// `total` bytes, stays in the cache.
void copy_direct(std::byte* to, const std::byte* from, size_t size, size_t total) noexcept;

inline void prefetch_for_write(const void* line) noexcept {
#if defined(__x86_64__)
    // Without -mprfchw the builtin only reads. Every x86-64 runs this, at worst as a no-op.
    asm("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
#else
    __builtin_prefetch(line, 1);
#endif
}

// From 1 to 24 bytes, in moves that may overlap.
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

// Ascending, each after all earlier stores, with no aligned word cut in two.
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

// copy_direct() and copy_final() in one.
void copy_direct_final_bytes(std::byte* to, const std::byte* from, size_t size) noexcept;

inline void copy_direct_final(std::byte* to, const std::byte* from, size_t size) noexcept {
    if (size > short_size) [[unlikely]]
        return copy_direct_final_bytes(to, from, size);
    copy_final(to, from, size);
}

inline std::byte* start_of(const iovec& span) noexcept {
    return static_cast<std::byte*>(span.iov_base);
}

// Calls visit(start, size) for each piece of `length` bytes from `offset` on, which must exist.
template <typename Visit>
void for_each_piece(Spans spans, size_t offset, size_t length, Visit&& visit) noexcept {
    for (const iovec* span = spans.data(); length != 0; ++span) {
        if (offset >= span->iov_len) {
            offset -= span->iov_len;
            continue;
        }
        const size_t size = std::min(length, span->iov_len - offset);
        visit(start_of(*span) + std::exchange(offset, 0), size);
        length -= size;
    }
}

// `length` bytes from `offset` on, as a list of their own in `out`.
Spans slice(Spans spans, size_t offset, size_t length, std::span<iovec> out) noexcept;

inline void gather(std::byte* to, Spans from, size_t offset, size_t length) noexcept {
    if (from.size() == 1) [[likely]]
        return copy_bytes(to, start_of(from[0]) + offset, length);
    for_each_piece(from, offset, length, [&](const std::byte* piece, size_t size) {
        copy_bytes(std::exchange(to, to + size), piece, size);
    });
}

// `last` says that these bytes end their transfer.
void scatter_pieces(Spans to, size_t offset, Bytes from, bool last) noexcept;

inline void scatter(Spans to, size_t offset, Bytes from, bool last) noexcept {
    if (to.size() != 1 || !last) [[unlikely]]
        return scatter_pieces(to, offset, from, last);
    copy_final(start_of(to[0]) + offset, from.data(), from.size());
}

// The old value.
inline uint64_t apply_atomic(const Frame& request, std::byte* target) noexcept {
    const std::atomic_ref word(*reinterpret_cast<uint64_t*>(target));
    if (request.type == FrameType::fetch_add) return word.fetch_add(request.operand);
    uint64_t seen = request.operand;
    word.compare_exchange_strong(seen, request.swap);
    return seen;
}

}  // namespace dapple::soft
