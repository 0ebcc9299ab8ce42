// ThreadSanitizer cannot see that a link orders its two ends, which may be in one process.
#pragma once

#include <array>
#include <cstdint>

#include "dat/common/sanitizers.hpp"

#if DAPPLE_TSAN
#include <sanitizer/tsan_interface.h>
#endif

namespace dapple::soft {

// Stands for the order that one connection gives. Using one object for all connections would hide
// every race between threads that each move data.
class WireOrder {
public:
#if DAPPLE_TSAN
    void set_identity(uint32_t identity) noexcept { wire_ = &wires[1 + identity % 4093]; }
    void note_departure() const noexcept { __tsan_release(wire_); }
    void note_arrival() const noexcept { __tsan_acquire(wire_); }

private:
    static inline std::array<uint64_t, 4096> wires;
    uint64_t* wire_ = wires.data();
#else
    void set_identity(uint32_t /*identity*/) noexcept {}
    void note_departure() const noexcept {}
    void note_arrival() const noexcept {}
#endif
};

}  // namespace dapple::soft
