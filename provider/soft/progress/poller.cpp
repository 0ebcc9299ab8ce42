#include "provider/soft/progress/poller.hpp"

#include "provider/soft/progress/driver.hpp"

namespace dapple::soft {
namespace {

using namespace std::chrono_literals;

// Reading the clock costs as much as four idle polls of a ring, and little beside a system call.
constexpr int32_t longest_tick_interval = 64;
constexpr int32_t system_call_weight = 16;
// Up to this many connections stay in the set however idle they are.
constexpr size_t few_connections = 2;

}  // namespace

// ---- The set

void Poller::add(PollEntry& entry) noexcept {
    entry.listed = true;
    entry.next = added_.load(std::memory_order_relaxed);
    while (!added_.compare_exchange_weak(entry.next, &entry)) {
    }
}

void Poller::merge_added_slow() noexcept {
    for (ListNode* node = added_.exchange(nullptr); node != nullptr;) {
        entries_.push_back(static_cast<PollEntry&>(*std::exchange(node, node->next)));
    }
}

void Poller::remove(PollEntry& entry) noexcept {
    if (!entry.listed) return;
    merge_added();
    entries_.remove(entry);
    entry.listed = false;
}

// One busy connection among idle ones should be polled as if it were alone.
void Poller::sweep() noexcept {
    const bool crowded = entries_.size() > few_connections;
    entries_.for_each([&](PollEntry& entry) {
        Driver& driver = *entry.driver;
        const uint32_t activity = driver.activity();
        const bool idle = std::exchange(entry.activity_at_sweep, activity) == activity;
        if (!driver.is_open() || (idle && crowded)) driver.leave(entry);
    });
}

// ---- Polling

void Poller::poll_one(Driver& driver, bool has_input) noexcept {
    if (!has_input && !driver.has_output()) return;
    in_long_poll_ = true;
    const bool productive = driver.poll(&queue_, has_input);
    in_long_poll_ = false;
    if (!productive) return;
    ++arrivals_;
    polls_until_tick_ = -1;  // that may have taken long
}

// Each run of neighbours with one carrier is polled by one call to it. Returns the number of calls.
template <typename Select, typename Serve>
int32_t Poller::poll_carriers(Select&& select, Serve&& serve) noexcept {
    std::array<Driver*, Carrier::max_poll_batch> drivers;
    std::array<Link*, Carrier::max_poll_batch> links;
    std::array<bool, Carrier::max_poll_batch> ready;
    size_t count = 0;
    int32_t calls = 0;
    const auto poll_batch = [&] {
        drivers[0]->carrier().poll(std::span(links).first(count), ready);
        for (size_t i = 0; i < count; ++i) serve(*drivers[i], ready[i]);
        ++calls;
        count = 0;
    };
    entries_.for_each([&](const PollEntry& entry) {
        Driver& driver = *entry.driver;
        if (!select(driver) || !driver.is_open()) return;
        if (count != 0 && (count == links.size() || &driver.carrier() != &drivers[0]->carrier())) {
            poll_batch();
        }
        drivers[count] = &driver;
        links[count++] = &driver.link();
    });
    if (count != 0) poll_batch();
    return calls;
}

void Poller::poll_by_carrier() noexcept {
    const int32_t calls =
        poll_carriers([](const Driver& driver) { return driver.fast_link() == nullptr; },
                      [this](Driver& driver, bool has_input) { poll_one(driver, has_input); });
    polls_until_tick_ -= calls * system_call_weight;
}

// The events are pushed and not appended, so that the dequeue which takes them polls the whole set.
void Poller::poll_during_post(const Driver& caller) noexcept {
    if (!has_several() || polling_thread_ != current_thread()) return;
    const std::unique_lock guard(queue_.lock(), std::try_to_lock);
    if (!guard) return;
    poll_carriers(
        [&](const Driver& driver) { return &driver != &caller && driver.fast_link() != nullptr; },
        [](Driver& driver, bool has_input) {
            if (has_input) driver.poll_for_post();
        });
}

void Poller::wait_in_post(Driver& caller) noexcept {
    const uint32_t events_before = queue_.size();
    bool overlapped = events_before != 0;
    while (caller.pickup_is_pending()) {
        overlapped = queue_.has_events();
        if ((overlapped && serves_stream()) || !caller.check_pickup()) break;
    }
    stream_.note({events_before, queue_.size(), polls_, overlapped});
    last_reply_ = Clock::now();
}

// Does everything that needs the clock, once in up to longest_tick_interval polls.
CompletionSource::Advice Poller::tick() noexcept {
    constexpr auto sweep_interval = 1ms;
    constexpr auto longest_gap = 10us;
    const Clock::time_point now = Clock::now();
    const Clock::duration interval = now - last_seen_.get();
    last_seen_ = now;
    polling_thread_ = current_thread();
    // A consumer that polls slowly, or polls many connections, must still be seen to poll.
    const bool steady = interval < longest_gap;
    tick_interval_ = steady ? std::min(2 * tick_interval_, longest_tick_interval) : 1;
    polls_until_tick_ = tick_interval_ - 1;
    if (interval > poll_grace / 2) polling_since_ = now;

    bool thread_needs_cpu = false;
    entries_.for_each([&](PollEntry& entry) {
        thread_needs_cpu |= entry.driver->has_preempted_thread();
        const uint32_t arrivals = entry.driver->arrivals();
        const bool quiet = std::exchange(entry.arrivals_at_tick, arrivals) == arrivals;
        entry.driver->tick({now, quiet, steady, now - polling_since_ > poll_grace});
    });
    if (now - last_sweep_ > sweep_interval) {
        last_sweep_ = now;
        sweep();
    }
    const bool yield = yield_.advises_yield(now, interval, std::exchange(arrivals_, 0));
    return yield || thread_needs_cpu ? Advice::yield : Advice::carry_on;
}

// This follows the poll, so that the next tick times the yield and nothing else.
CompletionSource::Advice Poller::begin_yield() noexcept {
    last_seen_ = Clock::now();
    yield_.note_yield();
    polls_until_tick_ = 0;
    return Advice::yield;
}

// ---- Sleeping

size_t Poller::prepare_sleep(std::span<pollfd> descriptors) noexcept {
    last_seen_ = Clock::now();
    asleep_ = true;
    merge_added();
    size_t count = 0;
    entries_.for_each([&](PollEntry& entry) {
        pollfd* const free = count < descriptors.size() ? &descriptors[count] : nullptr;
        if (entry.driver->begin_sleep(entry, free)) {
            entry.descriptor_index = static_cast<uint8_t>(count++);
        }
    });
    return count;
}

void Poller::finish_sleep(std::span<const pollfd> descriptors) noexcept {
    last_seen_ = polling_since_ = Clock::now();
    asleep_.store(false, std::memory_order_relaxed);
    yield_.note_wake_up(last_seen_);
    entries_.for_each([&](PollEntry& entry) {
        if (!entry.has_sleeper) return;
        const pollfd& descriptor = descriptors[entry.descriptor_index];
        entry.driver->end_sleep(entry, static_cast<uint16_t>(descriptor.revents));
    });
}

void Poller::set_has_cno(bool has_cno) {
    const std::lock_guard guard(queue_.lock());
    has_cno_ = has_cno;
    update_needs_thread();
}

void Poller::set_cno_polling(bool polling) noexcept {
    cno_polls_ = polling;
    polling_since_ = Clock::now();
    update_needs_thread();
}

void Poller::update_needs_thread() noexcept {
    needs_thread_ = has_cno_ && !cno_polls_;
    if (!needs_thread_) return;
    merge_added();
    entries_.for_each([](PollEntry& entry) { entry.driver->begin_sleep(entry, nullptr); });
}

}  // namespace dapple::soft
