// Polling, notification and waiting. Sizing is in completion_room.cpp.
#include "provider/openib_cma/completions.hpp"

#include <sys/epoll.h>

#include <algorithm>

#include "dat/common/log.hpp"

namespace dapple::verbs {
namespace {

// Between the reactor's looks under traffic. A failure that nobody polls for waits at most two.
constexpr std::chrono::milliseconds rest_time(100);

}  // namespace

Completions::Completions(Reactor& reactor, const Device& device, AsyncEvents& async,
                         EventQueue& events)
    : events_(events),
      device_(device),
      async_(async),
      rest_(reactor, [this] { on_rested(); }),
      watch_(reactor, [this](uint32_t) { on_readable(); }) {}

void Completions::Cq::fail() noexcept {
    if (!failed.exchange(true)) async.report_failed_cq();
}

// ---- Polling

void Completions::poll_each() noexcept {
    Batch batch;
    for (size_t next = 0; next < polled_.size();) {
        ibv_cq* const cq = polled_[next];
        const int count = ibv_poll_cq(cq, batch_size, batch.data());
        if (count == 0 || drain(cq, batch, count)) ++next;
    }
}

// Goes on from a poll that gave `count`. What was in the CQ when it was armed raises no
// notification, so all of that must go. False if the CQ has left polled_.
bool Completions::drain(ibv_cq* cq, Batch& batch, int count) noexcept {
    drained_ = true;
    for (int left = cq->cqe; count >= 0; count = ibv_poll_cq(cq, batch_size, batch.data())) {
        for (const ibv_wc& completion : std::span(batch).first(count)) {
            Ticket::of(completion).sink->complete(completion, events_);
        }
        left -= count;
        if (count < batch_size || left <= 0) return true;
    }
    // Whatever it still holds will outlive its cookie.
    stop_polling(cq);
    Cq::of(*cq).fail();
    return false;
}

void Completions::stop_polling(ibv_cq* cq) noexcept {
    std::erase(polled_, cq);
    note_sole();
}

void Completions::collect() noexcept {
    events_.append_batch([this] { poll(); });
}

// ---- Notification

// False if a completion may come without a notification.
bool Completions::arm() noexcept {
    bool all = true;
    for (ibv_cq* cq : polled_) {
        Cq& record = Cq::of(*cq);
        if (record.armed) continue;
        const int problem = ibv_req_notify_cq(cq, 0);
        record.armed = problem == 0;
        if (record.armed) continue;
        all = false;
        // EIO is from a device that is gone, which is reported by itself.
        if (problem != EIO && !std::exchange(warned_of_arming_, true)) {
            log::warning("%s cannot notify of completions (errno %d); waits may take %d ms longer",
                         device_.name(), problem, static_cast<int>(2 * rest_time.count()));
        }
    }
    return all;
}

void Completions::take_notifications() noexcept {
    // A CQ is armed again only once its event has been read, so each has at most one.
    for (size_t left = std::max<size_t>(polled_.size(), 1); left != 0; --left) {
        ibv_cq* cq = nullptr;
        void* context = nullptr;
        if (ibv_get_cq_event(channel_.get(), &cq, &context) != 0) {
            if (errno == EAGAIN || errno == EINTR) return;
            // The device is gone, and its descriptor will stay readable.
            watch_.clear();
            descriptor_ = -1;
            return;
        }
        Cq::of(*cq).armed = false;
        ibv_ack_cq_events(cq, 1);
    }
}

// ---- A waiter

size_t Completions::prepare_sleep(std::span<pollfd> descriptors) noexcept {
    if (descriptor_ < 0) {
        waiter_ = Waiter::without_channel;
        return 0;
    }
    waiter_ = Waiter::on_channel;
    if (!arm()) rest();
    descriptors[0] = {.fd = descriptor_, .events = POLLIN, .revents = 0};
    return 1;
}

void Completions::finish_sleep(std::span<const pollfd> descriptors) noexcept {
    waiter_ = Waiter::none;
    const bool notified = !descriptors.empty() && descriptors[0].revents != 0;
    if (eager()) {
        if (notified || resting_) attend();
    } else if (notified) {
        take_notifications();
        rest();
    }
}

// ---- The reactor

bool Completions::eager() const noexcept {
    return unattended_ || hastes_ != 0 || waiter_ == Waiter::without_channel;
}

// Leaves every CQ empty, and either armed and watched or due for another look. Notifications are
// left to a sleeping waiter, which would miss them otherwise.
void Completions::attend() noexcept {
    if (descriptor_ >= 0 && waiter_ != Waiter::on_channel) take_notifications();
    const bool watchable = descriptor_ >= 0;
    const bool armed = watchable && arm();
    poll();
    drained_ = resting_ = false;
    if (watchable && !(armed && watch_.set(descriptor_, EPOLLIN))) rest();
}

void Completions::rest() noexcept {
    if (std::exchange(resting_, true)) return;
    watch_.clear();
    rest_.start(rest_time);
}

void Completions::on_readable() noexcept {
    events_.append_batch([this] {
        const Clock::time_point now = Clock::now();
        const bool busy = now - std::exchange(last_look_, now) < rest_time;
        if (waiter_ == Waiter::on_channel || (busy && !eager())) return rest();
        attend();
    });
}

void Completions::on_rested() noexcept {
    // A consumer is at work, and taking its lock would end its bias.
    if (drained_) {
        drained_ = false;
        return rest_.start(rest_time);
    }
    events_.append_batch([this] {
        last_look_ = Clock::now();
        attend();
    });
}

void Completions::set_has_cno(bool unattended) {
    events_.append_batch([&] {
        unattended_ = unattended;
        if (unattended) attend();
    });
}

Completions::Haste::Haste(Completions& completions) noexcept : completions_(completions) {
    completions_.events_.append_batch([this] {
        ++completions_.hastes_;
        completions_.attend();
    });
}

Completions::Haste::~Haste() {
    const std::lock_guard guard(completions_.events_.lock());
    --completions_.hastes_;
}

}  // namespace dapple::verbs
