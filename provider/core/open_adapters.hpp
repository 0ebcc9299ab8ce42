// The list of IAs that this library has open, used for sharing an async EVD, for fork and for exit.
// The list's lock is taken after any control lock.
#pragma once

#include "provider/core/ia.hpp"

namespace dapple {

class OpenAdapters {
public:
    // Installs the fork handlers. Call this before opening any descriptor.
    static void watch_for_forks();

    // `async_evd` is an EVD of this or another open IA, or DAT_EVD_ASYNC_EXISTS.
    static void add(Ia& ia, DAT_EVD_HANDLE async_evd);
    // Any other IA that uses an EVD of `ia` as its async EVD is left without one.
    static void remove(Ia& ia) noexcept;
    // Whether an IA other than `except` reports to `evd`.
    static bool report_to(const Evd& evd, const Ia* except = nullptr) noexcept;

    static void process_exiting() noexcept;

private:
    static Evd& find_async_evd(const Ia& ia, DAT_EVD_HANDLE handle);
};

}  // namespace dapple
