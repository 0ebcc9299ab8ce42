// Test payloads in which a stale, shifted or missing byte can be detected.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace dapple::tools {

void fill_pattern(std::span<std::byte> bytes, std::uint64_t seed);

// These fail on a mismatch, naming `what` and the first wrong byte. Bytes before `from` are not
// checked.
void check_pattern(const char* what, std::span<const std::byte> bytes, std::uint64_t seed,
                   std::size_t from = 0);
void check_filled(const char* what, std::span<const std::byte> bytes, std::byte value,
                  std::size_t from = 0);

}  // namespace dapple::tools
