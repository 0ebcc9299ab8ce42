// Guarantee 2 with no race to win, so that it is tested on a busy machine too. The last 8 bytes lie
// alone on a missing page. Whoever stores them, the kernel included, is held by userfaultfd at that
// very store, while the test looks at the bytes before them.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

int open_trap(int flags) {
    return static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | flags));
}

// Holding the kernel takes privilege. Without it, only the library's own stores can be tested.
int choose_trap_flags() {
    for (const int flags : {0, UFFD_USER_MODE_ONLY}) {
        const int probe = open_trap(flags);
        if (probe < 0) continue;
        close(probe);
        if (flags == 0) return flags;
        set_setting("DAPL_SHM_DIRECT", "off");
        note("without direct copies, which only a privileged user can trap");
        return flags;
    }
    skip(text("userfaultfd: ", std::strerror(errno)));
}

class PageTrap {
public:
    PageTrap(const Buffer& page, int flags) : descriptor_(open_trap(flags)) {
        uffdio_api version{.api = UFFD_API, .features = 0, .ioctls = 0};
        uffdio_register trap{.range = {page.local().virtual_address, page.size},
                             .mode = UFFDIO_REGISTER_MODE_MISSING,
                             .ioctls = 0};
        CHECK(madvise(page.data, page.size, MADV_DONTNEED) == 0);
        CHECK(ioctl(descriptor_, UFFDIO_API, &version) == 0);
        CHECK(ioctl(descriptor_, UFFDIO_REGISTER, &trap) == 0);
    }
    PageTrap(const PageTrap&) = delete;
    PageTrap& operator=(const PageTrap&) = delete;
    // This lets the store go on. ThreadSanitizer did not see the descriptor opened, so its close()
    // could report a race with the number's last owner, and that report waits for the held thread.
    ~PageTrap() { syscall(SYS_close, descriptor_); }

    void await_store() const { CHECK(becomes_ready(descriptor_)); }

private:
    int descriptor_;
};

void trap_the_tail_of(Op op) {
    const int trap_flags = choose_trap_flags();
    Pair pair;
    const auto page = static_cast<size_t>(getpagesize());
    const Buffer arena = (op == Op::read ? pair.a : pair.b).buffer(mib + page);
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
            const PageTrap trap(arena.slice(mib, page), trap_flags);
            initiator.emplace([&] {
                pair.client.perform(
                    {op, op == Op::read ? to : from, (op == Op::read ? from : to).remote()});
            });
            trap.await_store();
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
