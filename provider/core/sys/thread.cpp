#include "provider/core/sys/thread.hpp"

#include <pthread.h>

#include <csignal>
#include <system_error>

#include "dat/common/status.hpp"
#include "provider/core/sys/basics.hpp"

namespace dapple {
namespace {

class SignalsBlocked : Pinned {
public:
    SignalsBlocked() noexcept {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &previous_);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

private:
    sigset_t previous_{};
};

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
    const SignalsBlocked inherited;
    try {
        return std::thread([name, body = std::move(body)] {
            pthread_setname_np(pthread_self(), name);
            body();
        });
    } catch (const std::system_error& problem) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY),
             "cannot start a thread: %s; check ulimit -u", problem.what());
    }
}

}  // namespace dapple
