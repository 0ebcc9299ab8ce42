#include "provider/openib_cma/memory.hpp"

#include <algorithm>
#include <cinttypes>

#include "dat/common/status.hpp"
#include "provider/openib_cma/status_map.hpp"
#include "provider/openib_cma/window.hpp"

namespace dapple::verbs {
namespace {

// A bind changes the low byte of a key.
constexpr uint32_t index_of(uint32_t key) { return key >> 8; }

}  // namespace

Domain::Domain(const Device& device, uint32_t inline_limit)
    : device_(device), pd_(ibv_alloc_pd(device.context())), inline_limit_(inline_limit) {
    if (!pd_) {
        fail_to_create("allocate a protection domain", errno, DAT_RESOURCE_PROTECTION_DOMAIN);
    }
}

QpHandle Domain::create_queue_pair(ibv_qp_init_attr wanted) {
    // Not every device takes an empty queue.
    ibv_qp_cap& room = wanted.cap;
    for (uint32_t* count :
         {&room.max_send_wr, &room.max_send_sge, &room.max_recv_wr, &room.max_recv_sge}) {
        *count = std::max(*count, 1U);
    }
    if (wanted.srq != nullptr) room.max_recv_wr = room.max_recv_sge = 0;
    // No attribute tells how much a device takes inline.
    for (room.max_inline_data = inline_limit_;; room.max_inline_data /= 2) {
        ibv_qp_init_attr granted = wanted;
        if (QpHandle qp{ibv_create_qp(pd(), &granted)}) {
            lower_inline_limit(room.max_inline_data);
            return qp;
        }
        if (room.max_inline_data == 0)
            fail_to_create("create a queue pair", errno, DAT_RESOURCE_TEP);
    }
}

void Domain::lower_inline_limit(uint32_t limit) noexcept {
    const std::lock_guard guard(lock_);
    inline_limit_ = std::min(inline_limit_.get(), limit);
}

void Domain::add_window(uint32_t key, MemoryWindow& window) {
    const std::lock_guard guard(lock_);
    windows_[index_of(key)] = &window;
}

void Domain::remove_window(uint32_t key) noexcept {
    const std::lock_guard guard(lock_);
    windows_.erase(index_of(key));
}

void Domain::note_invalidated(uint32_t key) noexcept {
    const std::lock_guard guard(lock_);
    const auto found = windows_.find(index_of(key));
    if (found != windows_.end()) found->second->note_invalidated(key);
}

void Domain::part_windows_from(const RequestQueue& requests) noexcept {
    // A window may remove itself.
    for (auto next = windows_.begin(); next != windows_.end();) {
        (next++)->second->part_from(requests);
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

MemoryRegion::MemoryRegion(Domain& domain, const RegionSpec& spec) {
    const auto start = reinterpret_cast<uintptr_t>(spec.start);
    if (spec.zero_based && start % page_size() != 0) {
        fail(error(DAT_MODEL_NOT_SUPPORTED),
             "a zero-based region on an RDMA device must start on a page boundary, and %p does not",
             static_cast<void*>(spec.start));
    }
    // mlx5 delivers a short message inside its completion, and the poll then copies it to the
    // segment's address as if that were a pointer.
    constexpr uint32_t mellanox_vendor = 0x0002c9;
    if (spec.zero_based && (spec.privileges & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) != 0 &&
        domain.device().limits().vendor_id == mellanox_vendor) {
        fail(error(DAT_MODEL_NOT_SUPPORTED),
             "%s cannot receive into a zero-based region; leave out DAT_MEM_PRIV_LOCAL_WRITE_FLAG",
             domain.device().name());
    }
    unsigned access = remote_access(spec.privileges, domain.device());
    // Verbs grants neither remote right that writes without the local one.
    const bool writable = (spec.privileges & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) != 0 ||
                          (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
    if (writable) access |= IBV_ACCESS_LOCAL_WRITE;

    const auto register_with = [&](unsigned flags) {
        mr_.reset(ibv_reg_mr_iova2(domain.pd(), spec.start, spec.length,
                                   spec.zero_based ? 0 : start, flags));
    };
    const bool windows = domain.device().capabilities().windows != 0;
    register_with(windows ? access | IBV_ACCESS_MW_BIND : access);
    // The kernel pins a region that allows windows for writing, which read-only pages refuse.
    if (!mr_ && errno == EFAULT && windows && !writable) register_with(access);

    if (!mr_ && (errno == EFAULT || errno == EINVAL)) {
        fail(bad_argument(3), "cannot register %" PRIu64 " bytes at %p: not all of them are %s",
             spec.length, static_cast<void*>(spec.start), writable ? "mapped writable" : "mapped");
    }
    if (!mr_) fail_to_create("register memory", errno, DAT_RESOURCE_MEMORY_REGION, spec.length);
    // The driver reads an inline segment as a pointer, which an offset is not.
    if (spec.zero_based) domain.lower_inline_limit(0);
}

void MemoryRegion::revoke() {
    ibv_mr* const mr = mr_.release();
    // EIO is from a device that is gone, and touches nothing any more.
    if (const int problem = ibv_dereg_mr(mr); problem != 0 && problem != EIO) {
        mr_.reset(mr);
        fail(error(DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE),
             "cannot deregister memory (%s); wait until each unbind from it has completed",
             errno_text(problem).c_str());
    }
}

}  // namespace dapple::verbs
