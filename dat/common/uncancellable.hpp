// Defers pthread_cancel for the length of a scope.
#pragma once

#include <pthread.h>

namespace dapple {

// A thread that is cancelled halfway through a control call would leave it half done, and one that
// is cancelled inside a noexcept function would end the process.
class Uncancellable {
public:
    Uncancellable() noexcept { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
    Uncancellable(const Uncancellable&) = delete;
    Uncancellable& operator=(const Uncancellable&) = delete;
    ~Uncancellable() { pthread_setcancelstate(previous_, nullptr); }

private:
    int previous_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace dapple
