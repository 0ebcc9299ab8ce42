// Reads a device's asynchronous events, and reports the loss of the device. Methods run under the
// control lock unless their comment says otherwise.
#pragma once

#include <unordered_set>

#include "provider/verbs/device.hpp"

namespace dapple::verbs {

// The qp_context, cq_context or srq_context of each verbs object points to one of these.
class AsyncEventHandler {
public:
    // This may run during another object's teardown, so it only records the event and starts
    // timers.
    virtual void on_async_event(ibv_event_type type) noexcept = 0;

protected:
    ~AsyncEventHandler() = default;
};

class AsyncEvents : NonCopyable {
public:
    // While a Subscription exists, its timer is started whenever the device or a CQ fails.
    class Subscription : NonCopyable {
    public:
        Subscription(AsyncEvents& events, Timer& state_check)
            : events_(events), state_check_(state_check) {
            events_.state_checks_.insert(&state_check_);
        }
        ~Subscription() { events_.state_checks_.erase(&state_check_); }

    private:
        AsyncEvents& events_;
        Timer& state_check_;
    };

    AsyncEvents(TransportOwner& owner, const Device& device);

    void dispatch_pending() noexcept;

    void lose_device() noexcept;
    bool device_lost() const noexcept { return device_lost_; }
    // Any thread may call this, under any lock.
    void report_failed_cq() noexcept;

private:
    void dispatch(const ibv_async_event& event) noexcept;

    TransportOwner& owner_;
    const Device& device_;
    bool device_lost_ = false;
    std::unordered_set<Timer*> state_checks_;
    Timer start_state_checks_;
    Watch watch_;
};

}  // namespace dapple::verbs
