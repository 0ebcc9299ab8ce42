#include "provider/verbs/window.hpp"

#include "dat/common/status.hpp"
#include "provider/verbs/queues/request_queue.hpp"

namespace dapple::verbs {

MemoryWindow::MemoryWindow(ProtectionDomain& domain, WindowScope scope)
    : domain_(domain), type_(scope == WindowScope::zone ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2) {
    allocate();
}

void MemoryWindow::allocate() {
    MwHandle mw(ibv_alloc_mw(domain_.pd(), type_));
    if (!mw) fail_to_create("allocate a memory window", errno, DAT_RESOURCE_MEMORY_REGION);
    domain_.add_window(mw->rkey, *this);
    key_ = mw->rkey;
    mw_ = std::move(mw);
}

void MemoryWindow::release() noexcept {
    if (!mw_) return;
    domain_.remove_window(key_);
    mw_.reset();
    region_ = nullptr;
}

void MemoryWindow::prepare(const Binding& binding, Channel&) {
    if (binding.region != nullptr && binding.zero_based && type_ == IBV_MW_TYPE_1) {
        fail(error(DAT_MODEL_NOT_SUPPORTED),
             "on an RDMA device only an RMR from dat_rmr_create_for_ep can be zero-based");
    }
    if (!mw_) allocate();
    prepared_ = {};
    if (binding.region == nullptr) return;
    prepared_.mr = static_cast<MemoryRegion*>(binding.region)->mr();
    prepared_.addr = binding.address;
    prepared_.length = binding.length;
    prepared_.mw_access_flags = remote_access(binding.privileges, domain_.device());
    if (binding.zero_based) prepared_.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
}

bool MemoryWindow::bind_failed() const noexcept {
    return requests_ != nullptr && requests_->has_failed(position_);
}

bool MemoryWindow::bound() const noexcept {
    return region_ != nullptr && invalidated_ != key_ && !bind_failed();
}

DAT_RETURN MemoryWindow::post(Cookie& cookie, RequestQueue& requests) noexcept {
    const uint64_t position = requests.posted();
    DAT_RETURN code = DAT_SUCCESS;
    if (prepared_.mr == nullptr && !bound()) {
        code = requests.post_local(cookie, RequestQueue::empty_write());
    } else {
        code =
            type_ == IBV_MW_TYPE_1 ? post_type_1(cookie, requests) : post_type_2(cookie, requests);
    }
    if (code != DAT_SUCCESS) return code;
    region_ = prepared_.mr;
    invalidated_ = no_key;
    requests_ = &requests;
    position_ = position;
    return DAT_SUCCESS;
}

DAT_RETURN MemoryWindow::post_type_1(Cookie& cookie, RequestQueue& requests) noexcept {
    ibv_mw_bind_info info = prepared_;
    // A length of zero unbinds the window. Some drivers still require a region, so the old one is
    // passed.
    if (info.mr == nullptr) info.mr = region_;
    const DAT_RETURN code = requests.post_bind(cookie, *mw_, info);
    key_ = mw_->rkey;
    return code;
}

DAT_RETURN MemoryWindow::post_type_2(Cookie& cookie, RequestQueue& requests) noexcept {
    ibv_send_wr invalidate{};
    invalidate.opcode = IBV_WR_LOCAL_INV;
    invalidate.invalidate_rkey = key_;
    if (prepared_.mr == nullptr) return requests.post_local(cookie, invalidate);

    ibv_send_wr bind{};
    bind.opcode = IBV_WR_BIND_MW;
    bind.bind_mw = {.mw = mw_.get(), .rkey = ibv_inc_rkey(key_), .bind_info = prepared_};
    // A type 2 window must be invalidated before it can be bound again.
    const DAT_RETURN code = requests.post_local(cookie, bind, bound() ? &invalidate : nullptr);
    if (code == DAT_SUCCESS) mw_->rkey = key_ = bind.bind_mw.rkey;
    return code;
}

void MemoryWindow::detach_from(const RequestQueue& requests) noexcept {
    if (requests_ != &requests) return;
    // A bound type 2 window would keep its queue pair from being destroyed, and after a failed bind
    // the device still has the previous binding. In both cases the window is deallocated.
    if (type_ == IBV_MW_TYPE_2 || !requests.has_succeeded(position_)) release();
    requests_ = nullptr;
}

}  // namespace dapple::verbs
