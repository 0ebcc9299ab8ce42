// The completion queues behind one EVD, and who looks at them.
//
// A consumer that polls reads them itself, and one that waits sleeps on their completion channel.
// The reactor watches the same channel, so that a failure is noticed although nobody polls; under
// traffic it looks only now and then, unless a CNO or a closing connection depends on it.
#pragma once

#include <array>
#include <list>
#include <vector>

#include "provider/openib_cma/async_events.hpp"
#include "provider/openib_cma/ticket.hpp"

namespace dapple::verbs {

class Completions final : public CompletionSource {
    struct Cq;

public:
    // Room in one CQ for all the completions of one work queue, so that no CQ can overrun. Whoever
    // gives it up has destroyed the queue pair and then called collect().
    class Seat : dapple::NonCopyable {
    public:
        Seat(Completions& completions, uint32_t entries);
        ~Seat();

        void grow_to(uint32_t entries);
        Completions& completions() const noexcept { return completions_; }
        ibv_cq* cq() const noexcept;
        bool failed() const noexcept;

    private:
        Completions& completions_;
        uint32_t entries_;
        Cq& cq_;
    };

    // While one exists, completions are collected as they arrive.
    class Haste : dapple::NonCopyable {
    public:
        explicit Haste(Completions& completions) noexcept;
        ~Haste();

    private:
        Completions& completions_;
    };

    Completions(Reactor& reactor, const Device& device, AsyncEvents& async, EventQueue& events);

    static Completions& of(EventQueue& events) noexcept {
        return static_cast<Completions&>(*events.source());
    }

    // Takes the EVD's lock and delivers everything that has completed.
    void collect() noexcept;

    void set_has_cno(bool unattended) override;
    Advice poll() noexcept override {
        if (sole_ == nullptr) [[unlikely]] {
            poll_each();
        } else {
            Batch batch;
            const int count = ibv_poll_cq(sole_, batch_size, batch.data());
            if (count != 0) drain(sole_, batch, count);
        }
        return Advice::carry_on;
    }
    size_t prepare_sleep(std::span<pollfd> descriptors) noexcept override;
    void finish_sleep(std::span<const pollfd> descriptors) noexcept override;

private:
    struct Cq final : AsyncTarget {
        explicit Cq(AsyncEvents& events) : async(events) {}
        static Cq& of(const ibv_cq& cq) noexcept {
            return static_cast<Cq&>(*static_cast<AsyncTarget*>(cq.cq_context));
        }
        void on_async_event(ibv_event_type) noexcept override { fail(); }
        void fail() noexcept;

        AsyncEvents& async;
        CqHandle handle;
        uint32_t size = 0;
        uint32_t taken = 0;
        std::atomic<bool> failed{false};
        bool armed = false;  // or its event is unread; under the EVD's lock
    };

    static constexpr int batch_size = 16;
    using Batch = std::array<ibv_wc, batch_size>;

    enum class Waiter : uint8_t { none, on_channel, without_channel };

    // Under the control lock.
    Cq& find_room(uint32_t entries);
    bool grow(Cq& cq, uint32_t more) noexcept;
    Cq& add_cq(uint32_t entries);
    void remove_if_spare(Cq& cq) noexcept;
    uint32_t generous_size(uint64_t needed, uint64_t present) const noexcept;
    void on_readable() noexcept;
    void on_rested() noexcept;

    // Under the EVD's lock.
    void poll_each() noexcept;
    bool drain(ibv_cq* cq, Batch& batch, int count) noexcept;
    void stop_polling(ibv_cq* cq) noexcept;
    void note_sole() noexcept { sole_ = polled_.size() == 1 ? polled_.front() : nullptr; }
    bool eager() const noexcept;
    void take_notifications() noexcept;
    bool arm() noexcept;
    void attend() noexcept;
    void rest() noexcept;

    EventQueue& events_;
    const Device& device_;
    AsyncEvents& async_;
    Opened<ibv_comp_channel, close_completion_channel> channel_;  // opened with the first CQ
    std::list<Cq> cqs_;

    // Under the EVD's lock.
    std::vector<ibv_cq*> polled_;
    ibv_cq* sole_ = nullptr;  // if that has just one, as it nearly always does
    int descriptor_ = -1;     // the channel's, while it works
    Waiter waiter_ = Waiter::none;
    bool unattended_ = false;
    uint32_t hastes_ = 0;
    bool resting_ = false;
    bool warned_of_arming_ = false;
    Clock::time_point last_look_;

    Relaxed<bool> drained_{false};  // by a consumer, since the reactor last asked

    Timer rest_;
    Watch watch_;
};

}  // namespace dapple::verbs
