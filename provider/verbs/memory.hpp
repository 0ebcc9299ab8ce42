// Protection domains and registered memory.
#pragma once

#include <unordered_map>

#include "provider/verbs/device.hpp"

namespace dapple::verbs {

class MemoryWindow;
class RequestQueue;

class ProtectionDomain final : public Zone {
public:
    ProtectionDomain(const Device& device, uint32_t inline_limit);

    static ProtectionDomain& of(Zone& zone) noexcept {
        return static_cast<ProtectionDomain&>(zone);
    }

    const Device& device() const noexcept { return device_; }
    ibv_pd* pd() const noexcept { return pd_.get(); }

    // Creates a queue pair. Lowers the depths in `wanted`, and the domain's inline limit, to what
    // the device granted.
    QpHandle create_queue_pair(ibv_qp_init_attr& wanted);

    // Returns whether every queue pair of this domain can post `segments`, of `length` bytes in
    // all, inline. Some versions of irdma and bnxt_re garble an inline list of several segments.
    bool fits_inline(Segments segments, uint32_t length) const noexcept {
        return segments.size() == 1 && length <= inline_limit_;
    }
    void lower_inline_limit(uint32_t limit) noexcept;

    // The domain finds its windows by the upper 24 bits of their keys, which a bind does not
    // change.
    void add_window(uint32_t key, MemoryWindow& window);
    void remove_window(uint32_t key) noexcept;
    // Records that a Send with Invalidate has invalidated `key`. It may be called under any lock.
    void note_invalidated(uint32_t key) noexcept;
    // Tells every window that `requests` will complete nothing more.
    void detach_windows_from(const RequestQueue& requests) noexcept;

private:
    QpHandle try_queue_pair(const ibv_qp_init_attr& wanted) noexcept;

    const Device& device_;
    PdHandle pd_;
    Relaxed<uint32_t> inline_limit_;
    // This is a leaf lock. A change to windows_ needs the control lock as well.
    SpinLock lock_{LockRank::memory};
    std::unordered_map<uint32_t, MemoryWindow*> windows_;
};

// Returns the verbs access flags for the remote rights in `privileges`.
unsigned remote_access(DAT_MEM_PRIV_FLAGS privileges, const Device& device) noexcept;

class MemoryRegion final : public Region {
public:
    MemoryRegion(ProtectionDomain& domain, const RegionSpec& spec);

    ibv_mr* mr() const noexcept { return mr_.get(); }

    DAT_LMR_CONTEXT local_key() const noexcept override { return mr_->lkey; }
    DAT_RMR_CONTEXT remote_key() const noexcept override { return mr_->rkey; }
    void revoke() override;

private:
    MrHandle mr_;
};

}  // namespace dapple::verbs
