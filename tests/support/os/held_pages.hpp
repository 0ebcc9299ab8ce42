// Holds whoever touches a page, through userfaultfd, for as long as a test needs.
#pragma once

#include "tests/support/buffer.hpp"

namespace dapple::test {

// Only a privileged user may hold the kernel's accesses.
enum class Accesses { user_mode, user_mode_and_kernel };

// Skips the test if the kernel refuses. The descriptor serves the process that opened it.
int open_userfaultfd(Accesses held);

// Holds the kernel's accesses if it may. Otherwise it turns direct copies off, so that the library
// makes every access itself. Call it before an IA is open.
int open_userfaultfd_for_every_copy();

// Every access to these pages waits until this object's end, and then finds zeros.
class HeldPages {
public:
    HeldPages(int faults, const Buffer& pages);
    HeldPages(const HeldPages&) = delete;
    HeldPages& operator=(const HeldPages&) = delete;
    ~HeldPages();

    void await_fault(const Buffer& page) const;

private:
    int faults_;
    Buffer pages_;
};

}  // namespace dapple::test
