// Checks and helpers that all posts share.
#pragma once

#include <algorithm>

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

// Leaves out the empty segments, since some devices read a length of 0 as 2 GiB. Any copy is made
// in the cookie, so that a post needs little stack.
inline Segments without_empty(Segments segments, Cookie& cookie) noexcept {
    const auto is_empty = [](const DAT_LMR_TRIPLET& segment) {
        return segment.segment_length == 0;
    };
    if (std::ranges::none_of(segments, is_empty)) [[likely]]
        return segments;
    DAT_LMR_TRIPLET* const first = cookie.segment_space();
    return {first, std::ranges::remove_copy_if(segments, first, is_empty).out};
}

}  // namespace dapple
