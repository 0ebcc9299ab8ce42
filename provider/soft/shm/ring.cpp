#include "provider/soft/shm/ring.hpp"

namespace dapple::soft::shm {

void RingWriter::expect_payload() noexcept {
    const uint32_t size = bulk_used_ - bulk_origin - last_start_;
    if (!std::exchange(alternating_, false) || size > second_start) return;
    const std::byte* const next = bulk_ + other_start();
    for (uint32_t offset = 0; offset < size; offset += cache_line)
        prefetch_for_write(next + offset);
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
// that.
void RingReader::await_batch() noexcept {
    constexpr uint32_t batch = 24;
    const uint32_t first = read_;
    batch_left_ = batch;
    if (!is_published(first + batch)) {
        const Clock::time_point until = Clock::now() + std::chrono::microseconds(1);
        while (Clock::now() < until) cpu_relax();
        if (!is_published(first + batch)) return;
    }
    for (uint32_t i = 1; i < batch; ++i) __builtin_prefetch(&slots_[(first + i) % slot_count]);
}

}  // namespace dapple::soft::shm
