#include "provider/verbs/memory.hpp"

#include <algorithm>
#include <array>
#include <cinttypes>

#include "dat/common/status.hpp"
#include "provider/core/sys/memcheck.hpp"
#include "provider/verbs/status_map.hpp"
#include "provider/verbs/window.hpp"

namespace dapple::verbs {
namespace {

// A bind changes only the low byte of a key, so the other bits identify the window.
constexpr uint32_t index_of(uint32_t key) { return key >> 8; }

}  // namespace

ProtectionDomain::ProtectionDomain(const Device& device, uint32_t inline_limit)
    : device_(device), pd_(ibv_alloc_pd(device.context())), inline_limit_(inline_limit) {
    if (!pd_) {
        fail_to_create("allocate a protection domain", errno, DAT_RESOURCE_PROTECTION_DOMAIN);
    }
}

QpHandle ProtectionDomain::create_queue_pair(ibv_qp_init_attr& wanted) {
    // Some devices refuse a queue with no entries or no segments.
    ibv_qp_cap& cap = wanted.cap;
    for (uint32_t* count :
         {&cap.max_send_wr, &cap.max_send_sge, &cap.max_recv_wr, &cap.max_recv_sge}) {
        *count = std::max(*count, 1U);
    }
    if (wanted.srq != nullptr) cap.max_recv_wr = cap.max_recv_sge = 0;
    cap.max_inline_data = inline_limit_;
    if (QpHandle qp = try_queue_pair(wanted)) return qp;

    // No attribute gives the inline limit, nor the true depth where a device limits a queue's
    // bytes, as mlx5 does. Each is halved until the device accepts it, with the rest kept small.
    constexpr uint32_t shallow = 256;
    constexpr std::array depths = {&ibv_qp_cap::max_send_wr, &ibv_qp_cap::max_recv_wr};
    const ibv_qp_cap asked = cap;
    for (const auto depth : depths) cap.*depth = std::min(cap.*depth, shallow);
    QpHandle qp;
    for (; !(qp = try_queue_pair(wanted)); cap.max_inline_data /= 2) {
        if (cap.max_inline_data == 0)
            fail_to_create("create a queue pair", errno, DAT_RESOURCE_TEP);
    }
    for (const auto depth : depths) {
        ibv_qp_init_attr deeper = wanted;
        for (deeper.cap.*depth = asked.*depth; deeper.cap.*depth > cap.*depth;
             deeper.cap.*depth /= 2) {
            if (QpHandle granted = try_queue_pair(deeper)) {
                qp = std::move(granted);
                wanted = deeper;
            }
        }
    }
    return qp;
}

QpHandle ProtectionDomain::try_queue_pair(const ibv_qp_init_attr& wanted) noexcept {
    ibv_qp_init_attr granted = wanted;
    QpHandle qp(ibv_create_qp(pd(), &granted));
    // hfi1 succeeds and grants no inline bytes.
    if (qp) lower_inline_limit(std::min(wanted.cap.max_inline_data, granted.cap.max_inline_data));
    return qp;
}

void ProtectionDomain::lower_inline_limit(uint32_t limit) noexcept {
    const std::lock_guard guard(lock_);
    inline_limit_ = std::min(inline_limit_.get(), limit);
}

void ProtectionDomain::add_window(uint32_t key, MemoryWindow& window) {
    const std::lock_guard guard(lock_);
    windows_[index_of(key)] = &window;
}

void ProtectionDomain::remove_window(uint32_t key) noexcept {
    const std::lock_guard guard(lock_);
    windows_.erase(index_of(key));
}

void ProtectionDomain::note_invalidated(uint32_t key) noexcept {
    const std::lock_guard guard(lock_);
    const auto found = windows_.find(index_of(key));
    if (found != windows_.end()) found->second->note_invalidated(key);
}

void ProtectionDomain::detach_windows_from(const RequestQueue& requests) noexcept {
    // The iterator is advanced first, because a window may remove itself from the map.
    for (auto next = windows_.begin(); next != windows_.end();) {
        (next++)->second->detach_from(requests);
    }
}

unsigned remote_access(DAT_MEM_PRIV_FLAGS privileges, const Device& device) noexcept {
    constexpr auto remote_atomic = DAT_MEM_PRIV_EXTENSION_BASE;
    unsigned access = 0;
    if ((privileges & DAT_MEM_PRIV_REMOTE_READ_FLAG) != 0) access |= IBV_ACCESS_REMOTE_READ;
    if ((privileges & DAT_MEM_PRIV_REMOTE_WRITE_FLAG) != 0) access |= IBV_ACCESS_REMOTE_WRITE;
    if ((privileges & remote_atomic) != 0 && device.capabilities().atomics) {
        access |= IBV_ACCESS_REMOTE_ATOMIC;
    }
    return access;
}

MemoryRegion::MemoryRegion(ProtectionDomain& domain, const RegionSpec& spec) {
    const auto start = reinterpret_cast<uintptr_t>(spec.start);
    if (spec.zero_based && start % page_size() != 0) {
        fail(error(DAT_MODEL_NOT_SUPPORTED),
             "a zero-based region on an RDMA device must start on a page boundary, and %p does not",
             static_cast<void*>(spec.start));
    }
    if (spec.zero_based && (spec.privileges & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) != 0 &&
        domain.device().quirks().scatters_at_poll) {
        fail(error(DAT_MODEL_NOT_SUPPORTED),
             "%s cannot receive into a zero-based region; leave out DAT_MEM_PRIV_LOCAL_WRITE_FLAG",
             domain.device().name());
    }
    unsigned access = remote_access(spec.privileges, domain.device());
    // Verbs requires local write access for remote write or atomic access.
    const bool writable = (spec.privileges & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) != 0 ||
                          (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
    if (writable) access |= IBV_ACCESS_LOCAL_WRITE;
    if (writable) memcheck::mark_initialised(spec.start, spec.length);

    const auto register_with = [&](unsigned flags) {
        mr_.reset(ibv_reg_mr_iova2(domain.pd(), spec.start, spec.length,
                                   spec.zero_based ? 0 : start, flags));
    };
    const bool windows = domain.device().capabilities().windows != 0;
    register_with(windows ? access | IBV_ACCESS_MW_BIND : access);
    // The kernel pins a region for writing if it allows windows. That fails on read-only pages,
    // which are therefore registered without windows.
    if (!mr_ && errno == EFAULT && windows && !writable) register_with(access);

    if (!mr_ && (errno == EFAULT || errno == EINVAL)) {
        fail(bad_argument(3), "cannot register %" PRIu64 " bytes at %p: not all of them are %s",
             spec.length, static_cast<void*>(spec.start), writable ? "mapped writable" : "mapped");
    }
    if (!mr_) fail_to_create("register memory", errno, DAT_RESOURCE_MEMORY_REGION, spec.length);
    // The driver reads an inline segment's address as a pointer, and in a zero-based region it is
    // an offset. The domain therefore stops posting inline.
    if (spec.zero_based) domain.lower_inline_limit(0);
}

void MemoryRegion::revoke() {
    ibv_mr* const mr = mr_.release();
    // EIO means that the device is gone, so it can no longer touch the memory.
    if (const int problem = ibv_dereg_mr(mr); problem != 0 && problem != EIO) {
        mr_.reset(mr);
        fail(error(DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE),
             "cannot deregister memory (%s); wait until each unbind from it has completed",
             errno_text(problem).c_str());
    }
}

}  // namespace dapple::verbs
