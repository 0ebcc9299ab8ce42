// The send or receive queue of a queue pair: the way to the driver, and the record of what has been
// posted. `Wr` is ibv_send_wr or ibv_recv_wr.
//
// A queue may be deeper than the device's. The excess is then held here, in order, and later posts
// and the reactor pass it on as completions make room. A queue that fits pays nothing for this.
#pragma once

#include <optional>

#include "provider/verbs/completions.hpp"
#include "provider/verbs/queues/health.hpp"
#include "provider/verbs/queues/posted_ring.hpp"

namespace dapple::verbs {

template <typename Wr>
class DeviceQueue : NonCopyable {
public:
    DeviceQueue(uint32_t depth, Health& health) : ring(depth), health_(health), depth_(depth) {}

    // The device has room for `device_depth` of the consumer's work requests.
    void attach(ibv_qp& qp, PostFunction<Wr> driver, uint32_t device_depth);
    bool can_overflow() const noexcept { return overflow_ != nullptr; }

    // ---- Under the endpoint's lock. Each post returns an errno.

    // This is where the owner builds what post() posts. It keeps its contents between posts.
    Wr& request() noexcept { return request_; }
    const Wr& request() const noexcept { return request_; }
    // Posts request() for the newest entry of `ring`, or holds it.
    int post() noexcept { return entry_(qp_, &request_, &refused_); }
    // Has `give` pass the newest entry to the driver. For work that cannot be held, so it gives
    // ENOMEM if the device has no room.
    template <typename Give>
    int post_now(Give&& give) noexcept {
        const bool has_room = !overflow_ || make_room();
        if (stopped_) return ENOTCONN;
        const int problem = has_room ? give(*qp_) : ENOMEM;
        if (problem == 0 && overflow_) overflow_->given += 1;
        return problem;
    }
    // Calls the driver, past the ring and whatever is held.
    int give(Wr& work) noexcept;
    // Returns the work request that the driver refused last.
    const Wr* refused() const noexcept { return refused_; }

    // Turns the errno of the newest entry's post into its result. A refused entry is removed,
    // unless the connection is ending: it then stays to be flushed, and the result is DAT_SUCCESS.
    DAT_RETURN result_of(int problem) noexcept;
    // Later posts fail with ENOTCONN, and what is held stays to be flushed.
    void stop() noexcept { stop_at(device_tail()); }
    bool stopped() const noexcept { return stopped_; }

    // Returns the position after the last entry that the device has been given.
    uint64_t device_tail() const noexcept {
        return overflow_ ? overflow_->given.get() : ring.tail();
    }
    bool holds_work() const noexcept { return device_tail() != ring.tail(); }

    // ---- Under the EVD's lock

    // Follows any advance of the ring's head. It starts the state check if a refill is due.
    void note_completions() noexcept {
        if (overflow_) [[unlikely]]
            request_refill_if_low();
    }

    // ---- Under the control lock alone

    // Passes held work on, and keeps the reactor polling `completions` while some is left. The
    // owner calls this in each state check, and once more after stop().
    void refill(BiasedLock& endpoint_lock, Completions& completions) noexcept;

    PostedRing ring;

private:
    // A function with the driver's signature finds its queue through this.
    struct Request : Wr {
        DeviceQueue* queue;
    };

    struct Overflow {
        uint32_t device_depth;
        // These are indexed by position. Each is first touched when it is needed.
        std::unique_ptr<Wr[]> held;
        // The endpoint's lock guards changes to these two. `active` is true from the first work
        // that is held until the reactor finds none.
        Relaxed<uint64_t> given{PostedRing::first_position};
        Relaxed<bool> active{false};
        std::atomic<bool> refill_requested{false};
        std::optional<Completions::EagerPolling> polling{};
    };

    static int refuse(ibv_qp*, Wr*, Wr**) noexcept { return ENOTCONN; }
    static int post_or_hold(ibv_qp* qp, Wr* request, Wr** refused) noexcept;
    void hold_newest() noexcept;
    bool device_has_room() const noexcept;
    bool make_room() noexcept;
    void give_held(uint64_t end) noexcept;
    void request_refill_if_low() noexcept;
    DAT_RETURN code_of(int problem) const noexcept;
    void stop_at(uint64_t position) noexcept;

    // This is the driver's own function unless the queue has stopped or can overflow, so that a
    // post has neither to test.
    PostFunction<Wr> entry_ = refuse;
    ibv_qp* qp_ = nullptr;
    Request request_{{}, this};
    Wr* refused_ = nullptr;
    std::unique_ptr<Overflow> overflow_;
    PostFunction<Wr> driver_ = refuse;
    Health& health_;
    const uint32_t depth_;
    bool stopped_ = false;
};

extern template class DeviceQueue<ibv_send_wr>;
extern template class DeviceQueue<ibv_recv_wr>;

}  // namespace dapple::verbs
