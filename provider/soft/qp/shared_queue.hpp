// A shared receive queue. A connection moves a receive to its own queue when a message arrives or
// its peer asks for a credit; one that finds none waits its turn here.
#pragma once

#include "provider/core/spi/transport.hpp"
#include "provider/soft/roster.hpp"

namespace dapple::soft {

class SoftSharedQueue final : public SharedQueue {
public:
    struct Claimant : Seat {
        // Under the control lock alone. It calls stop_waiting(), and then take() as it needs.
        std::function<void()> retry;
    };

    SoftSharedQueue(Reactor& reactor, const SharedQueueSpec& spec);

    DAT_RETURN post_and_unlock(Cookie& cookie, Segments segments) noexcept override;
    void resize(uint32_t /*depth*/) override {}
    void arm_low_watermark(uint32_t mark) override;
    DAT_COUNT available() noexcept override;

    const Zone& zone() const noexcept { return zone_; }

    // -- Under the claimant's endpoint's lock

    // Null if there is none; the claimant then waits.
    Cookie* take(Claimant& claimant) noexcept;
    // For a receive that was taken and not used.
    void put_back(Cookie& cookie) noexcept;
    // Under the control lock too.
    void stop_waiting(Claimant& claimant) noexcept { claimants_.leave(claimant); }

private:
    void added() noexcept;
    void check_watermark() noexcept;
    void serve_claimants() noexcept;

    SharedQueueOwner& owner_;
    const Zone& zone_;
    // Under the owner's lock.
    Fifo<Cookie> receives_;
    uint32_t count_ = 0;
    uint32_t low_watermark_ = 0;
    bool in_demand_ = false;

    Roster<Claimant> claimants_;  // owned by the control lock
    Timer serving_;
};

}  // namespace dapple::soft
