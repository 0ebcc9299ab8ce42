// This library is preloaded into uDAPL's programs to order one side's steps after the other's.
// Each environment variable names a file to create or to wait for, and is ignored if it is not set.
#include <dat2/udat.h>
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "tests/support/os/interpose.hpp"

namespace {

void open_gate(const char* variable) {
    if (const char* file = std::getenv(variable)) close(creat(file, 0644));
}

// The harness ends a program that waits too long.
void pass_gate(const char* variable) {
    const char* file = std::getenv(variable);
    while (file != nullptr && access(file, F_OK) != 0) usleep(10'000);
}

}  // namespace

INTERPOSED dat_psp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd,
                          DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* psp) {
    const DAT_RETURN code = REAL(dat_psp_create)(ia, qualifier, evd, flags, psp);
    open_gate("CREATE_WHEN_LISTENING");
    return code;
}

INTERPOSED dat_psp_free(DAT_PSP_HANDLE psp) {
    open_gate("CREATE_WHEN_DONE");
    pass_gate("FREE_AFTER");
    return REAL(dat_psp_free)(psp);
}

INTERPOSED dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                          DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data, DAT_QOS qos,
                          DAT_CONNECT_FLAGS flags) {
    pass_gate("CONNECT_AFTER");
    return REAL(dat_ep_connect)(ep, address, qualifier, timeout, size, data, qos, flags);
}

INTERPOSED dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
                        DAT_EVENT* event, DAT_COUNT* more) {
    static std::atomic<uint64_t> completions;
    static const auto real = REAL(dat_evd_wait);
    const DAT_RETURN code = real(evd, timeout, threshold, event, more);
    if (code == DAT_SUCCESS && event->event_number == DAT_DTO_COMPLETION_EVENT &&
        ++completions == 2) {
        open_gate("CREATE_AT_SECOND_COMPLETION");
    }
    return code;
}

INTERPOSED dat_ep_disconnect(DAT_EP_HANDLE ep, DAT_CLOSE_FLAGS flags) {
    pass_gate("DISCONNECT_AFTER");
    const DAT_RETURN code = REAL(dat_ep_disconnect)(ep, flags);
    open_gate("CREATE_WHEN_DISCONNECTED");
    return code;
}
