// Holds whoever touches a page, through userfaultfd, for as long as a test needs.
#include "tests/support/os/held_pages.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

int try_userfaultfd(Accesses held) {
    const int mode = held == Accesses::user_mode ? UFFD_USER_MODE_ONLY : 0;
    const auto faults = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | mode));
    uffdio_api api{.api = UFFD_API, .features = 0, .ioctls = 0};
    if (faults >= 0) CHECK(ioctl(faults, UFFDIO_API, &api) == 0);
    return faults;
}

uffdio_range range_of(const Buffer& pages) { return {pages.local().virtual_address, pages.size}; }

}  // namespace

int open_userfaultfd(Accesses held) {
    const int faults = try_userfaultfd(held);
    if (faults >= 0) return faults;
    skip(text("no userfaultfd", held == Accesses::user_mode ? "" : " for the kernel's accesses",
              ": ", std::strerror(errno)));
}

int open_userfaultfd_for_every_copy() {
    if (const int faults = try_userfaultfd(Accesses::user_mode_and_kernel); faults >= 0)
        return faults;
    const int faults = open_userfaultfd(Accesses::user_mode);
    set_setting("DAPL_SHM_DIRECT", "off");
    note("without direct copies, which only a privileged user can trap");
    return faults;
}

HeldPages::HeldPages(int faults, const Buffer& pages) : faults_(faults), pages_(pages) {
    CHECK(madvise(pages.data, pages.size, MADV_DONTNEED) == 0);
    uffdio_register request{
        .range = range_of(pages), .mode = UFFDIO_REGISTER_MODE_MISSING, .ioctls = 0};
    CHECK(ioctl(faults_, UFFDIO_REGISTER, &request) == 0);
}

HeldPages::~HeldPages() {
    uffdio_range range = range_of(pages_);
    ioctl(faults_, UFFDIO_UNREGISTER, &range);
}

void HeldPages::await_fault(const Buffer& page) const {
    uffd_msg message{};
    while (message.arg.pagefault.address != range_of(page).start) {
        if (!becomes_ready(faults_)) fail("nothing touched the held page");
        // A fault that a signal has interrupted is withdrawn, and comes again.
        CHECK(read(faults_, &message, sizeof message) > 0 || errno == EAGAIN);
    }
}

}  // namespace dapple::test
