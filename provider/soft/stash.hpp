// Frames that arrived behind a Send for which there is no receive yet. A receiver never stops
// reading (guarantee 4), so it keeps them here, in order.
#pragma once

#include <cstring>
#include <vector>

#include "provider/soft/link.hpp"

namespace dapple::soft {

class Stash {
public:
    bool empty() const noexcept { return bytes_.empty(); }

    // False if it would then hold more than `limit` bytes, or there is no memory.
    bool push(const Frame& frame, Bytes payload, size_t limit) noexcept {
        const Entry entry{frame, payload.size()};
        const size_t held = bytes_.size() - first_;
        if (held + sizeof entry + payload.size() > limit) return false;
        if (first_ >= held) {
            bytes_.erase(bytes_.begin(), bytes_.begin() + std::exchange(first_, 0));
        }
        const size_t at = bytes_.size();
        try {
            bytes_.resize(at + sizeof entry + payload.size());
        } catch (const std::bad_alloc&) {
            return false;
        }
        std::memcpy(&bytes_[at], &entry, sizeof entry);
        std::copy(payload.begin(), payload.end(), bytes_.data() + at + sizeof entry);
        return true;
    }

    std::pair<Frame, Bytes> front() const noexcept {
        Entry entry{};
        std::memcpy(&entry, &bytes_[first_], sizeof entry);
        return {entry.frame, Bytes(bytes_).subspan(first_ + sizeof entry, entry.payload_size)};
    }

    void pop() noexcept {
        first_ += sizeof(Entry) + front().second.size();
        if (first_ != bytes_.size()) return;
        first_ = 0;
        bytes_.clear();
    }

private:
    struct Entry {
        Frame frame;
        size_t payload_size;
    };

    std::vector<std::byte> bytes_;
    size_t first_ = 0;
};

}  // namespace dapple::soft
