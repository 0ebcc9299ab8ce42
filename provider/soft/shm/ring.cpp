#include "provider/soft/shm/ring.hpp"

namespace dapple::soft::shm {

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
