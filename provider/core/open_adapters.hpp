// The IAs that this library has open, for what concerns them all: sharing an async EVD, fork and
// exit. Its lock lies below the control locks.
#pragma once

#include "provider/core/ia.hpp"

namespace dapple {

class OpenAdapters {
public:
    // Once, before any descriptor is opened.
    static void watch_for_forks();

    // `async_evd` is an EVD of this or another open IA, or DAT_EVD_ASYNC_EXISTS.
    static void add(Ia& ia, DAT_EVD_HANDLE async_evd);
    // Any IA that shares one of its EVDs loses it.
    static void remove(Ia& ia) noexcept;
    // Whether an IA other than `except` reports to `evd`.
    static bool report_to(const Evd& evd, const Ia* except = nullptr) noexcept;

    static void process_exiting() noexcept;

private:
    static Evd& find_async_evd(const Ia& ia, DAT_EVD_HANDLE handle);
};

}  // namespace dapple
