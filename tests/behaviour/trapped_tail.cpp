// Guarantee 2 with no race to win, so that it is tested on a busy machine too. The last 8 bytes lie
// alone on a missing page. Whoever stores them, the kernel included, is held by userfaultfd at that
// very store, while the test looks at the bytes before them.
#include <unistd.h>

#include "tests/support/os/held_pages.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

void trap_the_tail_of(Op op) {
    const int faults = open_userfaultfd_for_every_copy();
    Pair pair;
    const auto page = static_cast<size_t>(getpagesize());
    const Buffer arena = (op == Op::read ? pair.a : pair.b).buffer(mib + page);
    const Buffer last_page = arena.slice(mib, page);
    const Buffer source = (op == Op::read ? pair.b : pair.a).buffer(mib);
    // Each size comes twice: the way of placing may change once a region has been used.
    for (size_t round = 0; round < 10; ++round) {
        const size_t size = std::array<size_t, 5>{9, 40, 1000, 70'001, mib}[round % 5];
        const Context context(size, " bytes, round ", round);
        const Buffer from = source.first(size).fill(round);
        const Buffer to = arena.slice(mib + 8 - size, size);
        if (takes_receive(op)) pair.server.receive(to);
        std::optional<Thread> initiator;
        {
            const HeldPages held(faults, last_page);
            initiator.emplace([&] {
                pair.client.perform(
                    {op, op == Op::read ? to : from, (op == Op::read ? from : to).remote()});
            });
            held.await_fault(last_page);
            to.first(size - 8).expect_pattern(round);
        }
        initiator.reset();
        if (takes_receive(op)) pair.server.receives.expect_completion(0);
        to.expect_pattern(round);
    }
}

}  // namespace

DAPPLE_IA_TEST(of_a_send, on_soft) { trap_the_tail_of(Op::send); }
DAPPLE_IA_TEST(of_a_write, on_soft) { trap_the_tail_of(Op::write); }
DAPPLE_IA_TEST(of_an_immediate_write, on_soft) { trap_the_tail_of(Op::write_immediate); }
DAPPLE_IA_TEST(of_a_read, on_soft) { trap_the_tail_of(Op::read); }

}  // namespace dapple::test
