// A small ordered set of ranges, of packet numbers or of stream offsets. It never allocates.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace dapple::soft::flow {

struct Range {
    uint64_t begin = 0;
    uint64_t end = 0;  // one past the last

    bool empty() const noexcept { return end <= begin; }
    uint64_t size() const noexcept { return end - begin; }
    Range first(uint64_t count) const noexcept { return {begin, std::min(end, begin + count)}; }
    bool operator==(const Range&) const = default;
};

// Ranges that overlap or touch are joined.
template <size_t capacity>
class RangeSet {
public:
    bool empty() const noexcept { return count_ == 0; }
    std::span<const Range> ranges() const noexcept { return {ranges_.data(), count_}; }
    Range front() const noexcept { return ranges_[0]; }
    Range back() const noexcept { return ranges_[count_ - 1]; }

    bool contains(Range range) const noexcept {
        const size_t index = first_reaching(range.begin);
        return index < count_ && ranges_[index].begin <= range.begin &&
               range.end <= ranges_[index].end;
    }

    // Returns false, having changed nothing, if the set would need more than `capacity` ranges.
    [[nodiscard]] bool insert(Range range) noexcept {
        const size_t first = first_reaching(range.begin);
        size_t last = first;
        for (; last < count_ && ranges_[last].begin <= range.end; ++last) {
            range = {std::min(range.begin, ranges_[last].begin),
                     std::max(range.end, ranges_[last].end)};
        }
        if (last == first) {
            if (count_ == capacity) return false;
            std::copy_backward(at(first), at(count_), at(count_ + 1));
            ++count_;
        } else {
            erase(first + 1, last);
        }
        ranges_[first] = range;
        return true;
    }

    // In a full set, this also adds the gap between `range` and a neighbour.
    void insert_at_least(Range range) noexcept {
        if (insert(range)) return;
        Range& neighbour = ranges_[std::min(first_reaching(range.begin), capacity - 1)];
        neighbour = {std::min(range.begin, neighbour.begin), std::max(range.end, neighbour.end)};
    }

    // In a full set, this forgets the lowest range.
    void insert_forgetting(Range range) noexcept {
        while (!insert(range)) erase(0, 1);
    }

    void erase_below(uint64_t value) noexcept {
        erase(0, first_reaching(value + 1));
        if (!empty()) ranges_[0].begin = std::max(ranges_[0].begin, value);
    }

private:
    Range* at(size_t index) noexcept { return ranges_.data() + index; }

    // The search starts at the top, where most insertions fall.
    size_t first_reaching(uint64_t value) const noexcept {
        size_t index = count_;
        while (index != 0 && ranges_[index - 1].end >= value) --index;
        return index;
    }
    void erase(size_t first, size_t last) noexcept {
        if (first == last) return;
        std::copy(at(last), at(count_), at(first));
        count_ -= last - first;
    }

    size_t count_ = 0;
    std::array<Range, capacity> ranges_;
};

}  // namespace dapple::soft::flow
