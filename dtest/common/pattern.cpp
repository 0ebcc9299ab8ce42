// Writing and checking payloads, a word at a time.
#include "dtest/common/pattern.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>

#include "dtest/common/command.hpp"

namespace dapple::tools {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);

// No byte is zero, so a cleared buffer never passes.
std::uint64_t word_at(std::size_t offset, std::uint64_t seed) {
    const std::uint64_t mixed = (offset + (seed << 32) + 1) * 0x9e3779b97f4a7c15;
    return htole64((mixed ^ (mixed >> 32)) | 0x0101010101010101);
}

template <typename WordAt>
void check_words(const char* what, std::span<const std::byte> bytes, std::size_t from,
                 WordAt expected_at) {
    for (std::size_t at = from / word_size * word_size; at < bytes.size(); at += word_size) {
        const std::uint64_t word = expected_at(at);
        const std::size_t end = std::min(at + word_size, bytes.size());
        if (end - at == word_size && std::memcmp(&bytes[at], &word, word_size) == 0) continue;
        const auto expected = std::as_bytes(std::span(&word, 1));
        for (std::size_t i = std::max(at, from); i < end; ++i) {
            if (bytes[i] == expected[i - at]) continue;
            fail("%s: byte %zu of %zu is 0x%02x, not 0x%02x", what, i, bytes.size(),
                 std::to_integer<unsigned>(bytes[i]), std::to_integer<unsigned>(expected[i - at]));
        }
    }
}

}  // namespace

void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed) {
    std::size_t at = 0;
    for (; at + word_size <= bytes.size(); at += word_size) {
        const std::uint64_t word = word_at(at, seed);
        std::memcpy(&bytes[at], &word, word_size);
    }
    const std::uint64_t last = word_at(at, seed);
    if (at < bytes.size()) std::memcpy(&bytes[at], &last, bytes.size() - at);
}

void check_pattern(const char* what, std::span<const std::byte> bytes, std::uint64_t seed,
                   std::size_t from) {
    check_words(what, bytes, from, [seed](std::size_t at) { return word_at(at, seed); });
}

void check_filled(const char* what, std::span<const std::byte> bytes, std::byte value,
                  std::size_t from) {
    const std::uint64_t word = std::to_integer<std::uint64_t>(value) * 0x0101010101010101;
    check_words(what, bytes, from, [word](std::size_t) { return word; });
}

}  // namespace dapple::tools
