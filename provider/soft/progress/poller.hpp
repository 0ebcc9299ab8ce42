// The completion source of one EVD. Its consumer polls the connections that have lately been busy.
// The others are left to the progress threads, so idle connections cost a poll nothing.
#pragma once

#include "provider/core/spi/transport.hpp"
#include "provider/soft/intrusive_list.hpp"
#include "provider/soft/progress/policy.hpp"

namespace dapple::soft {

class Driver;
class Poller;

// A connection's membership of one poller's set.
struct PollEntry : ListNode {
    Driver* driver = nullptr;
    Poller* poller = nullptr;

    Relaxed<bool> listed{false};  // written under the endpoint's lock

    // These are written under the EVD's lock.
    Relaxed<bool> has_sleeper{false};
    uint8_t descriptor_index = 0;
    uint32_t arrivals_at_tick = 0;
    uint32_t activity_at_sweep = 0;
    uint32_t traffic_at_sleep = 0;
};

// Unless a method says otherwise, it needs the EVD's lock. fast_path.hpp derives the class that
// implements poll().
class Poller : public CompletionSource {
public:
    explicit Poller(EventQueue& queue) noexcept : queue_(queue) {}

    void set_has_cno(bool has_cno) override;
    void set_cno_polling(bool polling) noexcept override;
    size_t prepare_sleep(std::span<pollfd> descriptors) noexcept override;
    void finish_sleep(std::span<const pollfd> descriptors) noexcept override;

    // Polls every connection in the set. Those whose link is a `FastLink` are polled inline.
    template <typename FastLink>
    Advice poll_set() noexcept;

    // Needs the endpoint's lock as well.
    void remove(PollEntry& entry) noexcept;

    // -- Under the endpoint's lock alone

    void add(PollEntry& entry) noexcept;
    // Polls the set but for `caller`, if this thread is the one that polls it.
    void poll_during_post(const Driver& caller) noexcept;
    // Waits for `caller`'s peer to take a request, unless the consumer has a stream to serve.
    void wait_in_post(Driver& caller) noexcept;

    // -- With no lock

    EventQueue& queue() const noexcept { return queue_; }
    bool has_several() const noexcept { return entries_.size() > 1; }
    uint32_t polls() const noexcept { return polls_; }
    // Whether the consumer is working through the events of several busy connections.
    bool serves_stream() const noexcept { return has_several() && stream_.is_established(); }
    // Whether such a consumer has replied so lately that it is taken to be still at work.
    bool is_amid_stream(Clock::time_point now) const noexcept {
        // A poll of the whole set, or a progress thread's turn for each, may take this long.
        constexpr auto longest_pause = std::chrono::microseconds(500);
        return serves_stream() && now - last_reply_.get() < longest_pause;
    }
    uintptr_t polling_thread() const noexcept { return polling_thread_; }
    // Completions must arrive although nobody polls, since the consumer waits on a CNO.
    bool needs_thread() const noexcept { return needs_thread_; }
    bool is_asleep() const noexcept { return asleep_; }
    // Whether the consumer is in a poll, or was less than `within` ago.
    bool is_polling(Clock::time_point now, Clock::duration within) const noexcept {
        return in_long_poll_ || now - last_seen_.get() < within;
    }

private:
    void merge_added() noexcept {
        if (added_.load() != nullptr) [[unlikely]]
            merge_added_slow();
    }
    [[gnu::cold]] void merge_added_slow() noexcept;
    [[gnu::noinline]] void poll_one(Driver& driver, bool has_input) noexcept;
    template <typename Select, typename Serve>
    int32_t poll_carriers(Select&& select, Serve&& serve) noexcept;
    [[gnu::noinline]] void poll_by_carrier() noexcept;
    [[gnu::noinline]] Advice tick() noexcept;
    Advice begin_yield() noexcept;
    void sweep() noexcept;
    void update_needs_thread() noexcept;

    // The consumer may spend long on each arrival, so one counts as this many polls toward a tick.
    static constexpr int32_t arrival_weight = 8;

    EventQueue& queue_;
    IntrusiveList<PollEntry> entries_;
    std::atomic<ListNode*> added_{nullptr};  // newest first
    int32_t polls_until_tick_ = -1;
    int32_t tick_interval_ = 1;
    Relaxed<uint32_t> polls_{0};
    uint32_t arrivals_ = 0;  // since the last tick

    Relaxed<bool> in_long_poll_{false};
    Relaxed<Clock::time_point> last_seen_;
    Relaxed<uintptr_t> polling_thread_{0};
    Clock::time_point polling_since_;
    Clock::time_point last_sweep_;
    YieldPolicy yield_;
    EventStream stream_;
    Relaxed<Clock::time_point> last_reply_;  // the last post that stream_ has noted

    bool has_cno_ = false;
    bool cno_polls_ = false;
    // Each of these is stored before the set is read, and add() is followed by a load of them, so
    // that a connection which joins at that moment is not missed.
    std::atomic<bool> needs_thread_{false};
    std::atomic<bool> asleep_{false};
};

}  // namespace dapple::soft
