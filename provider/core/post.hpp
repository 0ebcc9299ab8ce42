// Checks and helpers that all posts share.
#pragma once

#include <array>

#include "dat/common/status.hpp"
#include "provider/core/spi/cookie.hpp"

namespace dapple {

inline constexpr DAT_RETURN queue_full = error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);

// A post's second and third arguments, not yet checked.
struct SegmentList {
    DAT_COUNT count;
    const DAT_LMR_TRIPLET* first;

    // Checks the segments against a queue's limits, and gives their total length.
    DAT_RETURN measure(uint32_t max_segments, uint32_t longest, uint32_t& length) const noexcept {
        uint64_t total = 0;
        if (count == 1 && first != nullptr) [[likely]] {
            total = first->segment_length;
        } else {
            if (static_cast<uint32_t>(count) > max_segments) return bad_argument(2);
            if (count != 0 && first == nullptr) return bad_argument(3);
            for (const DAT_LMR_TRIPLET& segment : checked()) total += segment.segment_length;
        }
        if (total > longest) [[unlikely]]
            return error(DAT_LENGTH_ERROR);
        length = static_cast<uint32_t>(total);
        return DAT_SUCCESS;
    }

    Segments checked() const noexcept { return {first, static_cast<uint32_t>(count)}; }
};

// A copy of checked segments without the empty ones, since some devices read a length of 0 as 2
// GiB.
class DenseSegments {
public:
    explicit DenseSegments(Segments segments) noexcept {
        for (const DAT_LMR_TRIPLET& segment : segments) {
            if (segment.segment_length != 0) kept_[count_++] = segment;
        }
    }
    operator Segments() const noexcept { return {kept_.data(), count_}; }

private:
    size_t count_ = 0;
    std::array<DAT_LMR_TRIPLET, UINT8_MAX> kept_;
};

}  // namespace dapple
