// Protection domains and registered memory.
#pragma once

#include <unordered_map>

#include "provider/openib_cma/device.hpp"

namespace dapple::verbs {

class MemoryWindow;
class RequestQueue;

class Domain final : public Zone {
public:
    Domain(const Device& device, uint32_t inline_limit);

    static Domain& of(Zone& zone) noexcept { return static_cast<Domain&>(zone); }

    const Device& device() const noexcept { return device_; }
    ibv_pd* pd() const noexcept { return pd_.get(); }

    // Lowers the inline limit to what the device grants it.
    QpHandle create_queue_pair(ibv_qp_init_attr wanted);

    // Whether every queue pair here takes a request of this length inline. Zero wraps around, and
    // so does not fit.
    bool fits_inline(uint32_t length) const noexcept { return length - 1 < inline_limit_; }
    void lower_inline_limit(uint32_t limit) noexcept;

    // Windows, by the part of their key that a bind leaves alone.
    void add_window(uint32_t key, MemoryWindow& window);
    void remove_window(uint32_t key) noexcept;
    // Under any lock: a Send has invalidated `key`.
    void note_invalidated(uint32_t key) noexcept;
    // Tells every window that `requests` will complete nothing more.
    void part_windows_from(const RequestQueue& requests) noexcept;

private:
    const Device& device_;
    PdHandle pd_;
    Relaxed<uint32_t> inline_limit_;
    SpinLock lock_;  // a leaf; windows_ changes only with the control lock too
    std::unordered_map<uint32_t, MemoryWindow*> windows_;
};

// The verbs flags for the remote rights among `privileges`.
unsigned remote_access(DAT_MEM_PRIV_FLAGS privileges, const Device& device) noexcept;

class MemoryRegion final : public Region {
public:
    MemoryRegion(Domain& domain, const RegionSpec& spec);

    ibv_mr* mr() const noexcept { return mr_.get(); }

    DAT_LMR_CONTEXT local_key() const noexcept override { return mr_->lkey; }
    DAT_RMR_CONTEXT remote_key() const noexcept override { return mr_->rkey; }
    void revoke() override;

private:
    MrHandle mr_;
};

}  // namespace dapple::verbs
