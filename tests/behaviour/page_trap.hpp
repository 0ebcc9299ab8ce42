// Holds whoever touches a page, through userfaultfd, for as long as a test needs.
#pragma once

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

#include "tests/support/scenario.hpp"

namespace dapple::test {

inline int open_trap(int flags) {
    return static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | flags));
}

// Holding the kernel takes privilege. Without it, only the library's own accesses can be tested.
inline int choose_trap_flags() {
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
    // This lets the access go on. ThreadSanitizer did not see the descriptor opened, so its close()
    // could report a race with the number's last owner, and that report waits for the held thread.
    ~PageTrap() { syscall(SYS_close, descriptor_); }

    void await_access() const { CHECK(becomes_ready(descriptor_)); }

private:
    int descriptor_;
};

}  // namespace dapple::test
