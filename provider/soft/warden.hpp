// The progress thread's round of the connections that are leased to a polling consumer. It runs
// only while there are any, so an idle process has no timer (guarantee 9).
#pragma once

#include "provider/core/sys/reactor.hpp"
#include "provider/soft/roster.hpp"

namespace dapple::soft {

class Connection;

class Warden : NonCopyable {
public:
    struct Ward : Seat {
        Connection* connection = nullptr;
    };

    explicit Warden(Reactor& reactor) : timer_(reactor, [this] { make_round(); }) {}

    // Under the endpoint's lock.
    void watch(Ward& ward) noexcept;

    // -- Under the control lock

    void release(Ward& ward) noexcept { wards_.leave(ward); }
    // Ends every lease, and so sends everything that was being held back.
    void settle_debts() noexcept;

private:
    void make_round() noexcept;
    void keep_running() noexcept;

    Roster<Ward> wards_;
    std::atomic<bool> running_{false};
    Timer timer_;
};

}  // namespace dapple::soft
