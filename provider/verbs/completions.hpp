// The completion queues (CQs) of one EVD, and their completion channel.
//
// A consumer that dequeues polls the CQs itself, and one that waits sleeps on the channel. The
// reactor watches the same channel, so that a failure is noticed even if no consumer polls. Under
// traffic the reactor polls only on a timer, unless a CNO or a draining connection needs each
// completion at once.
#pragma once

#include <array>
#include <list>
#include <vector>

#include "provider/verbs/async_events.hpp"
#include "provider/verbs/wr_context.hpp"

namespace dapple::verbs {

class Completions final : public CompletionSource {
    struct Cq;

public:
    // Reserves entries in one CQ for all the completions of one work queue, so that the CQ cannot
    // overrun. Before destroying it, its owner must destroy the queue pair and call collect().
    class Reservation : dapple::NonCopyable {
    public:
        Reservation(Completions& completions, uint32_t entries);
        ~Reservation();

        void grow_to(uint32_t entries);
        Completions& completions() const noexcept { return completions_; }
        ibv_cq* cq() const noexcept;
        bool failed() const noexcept;

    private:
        Completions& completions_;
        uint32_t entries_;
        Cq& cq_;
    };

    // While an EagerPolling exists, the reactor collects each completion as it arrives.
    class EagerPolling : dapple::NonCopyable {
    public:
        explicit EagerPolling(Completions& completions) noexcept;
        ~EagerPolling();

    private:
        Completions& completions_;
    };

    Completions(Reactor& reactor, const Device& device, AsyncEvents& async, EventQueue& events);

    static Completions& of(EventQueue& events) noexcept {
        return static_cast<Completions&>(*events.source());
    }

    // Takes the EVD's lock and delivers everything that has completed.
    void collect() noexcept;
    // The same, unless the lock is not to be had within `limit`.
    void try_collect(Clock::duration limit) noexcept {
        if (evd_lock().try_lock_for(limit)) events_.append_batch_and_unlock([this] { poll(); });
    }
    BiasedLock& evd_lock() noexcept { return events_.lock(); }

    void set_has_cno(bool has_cno) override;
    Advice poll() noexcept override { return poll(events_); }
    // Polls the Completions of `events`. It looks them up twice, so that a caller that keeps
    // `events` has no other register to save across the driver's call.
    static Advice poll(EventQueue& events) noexcept {
        Completions& self = of(events);
        const int count = self.poll_only_cq_(self.only_cq_, batch_size, self.batch_.data());
        if (count != 0) of(events).finish_poll(count);
        return Advice::carry_on;
    }
    size_t prepare_sleep(std::span<pollfd> descriptors) noexcept override;
    void finish_sleep(std::span<const pollfd> descriptors) noexcept override;

private:
    struct Cq final : AsyncEventHandler {
        explicit Cq(AsyncEvents& events) : async(events) {}
        static Cq& of(const ibv_cq& cq) noexcept {
            return static_cast<Cq&>(*static_cast<AsyncEventHandler*>(cq.cq_context));
        }
        void on_async_event(ibv_event_type) noexcept override { fail(); }
        void fail() noexcept;

        AsyncEvents& async;
        CqHandle handle;
        uint32_t size = 0;
        uint32_t reserved = 0;
        std::atomic<bool> failed{false};
        // This stays true until the CQ's event has been read. The EVD's lock guards it.
        bool armed = false;
    };

    static constexpr int batch_size = 16;

    enum class Waiter : uint8_t { none, on_channel, without_channel };

    // ---- Under the control lock

    Cq& find_cq(uint32_t entries);
    bool grow(Cq& cq, uint32_t more) noexcept;
    Cq& add_cq(uint32_t entries);
    void remove_if_unused(Cq& cq) noexcept;
    uint32_t next_size(uint64_t needed, uint64_t present) const noexcept;
    void on_readable() noexcept;
    void on_poll_timer() noexcept;

    // ---- Under the EVD's lock

    static int skip_poll(ibv_cq*, int, ibv_wc*) noexcept { return 1; }
    void finish_poll(int count) noexcept;
    void poll_each() noexcept;
    bool drain(ibv_cq* cq, int count) noexcept;
    void stop_polling(ibv_cq* cq) noexcept;
    void update_only_cq() noexcept;
    bool eager() const noexcept;
    void take_notifications() noexcept;
    bool arm() noexcept;
    void arm_and_poll() noexcept;
    void poll_later() noexcept;

    EventQueue& events_;
    const Device& device_;
    AsyncEvents& async_;
    // The channel is opened together with the first CQ.
    ForkSafeHandle<ibv_comp_channel, close_completion_channel> channel_;
    std::list<Cq> cqs_;

    // ---- Guarded by the EVD's lock

    std::vector<ibv_cq*> polled_;
    // This is the CQ in polled_ if there is exactly one, as there nearly always is, or else null.
    ibv_cq* only_cq_ = nullptr;
    // This is the driver's function or, without only_cq_, one that leaves all to finish_poll().
    decltype(ibv_context_ops::poll_cq) poll_only_cq_ = skip_poll;
    // This is the channel's descriptor, or -1 if there is no channel or its device is gone.
    int descriptor_ = -1;
    Waiter waiter_ = Waiter::none;
    bool has_cno_ = false;
    uint32_t eager_pollers_ = 0;
    bool poll_timer_running_ = false;
    bool warned_of_arming_ = false;
    Clock::time_point last_poll_;

    // This is set when a poll finds completions, and cleared by the reactor.
    Relaxed<bool> found_completions_{false};

    // This is a member so that a poll needs no stack frame. The EVD's lock guards it.
    std::array<ibv_wc, batch_size> batch_;

    Timer poll_timer_;
    Watch watch_;
};

}  // namespace dapple::verbs
