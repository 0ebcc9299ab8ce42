// A shared receive queue. Its receives complete in any order, each on the connection that used it.
#pragma once

#include <map>
#include <unordered_map>

#include "provider/openib_cma/completions.hpp"
#include "provider/openib_cma/receive_queue.hpp"

namespace dapple::verbs {

class SharedReceives final : public SharedQueue, Sink, AsyncTarget {
    struct Outlet;

public:
    // A connection's use of the queue. It ends as a Completions::Seat does.
    class Membership : dapple::NonCopyable {
    public:
        Membership(SharedReceives& queue, Completions& completions);
        ~Membership();

        // Before the queue pair can receive.
        void route(uint32_t qp_number, ReceiveQueue& receives);
        const Completions::Seat& seat() const noexcept;
        ibv_srq* srq() const noexcept { return queue_.srq_.get(); }

    private:
        SharedReceives& queue_;
        Outlet& outlet_;
        std::optional<uint32_t> qp_number_;
    };

    SharedReceives(TransportOwner& adapter, AsyncEvents& async, const SharedQueueSpec& spec);

    DAT_RETURN post_and_unlock(Cookie& cookie, Segments segments) noexcept override;
    void resize(uint32_t depth) override;
    void arm_low_watermark(uint32_t mark) override;
    DAT_COUNT available() noexcept override;

private:
    // Any one EVD may get all the receives, however many of its endpoints share them.
    struct Outlet {
        Outlet(Completions& completions, uint32_t depth) : seat(completions, depth) {}

        Completions::Seat seat;
        uint32_t members = 0;
    };

    void complete(const ibv_wc& completion, EventQueue& held) noexcept override;
    void on_async_event(ibv_event_type type) noexcept override;
    int set_limit(uint32_t limit) noexcept;

    TransportOwner& adapter_;
    AsyncEvents& async_;
    SharedQueueOwner& owner_;
    const Device& device_;
    SrqHandle srq_;
    uint32_t depth_;     // the most that has been asked for
    uint32_t capacity_;  // what the device granted
    bool armed_ = false;
    std::map<Completions*, Outlet> outlets_;
    Relaxed<uint64_t> posted_;  // under the owner's lock

    SpinLock routes_lock_;  // a leaf
    std::unordered_map<uint32_t, ReceiveQueue*> routes_;
    Relaxed<uint64_t> used_;
};

}  // namespace dapple::verbs
