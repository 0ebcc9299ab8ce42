// The software transport's copies move exactly the bytes asked, at every alignment.
#include "provider/soft/memory/sgl.hpp"

#include <array>

#include "tests/support/buffer.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

constexpr size_t line_size = 64;

struct alignas(line_size) Area {
    std::array<std::byte, 1280> bytes{};

    std::byte* at(size_t offset) { return bytes.data() + offset; }
    bool operator==(const Area& other) const {
        return std::memcmp(bytes.data(), other.bytes.data(), bytes.size()) == 0;
    }
};

Area patterned_area() {
    Area area;
    for (size_t i = 0; i < area.bytes.size(); ++i) area.bytes[i] = std::byte{pattern_byte(1, i)};
    return area;
}

DAPPLE_TEST(a_final_copy_is_exact_at_every_alignment) {
    Area source = patterned_area();
    // Around the tail, the word-sized body, the start of vector copies and a whole vector step.
    for (const size_t size : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 1031, 1032, 1033, 1159, 1160}) {
        for (size_t to = 0; to < line_size; ++to) {
            for (size_t from = 0; from < line_size; ++from) {
                Area expected;
                Area actual;
                std::memcpy(expected.at(to), source.at(from), size);
                soft::copy_final(actual.at(to), source.at(from), size);
                if (actual != expected) fail(text(size, " bytes from ", from, " to ", to));
            }
        }
    }
}

DAPPLE_TEST(scatter_gather_and_slice_agree_on_every_range) {
    Area source = patterned_area();
    constexpr std::array<std::pair<size_t, size_t>, 4> pieces{{{90, 13}, {3, 1}, {40, 8}, {17, 5}}};
    constexpr size_t total = 27;
    std::vector<size_t> places;
    for (const auto& [start, size] : pieces) {
        for (size_t i = 0; i < size; ++i) places.push_back(start + i);
    }
    for (size_t offset = 0; offset <= total; ++offset) {
        for (size_t length = 0; offset + length <= total; ++length) {
            const Context context(length, " bytes at ", offset);
            Area expected;
            for (size_t i = 0; i < length; ++i) *expected.at(places[offset + i]) = *source.at(i);
            for (const auto& [last, may_fault] :
                 {std::pair(false, false), {false, true}, {true, false}, {true, true}}) {
                Area actual;
                std::vector<iovec> spans;
                spans.reserve(pieces.size());
                for (const auto& [start, size] : pieces) spans.push_back({actual.at(start), size});
                CHECK(soft::scatter(soft::Sgl{spans, may_fault}, offset, {source.at(0), length},
                                    last));
                CHECK(actual == expected);

                Area original;
                std::memcpy(original.at(0), source.at(0), length);
                Area gathered;
                CHECK(soft::gather(gathered.at(0), soft::Sgl{spans, may_fault}, offset, length));
                CHECK(gathered == original);

                std::array<iovec, pieces.size()> room{};
                Area sliced;
                CHECK(soft::gather(sliced.at(0),
                                   soft::Sgl{soft::slice(spans, offset, length, room)}, 0, length));
                CHECK(sliced == original);
            }
        }
    }
}

}  // namespace
}  // namespace dapple::test
