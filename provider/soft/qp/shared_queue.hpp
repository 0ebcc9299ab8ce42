// A shared receive queue. A responder moves a receive to its own queue when a message arrives or
// its peer asks for a credit. Responders that find none are served in turn as receives are posted.
#pragma once

#include <functional>

#include "provider/core/spi/transport.hpp"
#include "provider/soft/intrusive_list.hpp"

namespace dapple::soft {

class SoftSharedQueue final : public SharedQueue {
public:
    // A responder's place in the line. The queue's lock guards it.
    class Claimant : public ListNode {
    public:
        // `wake` is called under the queue's lock once take() has a receive for this claimant.
        explicit Claimant(std::function<void()> wake) : wake_(std::move(wake)) {}

    private:
        friend class SoftSharedQueue;

        std::function<void()> wake_;
        Cookie* assigned_ = nullptr;
        bool waiting_ = false;
    };

    explicit SoftSharedQueue(const SharedQueueSpec& spec) : owner_(spec.owner), zone_(spec.zone) {}

    DAT_RETURN post_and_unlock(Cookie& cookie, Segments segments) noexcept override;
    void resize(uint32_t /*depth*/) override {}
    void arm_low_watermark(uint32_t mark) override;
    DAT_COUNT available() noexcept override;

    const Zone& zone() const noexcept { return zone_; }

    // -- Under the claimant's endpoint's lock

    // Returns null if there is no receive, and the claimant then waits for one.
    Cookie* take(Claimant& claimant) noexcept;
    // Ends the claimant's wait, and passes on any receive that was assigned to it.
    void stop_waiting(Claimant& claimant) noexcept;
    // Returns receives that were taken and not used.
    void put_back(Fifo<Cookie>& receives, uint32_t count) noexcept;

private:
    // These need the owner's lock.
    Cookie& pop() noexcept;
    void serve_claimants() noexcept;
    void check_watermark() noexcept;

    SharedQueueOwner& owner_;
    const Zone& zone_;
    Fifo<Cookie> receives_;
    uint32_t count_ = 0;
    uint32_t low_watermark_ = 0;
    IntrusiveList<Claimant> claimants_;
};

}  // namespace dapple::soft
