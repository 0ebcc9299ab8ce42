// Room for completions in an EVD's source, for as long as this object lives (guarantee 5).
#pragma once

#include "provider/core/evd.hpp"

namespace dapple {

class Reservation {
public:
    Reservation() = default;
    Reservation(Evd* evd, uint32_t completions) : evd_(evd) { resize(completions); }
    Reservation(Reservation&& other) noexcept
        : evd_(other.evd_), completions_(std::exchange(other.completions_, 0)) {}
    Reservation& operator=(Reservation&& other) noexcept {
        std::swap(evd_, other.evd_);
        std::swap(completions_, other.completions_);
        return *this;
    }
    ~Reservation() { resize(0); }

    // Shrinking cannot fail.
    void resize(uint32_t completions) {
        if (evd_ == nullptr || completions == completions_) return;
        evd_->source()->reserve(int64_t{completions} - completions_);
        completions_ = completions;
    }

private:
    Evd* evd_ = nullptr;
    uint32_t completions_ = 0;
};

}  // namespace dapple
