// The consumer's memory, after its keys have been checked, in two forms with the same operations.
// Code that is a template over the form has a fast instance for one and a general one for the
// other.
#pragma once

#include <sys/uio.h>

#include <span>
#include <utility>

#include "provider/soft/memory/copy.hpp"

namespace dapple::soft {

using Spans = std::span<const iovec>;

// One segment of memory that cannot fault.
struct Contiguous {
    std::byte* data;
};

// A scatter/gather list.
struct Sgl {
    Spans spans;
    // Some of it maps a file, so a load or a store could raise SIGBUS. Only the kernel may touch
    // it.
    bool may_fault = false;
};

// Returns use(list), for `length` bytes in either form.
template <typename Use>
auto with_sgl(const Sgl& list, size_t /*length*/, Use&& use) noexcept {
    return use(list);
}
template <typename Use>
auto with_sgl(Contiguous segment, size_t length, Use&& use) noexcept {
    const iovec span{segment.data, length};
    return use(Sgl{{&span, 1}});
}

// Storage for an Sgl.
struct SglBuffer {
    operator Sgl() const noexcept { return {{spans.data(), count}, may_fault}; }

    size_t count = 0;
    bool may_fault = false;
    std::array<iovec, max_segments> spans;
};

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

// Lists `length` bytes from `offset` on in `out`.
Spans slice(Spans spans, size_t offset, size_t length, std::span<iovec> out) noexcept;

// gather() and scatter() return false if a page of the consumer's memory cannot be accessed.

[[nodiscard]] bool gather(std::byte* to, const Sgl& from, size_t offset, size_t length) noexcept;

// `length` is not zero.
[[nodiscard]] inline bool gather(std::byte* to, Contiguous from, size_t offset,
                                 size_t length) noexcept {
    constexpr size_t max_small = 24;
    if (length <= max_small) [[likely]] {
        copy_small(to, from.data + offset, length);
    } else {
        copy_bytes(to, from.data + offset, length);
    }
    return true;
}

// `last` says that these bytes end their transfer.
[[nodiscard]] bool scatter(const Sgl& to, size_t offset, Bytes from, bool last) noexcept;

[[nodiscard]] inline bool scatter(Contiguous to, size_t offset, Bytes from, bool last) noexcept {
    if (last) {
        copy_final(to.data + offset, from.data(), from.size());
    } else {
        copy_bytes(to.data + offset, from.data(), from.size());
    }
    return true;
}

// Makes the pages of memory that may fault present and writable, for an access that the kernel
// cannot make on our behalf. Returns false if that is not possible.
bool fault_in(std::byte* start, size_t size) noexcept;

// Whether the kernel's copy stores a tail of `size` bytes that ends at `end` with a single store.
bool kernel_stores_whole(uint64_t end, size_t size) noexcept;

}  // namespace dapple::soft
