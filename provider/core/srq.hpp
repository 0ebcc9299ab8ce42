// A shared receive queue.
#pragma once

#include <list>

#include "provider/core/memory/pz.hpp"
#include "provider/core/post.hpp"

namespace dapple {

class Srq final : public Object, private SharedQueueOwner {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_SRQ;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_SRQ;

    Srq(Ia& owner, Pz& pz, const DAT_SRQ_ATTR& attributes);
    ~Srq() override;

    // Called with no lock held.
    DAT_RETURN post(SegmentList segments, DAT_DTO_COOKIE context) noexcept;

    SharedQueue& queue() const noexcept { return *queue_; }
    // An endpoint that is being freed has completed this many of the queue's receives.
    void account(uint64_t completed) noexcept { completed_ += completed; }
    void resize(DAT_COUNT depth);
    void set_low_watermark(DAT_COUNT mark);
    DAT_SRQ_PARAM parameters() noexcept;
    // These two take no lock. The second also counts what endpoints that still exist have
    // completed.
    uint32_t depth() const noexcept { return pool_.front().depth(); }
    uint64_t unaccounted() const noexcept { return posted_ - completed_; }

private:
    void low_watermark_reached() noexcept override;
    CookiePool& pool() noexcept { return pool_.front(); }

    Use<Pz> pz_;
    std::list<CookiePool> pool_;
    std::unique_ptr<SharedQueue> queue_;
    Relaxed<uint64_t> posted_;  // written under `lock`
    uint64_t completed_ = 0;
    DAT_COUNT low_watermark_ = DAT_SRQ_LW_DEFAULT;
};

}  // namespace dapple
