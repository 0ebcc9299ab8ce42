// Frames that wait behind a Send for which there is no receive yet. The responder keeps reading
// (guarantee 4), so it holds them here, in order. The storage is reserved with the connection, so
// that a poll never allocates, and it takes memory only once it is used.
#pragma once

#include <cstring>

#include "provider/core/sys/mapping.hpp"
#include "provider/soft/frame.hpp"

namespace dapple::soft {

class UnexpectedQueue {
public:
    // Throws Failure.
    explicit UnexpectedQueue(size_t capacity) : storage_(Mapping::anonymous(capacity)) {}

    bool empty() const noexcept { return end_ == 0; }
    size_t size() const noexcept { return end_ - start_; }

    // Returns false if there is no room.
    bool push(const Frame& frame, Bytes payload) noexcept {
        const Header header{frame, payload.size()};
        const size_t needed = sizeof header + payload.size();
        if (size() + needed > storage_.size()) return false;
        if (start_ >= size() || end_ + needed > storage_.size()) {
            std::memmove(storage_.data(), storage_.data() + start_, size());
            end_ -= std::exchange(start_, 0);
        }
        std::memcpy(storage_.data() + end_, &header, sizeof header);
        std::copy(payload.begin(), payload.end(), storage_.data() + end_ + sizeof header);
        end_ += needed;
        return true;
    }

    std::pair<Frame, Bytes> front() const noexcept {
        Header header{};
        std::memcpy(&header, storage_.data() + start_, sizeof header);
        return {header.frame, {storage_.data() + start_ + sizeof header, header.payload_size}};
    }

    void pop() noexcept {
        start_ += sizeof(Header) + front().second.size();
        if (start_ == end_) clear();
    }
    void clear() noexcept { start_ = end_ = 0; }

private:
    struct Header {
        Frame frame;
        size_t payload_size;
    };

    size_t end_ = 0;
    size_t start_ = 0;
    Mapping storage_;
};

}  // namespace dapple::soft
