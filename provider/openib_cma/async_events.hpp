// A device's asynchronous events, and its loss. Under the control lock unless said otherwise.
#pragma once

#include <unordered_set>

#include "provider/openib_cma/device.hpp"

namespace dapple::verbs {

// What the context of a QP, CQ or SRQ points to.
class AsyncTarget {
public:
    // May run in the middle of another object's teardown, so it only takes note and starts timers.
    virtual void on_async_event(ibv_event_type type) noexcept = 0;

protected:
    ~AsyncTarget() = default;
};

class AsyncEvents : NonCopyable {
public:
    // While it exists, its timer is started whenever the device or a CQ fails.
    class Subscription : NonCopyable {
    public:
        Subscription(AsyncEvents& events, Timer& review) : events_(events), review_(review) {
            events_.reviews_.insert(&review_);
        }
        ~Subscription() { events_.reviews_.erase(&review_); }

    private:
        AsyncEvents& events_;
        Timer& review_;
    };

    AsyncEvents(TransportOwner& owner, const Device& device);

    void dispatch_pending() noexcept;

    void lose_device() noexcept;
    bool device_lost() const noexcept { return device_lost_; }
    // From any thread, under any lock.
    void report_failed_cq() noexcept;

private:
    void dispatch(const ibv_async_event& event) noexcept;

    TransportOwner& owner_;
    const Device& device_;
    bool device_lost_ = false;
    std::unordered_set<Timer*> reviews_;
    Timer start_reviews_;
    Watch watch_;
};

}  // namespace dapple::verbs
