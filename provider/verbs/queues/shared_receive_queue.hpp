// A shared receive queue (SRQ). Its receives complete in any order, each on the connection that
// used it.
#pragma once

#include <map>
#include <unordered_map>

#include "provider/verbs/completions.hpp"
#include "provider/verbs/queues/receive_queue.hpp"

namespace dapple::verbs {

class SharedReceiveQueue final : public SharedQueue, CompletionHandler, AsyncEventHandler {
    struct EvdReservation;

public:
    // One queue pair's use of the SRQ. Before destroying it, its owner must destroy the queue pair
    // and collect its completions.
    class Attachment : dapple::NonCopyable {
    public:
        Attachment(SharedReceiveQueue& queue, Completions& completions);
        ~Attachment();

        // Sends the queue pair's completions to `receives`. Call it before the queue pair can
        // receive.
        void route(uint32_t qp_number, ReceiveQueue& receives);
        const Completions::Reservation& reservation() const noexcept;
        ibv_srq* srq() const noexcept { return queue_.srq_.get(); }

    private:
        SharedReceiveQueue& queue_;
        EvdReservation& evd_;
        std::optional<uint32_t> qp_number_;
    };

    SharedReceiveQueue(TransportOwner& adapter, AsyncEvents& async, const SharedQueueSpec& spec);

    DAT_RETURN post_and_unlock(Cookie& cookie, Segments segments) noexcept override;
    void resize(uint32_t depth) override;
    void arm_low_watermark(uint32_t mark) override;
    DAT_COUNT available() noexcept override;

private:
    // All of the SRQ's receives may complete on one EVD, so each EVD reserves the full depth once,
    // however many of its endpoints use the SRQ.
    struct EvdReservation {
        EvdReservation(Completions& completions, uint32_t depth)
            : reservation(completions, depth) {}

        Completions::Reservation reservation;
        uint32_t attachments = 0;
    };

    void complete(const ibv_wc& completion, EventQueue& held) noexcept override;
    void on_async_event(ibv_event_type type) noexcept override;
    int set_limit(uint32_t limit) noexcept;

    TransportOwner& adapter_;
    AsyncEvents& async_;
    SharedQueueOwner& owner_;
    const Device& device_;
    SrqHandle srq_;
    // This is the greatest depth that the consumer has asked for.
    uint32_t depth_;
    // This is the depth that the device granted.
    uint32_t capacity_;
    bool armed_ = false;
    std::map<Completions*, EvdReservation> evds_;
    // The owner's lock guards this.
    Relaxed<uint64_t> posted_;

    // This is a leaf lock, which guards the two members after it.
    SpinLock routes_lock_{LockRank::srq_routes};
    std::unordered_map<uint32_t, ReceiveQueue*> routes_;
    Relaxed<uint64_t> used_;
};

}  // namespace dapple::verbs
