// RangeSet, against a set of bits.
#include "provider/soft/flow/protocol/range_set.hpp"

#include <bit>

#include "tests/support/scenario.hpp"
#include "tests/support/test.hpp"

namespace dapple::soft::flow {
namespace {

constexpr size_t capacity = 4;
using Set = RangeSet<capacity>;

uint64_t bits_of(Range range) { return ((uint64_t{1} << range.size()) - 1) << range.begin; }
size_t count_runs(uint64_t bits) { return std::popcount(bits & ~(bits << 1)); }

uint64_t bits_of(const Set& set) {
    uint64_t bits = 0;
    for (const Range& range : set.ranges()) bits |= bits_of(range);
    CHECK_EQUAL(count_runs(bits), set.ranges().size());
    CHECK(std::ranges::is_sorted(set.ranges(), {}, &Range::begin));
    return bits;
}

Set full_set() {
    Set set;
    for (const uint64_t begin : {10, 20, 30, 40}) CHECK(set.insert({begin, begin + 2}));
    return set;
}

DAPPLE_TEST(agrees_with_a_set_of_bits) {
    test::Random random(1);
    Set set;
    uint64_t bits = 0;
    for (int step = 0; step < 20'000; ++step) {
        const uint64_t begin = random.below(56);
        const Range range{begin, begin + 1 + random.any_scale(3)};
        const uint64_t joined = bits | bits_of(range);
        CHECK_EQUAL(joined == bits, set.contains(range));
        if (random.one_in(8)) {
            set.erase_below(begin);
            bits &= ~bits_of(Range{0, begin});
        } else {
            const bool fits = count_runs(joined) <= capacity;
            CHECK_EQUAL(fits, set.insert(range));
            if (fits) bits = joined;
        }
        CHECK_EQUAL(bits, bits_of(set));
    }
}

DAPPLE_TEST(a_full_set_can_widen_a_neighbour) {
    Set set = full_set();
    set.insert_at_least({15, 16});
    set.insert_at_least({50, 51});
    CHECK_EQUAL(bits_of(full_set()) | bits_of(Range{15, 20}) | bits_of(Range{42, 51}),
                bits_of(set));
}

DAPPLE_TEST(a_full_set_can_forget_its_lowest_range) {
    Set set = full_set();
    set.insert_forgetting({50, 51});
    CHECK(set.front() == Range{20, 22});
    CHECK(set.back() == Range{50, 51});
}

}  // namespace
}  // namespace dapple::soft::flow
