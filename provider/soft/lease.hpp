// Whether a connection may rely on its consumer's polling (guarantee 1). Pure bookkeeping.
//
// While the lease is held, peers skip the wake-up and output may wait for the next poll. A program
// that polls and then spins on memory leaves work lying until the progress thread's next round, so
// each such lapse makes the lease four times as hard to earn.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "provider/core/sys/relaxed.hpp"

namespace dapple::soft {

class Lease {
public:
    // A poll this long ago keeps it.
    static constexpr std::chrono::microseconds recent{200};

    // What earns it.
    static constexpr uint32_t per_poll = 1;
    static constexpr uint32_t per_streamed_post = 16;
    static constexpr uint32_t per_arrival = 64;
    static constexpr uint32_t per_sleep = 256;
    static constexpr uint32_t bytes_per_point = 512;

    // Each of those takes about this much longer over a socket, and the wait should not.
    static constexpr uint32_t socket_factor = 8;

    bool held() const noexcept { return held_; }

    // True if it has just been earned.
    bool earn(uint32_t points) noexcept {
        if (held_ || (score_ += points) < price_) return false;
        held_ = true;
        return true;
    }

    // The progress thread had to execute a request that the consumer did not.
    void forfeit() noexcept { score_ = 0; }

    void end(bool work_was_left) noexcept {
        held_ = false;
        score_ = 0;
        const uint32_t honoured = rounds_honoured_;
        for (uint32_t rounds = honoured - std::exchange(rounds_counted_, honoured);
             rounds != 0 && price_ != lowest_price; --rounds) {
            price_ = std::max(price_ - price_ / 16, lowest_price);
        }
        if (work_was_left) price_ = std::min(price_ * 4, highest_price);
    }

    // It has been honoured for another round. By the progress thread alone, with no lock.
    void renew() noexcept { rounds_honoured_ += 1; }

private:
    static constexpr uint32_t lowest_price = 512;
    static constexpr uint32_t highest_price = 1 << 16;

    Relaxed<bool> held_{false};
    uint32_t score_ = 0;
    uint32_t price_ = lowest_price;
    Relaxed<uint32_t> rounds_honoured_;
    uint32_t rounds_counted_ = 0;
};

}  // namespace dapple::soft
