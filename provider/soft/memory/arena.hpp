// The allocator's memory: pieces of one sparse file, which peers on this host can map. One file
// costs one descriptor however many pieces there are. Offsets are never reused.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/descriptor.hpp"
#include "provider/core/sys/mapping.hpp"
#include "provider/core/sys/mutex.hpp"

namespace dapple::soft {

class Arena : NonCopyable {
public:
    // Null if such memory is not to be had. The piece must not outlive the arena.
    std::shared_ptr<std::byte> allocate(size_t size);
    // Nothing unless the range lies within one piece.
    std::optional<uint64_t> offset_of(const std::byte* start, uint64_t length) noexcept;
    // Constant once any piece exists.
    int file() const noexcept { return file_.get(); }

private:
    struct Piece {
        Mapping mapping;
        uint64_t offset;
    };

    void release(const std::byte* start) noexcept;

    Mutex lock_{LockRank::memory};
    Descriptor file_;
    uint64_t size_ = 0;
    std::map<const std::byte*, Piece> pieces_;
};

}  // namespace dapple::soft
