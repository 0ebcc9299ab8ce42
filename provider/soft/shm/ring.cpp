#include "provider/soft/shm/ring.hpp"

namespace dapple::soft::shm {

void RingWriter::expect_payload() noexcept {
    const uint32_t size = bulk_used_ - last_start_;
    if (!std::exchange(alternating_, false) || size > second_start) return;
    const std::byte* const next = bulk_ + other_start();
    for (uint32_t offset = 0; offset < size; offset += cache_line)
        prefetch_for_write(next + offset);
}

// A reader on the writer's heels takes each line from it as it is being filled, which halves a
// stream's rate. It does better to let the writer finish a batch, and then to fetch that at once.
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
