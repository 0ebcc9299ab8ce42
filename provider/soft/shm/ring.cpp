#include "provider/soft/shm/ring.hpp"

namespace dapple::soft::shm {

void RingWriter::take_lines(uint32_t offset, uint32_t size) noexcept {
    volatile std::byte* const lines = bulk_ + offset;
    for (uint32_t at = 0; at < size; at += cache_line) lines[at] = std::byte{};
}

// Takes the lines of the payload that has just been given `start`, and for a short one some more.
void RingWriter::take_bulk(uint32_t start) noexcept {
    constexpr uint32_t least = 1024;
    const uint32_t from = is_ahead(bulk_taken_, start) ? bulk_taken_ : start;
    const uint32_t offset = from % bulk_size;
    const uint32_t free = std::min(bulk_size - (from - bulk_freed_), span_ - offset);
    const uint32_t size = std::min(std::max(bulk_used_ - from, least), free);
    take_lines(offset, size);
    bulk_taken_ = from + size;
    // The other place is free only while these payloads fit in their own.
    if (used_since_empty() > second_start) alternating_ = false;
}

void RingWriter::expect_payload() noexcept {
    if (!std::exchange(alternating_, false) || used_since_empty() > second_start) return;
    take_lines(other_start(), std::min(used_since_empty(), span_ - other_start()));
}

bool RingWriter::retract(uint32_t count) noexcept {
    // A split copy may be in the kernel, and one that was cancelled makes its request appear twice.
    for (uint32_t index = consumed_; index != written_; ++index) {
        if ((slots_[index % slot_count].flags & flag::split) != 0) return false;
    }
    uint32_t first = written_;
    while (count != 0) {
        if (first == consumed_) return false;
        const Slot& slot = slots_[--first % slot_count];
        const auto type = static_cast<FrameType>(slot.kind);
        const bool is_request = type == FrameType::write || type == FrameType::read;
        count -= is_request && (slot.flags & flag::first) != 0 ? 1 : 0;
    }
    uint64_t claim = reader_.claim.load();
    const bool has_owner = static_cast<uint32_t>(claim) - first - 1 < 2 * slot_count;
    return !has_owner && (claim & RingReader::retracted) == 0 &&
           reader_.claim.compare_exchange_strong(claim, written_ | RingReader::retracted);
}

bool RingReader::accept_retraction(uint64_t claim) noexcept {
    own_.claim = claimed_until_ = static_cast<uint32_t>(claim);
    skipping_ = true;
    return false;
}

// A reader that follows the writer closely takes each cache line from it as it is being filled,
// which halves a stream's rate. So the reader lets the writer finish a batch, and then prefetches
// that. Longer messages take longer, but the end of a stream must not be kept waiting much.
void RingReader::await_batch(uint32_t length) noexcept {
    using namespace std::chrono_literals;
    constexpr uint32_t batch = 24;
    const uint32_t first = read_;
    batch_left_ = batch;
    if (!is_published(first + batch)) {
        const Clock::time_point until = Clock::now() + 1us + 4ns * std::min(length, 512U);
        while (Clock::now() < until) cpu_relax();
        if (!is_published(first + batch)) return;
    }
    for (uint32_t i = 1; i < batch; ++i) __builtin_prefetch(&slots_[(first + i) % slot_count]);
}

}  // namespace dapple::soft::shm
