// Polling, notification and waiting. The code that sizes the CQs is in cq_sizing.cpp.
#include "provider/verbs/completions.hpp"

#include <sys/epoll.h>

#include <algorithm>

#include "dat/common/log.hpp"
#include "dat/common/uncancellable.hpp"
#include "provider/verbs/queues/receive_queue.hpp"

namespace dapple::verbs {
namespace {

// Under traffic the reactor polls on a timer of this period, instead of at each notification. A
// failed completion that no consumer polls for is found within two periods.
constexpr std::chrono::milliseconds poll_interval(100);

}  // namespace

Completions::Completions(Reactor& reactor, const Device& device, AsyncEvents& async,
                         EventQueue& events)
    : events_(events),
      device_(device),
      async_(async),
      poll_timer_(reactor, [this] { on_poll_timer(); }),
      watch_(reactor, [this](uint32_t) { on_readable(); }) {}

void Completions::Cq::fail() noexcept {
    if (!failed.exchange(true)) async.report_failed_cq();
}

// ---- Polling

void Completions::finish_poll(int count) noexcept {
    if (only_cq_ == nullptr) return poll_each();
    drain(only_cq_, count);
}

void Completions::poll_each() noexcept {
    for (size_t next = 0; next < polled_.size();) {
        ibv_cq* const cq = polled_[next];
        const int count = ibv_poll_cq(cq, batch_size, batch_.data());
        if (count == 0 || drain(cq, count)) ++next;
    }
}

// Delivers the `count` completions in batch_, and then the rest of the CQ. The CQ must be emptied,
// because entries that were in it when it was armed raise no notification. Returns false if the
// poll failed and the CQ was removed from polled_.
bool Completions::drain(ibv_cq* cq, int count) noexcept {
    found_completions_ = true;
    EventQueue& held = events_;
    for (int left = cq->cqe; count >= 0; count = ibv_poll_cq(cq, batch_size, batch_.data())) {
        held.merge_pushed();
        for (const ibv_wc& completion : std::span(batch_).first(count)) {
            if (ReceiveQueue::is_tagged(completion)) {
                ReceiveQueue::complete_tagged(completion, held);
            } else {
                WrContext::of(completion).handler->complete(completion, held);
            }
        }
        left -= count;
        if (count < batch_size || left <= 0) return true;
    }
    // The CQ is never polled again, because its remaining entries will point to flushed cookies.
    stop_polling(cq);
    Cq::of(*cq).fail();
    return false;
}

void Completions::stop_polling(ibv_cq* cq) noexcept {
    std::erase(polled_, cq);
    update_only_cq();
}

void Completions::update_only_cq() noexcept {
    only_cq_ = polled_.size() == 1 ? polled_.front() : nullptr;
    poll_only_cq_ = only_cq_ != nullptr ? only_cq_->context->ops.poll_cq : skip_poll;
}

void Completions::collect() noexcept {
    events_.append_batch([this] { poll(); });
}

// ---- Notification

// Arms every CQ. Returns false if one could not be armed, and so may complete work silently.
bool Completions::arm() noexcept {
    bool all = true;
    for (ibv_cq* cq : polled_) {
        Cq& record = Cq::of(*cq);
        if (record.armed) continue;
        // A driver may arm a CQ with write(2), which is a cancellation point.
        const Uncancellable uncancellable;
        const int problem = ibv_req_notify_cq(cq, 0);
        record.armed = problem == 0;
        if (record.armed) continue;
        all = false;
        // EIO means that the device is gone, which AsyncEvents reports.
        if (problem != EIO && !std::exchange(warned_of_arming_, true)) {
            log::warning("%s cannot notify of completions (errno %d); waits may take %d ms longer",
                         device_.name(), problem, static_cast<int>(2 * poll_interval.count()));
        }
    }
    return all;
}

void Completions::take_notifications() noexcept {
    // ibv_get_cq_event calls read(2), which is a cancellation point.
    const Uncancellable uncancellable;
    // A CQ is armed again only after its event has been read, so each CQ has at most one event.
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
    if (!arm()) poll_later();
    descriptors[0] = {.fd = descriptor_, .events = POLLIN, .revents = 0};
    return 1;
}

void Completions::finish_sleep(std::span<const pollfd> descriptors) noexcept {
    waiter_ = Waiter::none;
    const bool notified = !descriptors.empty() && descriptors[0].revents != 0;
    if (eager()) {
        if (notified || poll_timer_running_) arm_and_poll();
    } else if (notified) {
        take_notifications();
        poll_later();
    }
}

// ---- The reactor

bool Completions::eager() const noexcept {
    return has_cno_ || eager_pollers_ != 0 || waiter_ == Waiter::without_channel;
}

// Empties every CQ, and then either watches the channel or starts the poll timer. While a waiter
// sleeps on the channel, its events are left unread, because the waiter would miss them.
void Completions::arm_and_poll() noexcept {
    if (descriptor_ >= 0 && waiter_ != Waiter::on_channel) take_notifications();
    const bool watchable = descriptor_ >= 0;
    const bool armed = watchable && arm();
    poll();
    found_completions_ = poll_timer_running_ = false;
    if (watchable && !(armed && watch_.set(descriptor_, EPOLLIN))) poll_later();
}

void Completions::poll_later() noexcept {
    if (std::exchange(poll_timer_running_, true)) return;
    watch_.clear();
    poll_timer_.start(poll_interval);
}

void Completions::on_readable() noexcept {
    events_.append_batch([this] {
        const Clock::time_point now = Clock::now();
        const bool busy = now - std::exchange(last_poll_, now) < poll_interval;
        if (waiter_ == Waiter::on_channel || (busy && !eager())) return poll_later();
        arm_and_poll();
    });
}

void Completions::on_poll_timer() noexcept {
    // A consumer is polling, so the reactor need not. Taking the EVD's lock would also cost that
    // consumer the lock's bias.
    if (found_completions_) {
        found_completions_ = false;
        return poll_timer_.start(poll_interval);
    }
    events_.append_batch([this] {
        last_poll_ = Clock::now();
        arm_and_poll();
    });
}

void Completions::set_has_cno(bool has_cno) {
    events_.append_batch([&] {
        has_cno_ = has_cno;
        if (has_cno) arm_and_poll();
    });
}

Completions::EagerPolling::EagerPolling(Completions& completions) noexcept
    : completions_(completions) {
    completions_.events_.append_batch([this] {
        ++completions_.eager_pollers_;
        completions_.arm_and_poll();
    });
}

Completions::EagerPolling::~EagerPolling() {
    const std::lock_guard guard(completions_.events_.lock());
    --completions_.eager_pollers_;
}

}  // namespace dapple::verbs
