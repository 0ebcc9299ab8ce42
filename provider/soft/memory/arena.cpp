#include "provider/soft/memory/arena.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include "dat/common/status.hpp"
#include "provider/soft/memory/memory_file.hpp"

namespace dapple::soft {

std::shared_ptr<std::byte> Arena::allocate(size_t size) {
    // A memory file is never refused for its size, so let the kernel judge a private mapping.
    void* const trial = mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED) fail_errno("allocate that much memory");
    munmap(trial, size);

    std::byte* start = nullptr;
    {
        const std::lock_guard guard(lock_);
        if (!file_) file_ = create_memory_file("dapple-arena", 0);
        if (!file_ || !grow_memory_file(file_.get(), size_ + size)) return nullptr;
        const uint64_t offset = std::exchange(size_, size_ + size);
        Mapping mapping = Mapping::shared(file_.get(), size, Mapping::Access::read_write,
                                          static_cast<off_t>(offset));
        if (!mapping) return nullptr;
        start = mapping.data();
        pieces_.emplace(start, Piece{std::move(mapping), offset});
    }
    return {start, [this](const std::byte* piece) { release(piece); }};
}

void Arena::release(const std::byte* start) noexcept {
    const std::lock_guard guard(lock_);
    const auto piece = pieces_.extract(start);
    // Frees the pages although peers may still map them.
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(piece.mapped().offset),
              static_cast<off_t>(piece.mapped().mapping.size()));
}

std::optional<uint64_t> Arena::offset_of(const std::byte* start, uint64_t length) noexcept {
    const std::lock_guard guard(lock_);
    auto after = pieces_.upper_bound(start);
    if (after == pieces_.begin()) return std::nullopt;
    const auto& [first, piece] = *--after;
    const uint64_t skipped =
        reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(first);
    if (skipped + length > piece.mapping.size()) return std::nullopt;
    return piece.offset + skipped;
}

}  // namespace dapple::soft
