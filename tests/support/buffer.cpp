// Registered memory, and a pattern that shows any byte that is wrong or in the wrong place.
#include "tests/support/buffer.hpp"

#include <array>

#include "tests/support/process.hpp"

// What orders a transfer against the program is another process, the kernel or a device, none of
// which ThreadSanitizer sees. So the program's side of a payload is hidden from it. The accesses
// are volatile, or the compiler would turn them into calls that it intercepts.
#define PAYLOAD_ACCESS __attribute__((no_sanitize("thread"), noinline))

namespace dapple::test {
namespace {

// Tests move gigabytes, so the pattern is made and compared a block at a time.
// NOLINTNEXTLINE(modernize-use-using): clang ignores a lowered alignment in an alias
typedef uint8_t Block __attribute__((vector_size(16), aligned(1), may_alias));

constexpr size_t period = 32749;  // a prime, so that no ring or segment size hides a displacement

struct Noise {
    Noise() {
        uint32_t state = 1;
        for (size_t i = 0; i < period; ++i) {
            state = state * 1664525 + 1013904223;
            bytes[i] = static_cast<uint8_t>(1 + (state >> 16) % 255);
        }
        for (size_t i = 0; i < sizeof(Block); ++i) bytes[period + i] = bytes[i];
    }
    std::array<uint8_t, period + sizeof(Block)> bytes{};
};

const Noise noise;

// A run of the pattern, or of zeros.
class Stream {
public:
    Stream() = default;
    Stream(uint64_t seed, size_t from) : seed_(seed), from_(from), mask_(0xff) {}

    uint8_t byte(size_t offset) const { return pattern_byte(seed_, from_ + offset) & mask_; }

    PAYLOAD_ACCESS void store(uint8_t* data, size_t size) const {
        size_t done = 0;
        for (size_t at = from_ % period; done + sizeof(Block) <= size; done += sizeof(Block)) {
            *reinterpret_cast<volatile Block*>(data + done) = next_block(at);
        }
        for (; done < size; ++done) *static_cast<volatile uint8_t*>(data + done) = byte(done);
    }

    // The offset of the first byte that differs, with its value in `found`; or `size`.
    PAYLOAD_ACCESS size_t compare(const uint8_t* data, size_t size, uint8_t& found) const {
        using Halves = uint64_t __attribute__((vector_size(16)));
        size_t done = 0;
        for (size_t at = from_ % period; done + sizeof(Block) <= size; done += sizeof(Block)) {
            // Each byte is read once, since a second read could hide a byte that arrived late.
            const Block seen = *reinterpret_cast<const volatile Block*>(data + done);
            const Block difference = seen ^ next_block(at);
            const auto halves = reinterpret_cast<Halves>(difference);
            if ((halves[0] | halves[1]) == 0) continue;
            size_t i = 0;
            while (difference[i] == 0) ++i;
            found = seen[i];
            return done + i;
        }
        for (; done < size; ++done) {
            found = *static_cast<const volatile uint8_t*>(data + done);
            if (found != byte(done)) break;
        }
        return done;
    }

private:
    // Addition with an end-around carry, which is pattern_byte's arithmetic modulo 255.
    __attribute__((no_sanitize("thread"), always_inline)) Block next_block(size_t& at) const {
        const Block base = *reinterpret_cast<const Block*>(noise.bytes.data() + at);
        at += sizeof(Block);
        if (at >= period) at -= period;
        const Block sum = base + shift_;
        return (sum - reinterpret_cast<Block>(sum < base)) & mask_;
    }

    uint64_t seed_ = 0;
    size_t from_ = 0;
    uint8_t mask_ = 0;
    uint8_t shift_ = static_cast<uint8_t>(seed_ % 255);
};

void expect_stream(const Buffer& buffer, const Stream& stream, Where where) {
    uint8_t found = 0;
    const size_t offset = stream.compare(buffer.data, buffer.size, found);
    if (offset == buffer.size) return;
    fail(text("byte ", offset, " of ", buffer.size, " is ", found, ", expected ",
              stream.byte(offset)),
         where);
}

PAYLOAD_ACCESS size_t first_difference(const uint8_t* data, const uint8_t* expected, size_t size) {
    // NOLINTNEXTLINE(modernize-use-using): as for Block
    typedef uint64_t Word __attribute__((aligned(1), may_alias));
    size_t done = 0;
    while (done + 8 <= size && *reinterpret_cast<const volatile Word*>(data + done) ==
                                   *reinterpret_cast<const Word*>(expected + done))
        done += 8;
    while (done < size && data[done] == expected[done]) ++done;
    return done;
}

template <typename T>
PAYLOAD_ACCESS T load(const T* from) {
    const T value = *static_cast<const volatile T*>(from);
    __sync_synchronize();
    return value;
}

PAYLOAD_ACCESS void store(uint64_t* to, uint64_t value) {
    __sync_synchronize();
    *static_cast<volatile uint64_t*>(to) = value;
}

}  // namespace

uint8_t pattern_byte(uint64_t seed, size_t offset) {
    return static_cast<uint8_t>(1 + (noise.bytes[offset % period] - 1 + seed % 255) % 255);
}

Buffer Buffer::slice(size_t offset, size_t length, Where where) const {
    if (offset + length > size)
        fail(text("a slice ends at ", offset + length, " of ", size), where);
    return {data + offset, length, lmr, lmr_context, rmr_context};
}

DAT_LMR_TRIPLET Buffer::local() const {
    return {reinterpret_cast<DAT_VADDR>(data), static_cast<DAT_SEG_LENGTH>(size), lmr_context};
}

DAT_RMR_TRIPLET Buffer::remote() const {
    return {reinterpret_cast<DAT_VADDR>(data), static_cast<DAT_SEG_LENGTH>(size), rmr_context};
}

const Buffer& Buffer::fill(uint64_t seed, size_t from) const {
    Stream(seed, from).store(data, size);
    return *this;
}

void Buffer::clear() const { Stream().store(data, size); }

void Buffer::expect_pattern(uint64_t seed, size_t from, Where where) const {
    expect_stream(*this, Stream(seed, from), where);
}

void Buffer::expect_bytes(const uint8_t* expected, Where where) const {
    const size_t offset = first_difference(data, expected, size);
    if (offset == size) return;
    fail(text("byte ", offset, " of ", size, " is ", load(data + offset), ", expected ",
              expected[offset]),
         where);
}

void Buffer::expect_clear(Where where) const { expect_stream(*this, Stream(), where); }

uint8_t Buffer::last_byte() const { return load(data + size - 1); }

uint64_t Buffer::word(size_t index) const {
    return load(reinterpret_cast<uint64_t*>(data) + index);
}

void Buffer::set_word(uint64_t value, size_t index) const {
    store(reinterpret_cast<uint64_t*>(data) + index, value);
}

void Buffer::await_pattern(uint64_t seed, Where where) const {
    const uint8_t last = pattern_byte(seed, size - 1);
    spin_until([&] { return last_byte() == last; }, "the last byte of a transfer", where);
    expect_pattern(seed, 0, where);
}

Segments::Segments(const std::vector<Buffer>& buffers) {
    for (const Buffer& each : buffers) triplets.push_back(each.local());
}

}  // namespace dapple::test

#undef PAYLOAD_ACCESS
