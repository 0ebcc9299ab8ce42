// Registered memory, and a pattern that shows any byte that is wrong or in the wrong place.
#pragma once

#include <initializer_list>
#include <vector>

#include "tests/support/names.hpp"

namespace dapple::test {

constexpr size_t kib = 1024;
constexpr size_t mib = 1024 * kib;

// A pattern byte is never 0, the value of fresh memory. Seeds that differ modulo 255 differ in
// every byte.
uint8_t pattern_byte(uint64_t seed, size_t offset);

// A view of memory that an Adapter registered. Sent to a peer, it names that memory there.
struct Buffer {
    uint8_t* data = nullptr;
    size_t size = 0;
    DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
    DAT_LMR_CONTEXT lmr_context = 0;
    DAT_RMR_CONTEXT rmr_context = 0;

    Buffer slice(size_t offset, size_t length, Where where = {}) const;
    Buffer first(size_t length, Where where = {}) const { return slice(0, length, where); }
    // The buffer as an array of slots.
    Buffer slot(size_t index, size_t length, Where where = {}) const {
        return slice(index * length, length, where);
    }

    DAT_LMR_TRIPLET local() const;
    DAT_RMR_TRIPLET remote() const;

    // The pattern, from its byte `from` on.
    const Buffer& fill(uint64_t seed, size_t from = 0) const;
    void expect_pattern(uint64_t seed, size_t from = 0, Where where = {}) const;
    void expect_bytes(const uint8_t* expected, Where where = {}) const;
    void clear() const;
    void expect_clear(Where where = {}) const;

    // For memory that a transfer may be writing now: each is one acquiring load or releasing store.
    uint8_t last_byte() const;
    uint64_t word(size_t index = 0) const;
    void set_word(uint64_t value, size_t index = 0) const;

    // Spins, with no DAT call, until the last byte is the pattern's, and then checks all the
    // others.
    void await_pattern(uint64_t seed, Where where = {}) const;
};

// The local side of a post: `{}`, a Buffer, or several.
struct Segments {
    Segments() = default;
    Segments(const Buffer& buffer) : triplets{buffer.local()} {}
    Segments(std::initializer_list<Buffer> buffers) : Segments(std::vector<Buffer>(buffers)) {}
    Segments(const std::vector<Buffer>& buffers);

    DAT_COUNT count() const { return static_cast<DAT_COUNT>(triplets.size()); }
    DAT_LMR_TRIPLET* data() { return triplets.empty() ? nullptr : triplets.data(); }

    std::vector<DAT_LMR_TRIPLET> triplets;
};

}  // namespace dapple::test
