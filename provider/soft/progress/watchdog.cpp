#include "provider/soft/progress/watchdog.hpp"

#include <sys/epoll.h>

#include "dat/common/status.hpp"
#include "provider/core/sys/timerfd.hpp"

namespace dapple::soft {

void Watchdog::prepare() {
    if (timer_) return;
    task_.emplace(threads_, Task::Kind::brief, [this](uint32_t /*events*/) {
        tick();
        return false;
    });
    Descriptor timer = open_timerfd();
    if (!task_->watch(timer.get(), EPOLLIN)) fail_errno("watch a timer");
    timer_ = std::move(timer);
}

void Watchdog::add(Client& client) noexcept {
    std::unique_lock guard(lock_);
    clients_.push_back(client);
    const bool was_running = std::exchange(running_, true);
    guard.unlock();
    if (!was_running) start_timer();
}

void Watchdog::remove(Client& client) noexcept {
    const std::lock_guard guard(lock_);
    clients_.remove(client);
}

void Watchdog::tick() noexcept {
    std::unique_lock guard(lock_);
    const Clock::time_point now = Clock::now();
    clients_.for_each([now](Client& client) { client.review(now); });
    const bool runs_on = running_ = !clients_.empty();
    guard.unlock();
    if (runs_on) start_timer();
}

void Watchdog::start_timer() noexcept {
    const Clock::time_point now = Clock::now();
    set_timerfd(timer_, now - now.time_since_epoch() % period + period);
}

// Each client is moved to the back before it is called, since the call may or may not remove it.
void Watchdog::flush_before_exit() noexcept {
    for (size_t left = clients_.size(); left != 0 && lock_soon(lock_); --left) {
        Client* const client = clients_.empty() ? nullptr : &clients_.front();
        if (client != nullptr) {
            clients_.remove(*client);
            clients_.push_back(*client);
        }
        lock_.unlock();
        if (client != nullptr) client->flush_before_exit();
    }
}

}  // namespace dapple::soft
