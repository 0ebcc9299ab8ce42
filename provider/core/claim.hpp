// A consumer's control call may release the control lock while it waits (sys/control_wait.hpp). An
// event that the call has caused may then prompt another thread to reset or free the same object,
// or to close the IA. Those calls wait for the first one's claim to end.
#pragma once

#include "provider/core/sys/basics.hpp"

namespace dapple {

class Ia;
struct Handle;

// It is created and destroyed under the control lock. It never touches its subject, which may
// therefore be freed under it.
class Claim : NonCopyable {
public:
    // Waits until `subject` has no other claim. A null subject holds up only the IA's close.
    Claim(Ia& ia, const Handle* subject) noexcept;
    ~Claim();

    static bool exists(const Ia& ia, const Handle& subject) noexcept;
    static void wait_for_all(Ia& ia) noexcept;

private:
    Ia& ia_;
    const Handle* subject_;
    Claim* next_ = nullptr;
};

}  // namespace dapple
