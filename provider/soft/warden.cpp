#include "provider/soft/warden.hpp"

#include "provider/soft/connection.hpp"

namespace dapple::soft {
namespace {

// With the 200 µs for which a poll counts as recent, a lease outlasts its poller by at most 1 ms.
constexpr auto round_interval = std::chrono::microseconds(800);

}  // namespace

void Warden::watch(Ward& ward) noexcept {
    wards_.join(ward);
    keep_running();
}

void Warden::keep_running() noexcept {
    if (!running_.exchange(true)) timer_.start(round_interval);
}

void Warden::make_round() noexcept {
    // Before looking at the roster: whoever joins later finds the timer stopped, and starts it.
    running_ = false;
    wards_.absorb();
    const Clock::time_point now = Clock::now();
    wards_.for_each([&](const Ward& ward) { ward.connection->review_lease(now); });
    if (wards_.size() != 0) keep_running();
}

void Warden::settle_debts() noexcept {
    wards_.absorb();
    wards_.for_each([](const Ward& ward) { ward.connection->settle_debts(); });
}

}  // namespace dapple::soft
