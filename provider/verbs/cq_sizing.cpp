// Keeps an EVD's CQs large enough for all the work that can complete on them, so that none
// overruns. One CQ is resized for as long as the device allows, because each further CQ adds to the
// cost of every poll.
#include <algorithm>

#include "dat/common/status.hpp"
#include "provider/verbs/completions.hpp"
#include "provider/verbs/status_map.hpp"

namespace dapple::verbs {

Completions::Reservation::Reservation(Completions& completions, uint32_t entries)
    : completions_(completions),
      // At least one entry is reserved, because a CQ with no reserved entries is destroyed.
      entries_(std::max(entries, 1U)),
      cq_(completions.find_cq(entries_)) {
    cq_.reserved += entries_;
}

Completions::Reservation::~Reservation() {
    cq_.reserved -= entries_;
    completions_.remove_if_unused(cq_);
}

ibv_cq* Completions::Reservation::cq() const noexcept { return cq_.handle.get(); }

bool Completions::Reservation::failed() const noexcept { return cq_.failed; }

void Completions::Reservation::grow_to(uint32_t entries) {
    if (entries <= entries_) return;
    const uint32_t more = entries - entries_;
    if (cq_.size - cq_.reserved < more && !completions_.grow(cq_, more)) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD),
             "%s cannot grow a completion queue in use from %u to %u entries; create the queue at "
             "its full depth",
             completions_.device_.name(), cq_.size, cq_.reserved + more);
    }
    cq_.reserved += more;
    entries_ = entries;
}

Completions::Cq& Completions::find_cq(uint32_t entries) {
    for (Cq& cq : cqs_) {
        if (!cq.failed && cq.size - cq.reserved >= entries) return cq;
    }
    for (Cq& cq : cqs_) {
        if (!cq.failed && grow(cq, entries)) return cq;
    }
    return add_cq(entries);
}

// Doubling keeps the number of resizes, and of CQs where a device cannot resize, logarithmic.
uint32_t Completions::next_size(uint64_t needed, uint64_t present) const noexcept {
    // Drivers add one entry and round up to a power of two.
    constexpr uint64_t smallest = 63;
    const uint64_t wanted = std::max({needed, 2 * present, smallest});
    return static_cast<uint32_t>(std::min<uint64_t>(wanted, device_.max_cq_entries()));
}

bool Completions::grow(Cq& cq, uint32_t more) noexcept {
    const uint64_t needed = uint64_t{cq.reserved} + more;
    if (needed > device_.max_cq_entries() || device_.quirks().resize_harms_cq) return false;
    // The EVD's lock is needed because a resize changes cq->cqe, which a poll reads.
    const std::lock_guard guard(events_.lock());
    for (const uint32_t size : {next_size(needed, cq.size), static_cast<uint32_t>(needed)}) {
        if (ibv_resize_cq(cq.handle.get(), static_cast<int>(size)) != 0) continue;
        cq.size = size;
        return true;
    }
    return false;
}

Completions::Cq& Completions::add_cq(uint32_t entries) {
    if (!channel_ && !channel_.open([&] { return ibv_create_comp_channel(device_.context()); })) {
        fail_errno("create a completion channel");
    }
    uint64_t present = 0;
    for (const Cq& cq : cqs_) present += cq.size;

    std::list<Cq> added;
    Cq& cq = added.emplace_back(async_);
    for (const uint32_t size : {next_size(entries, present), entries}) {
        cq.size = size;
        cq.handle.reset(ibv_create_cq(device_.context(), static_cast<int>(size),
                                      static_cast<AsyncEventHandler*>(&cq), channel_.get(), 0));
        if (cq.handle) break;
    }
    if (!cq.handle) fail_to_create("create a completion queue", errno, DAT_RESOURCE_TEVD);

    std::vector<ibv_cq*> polled;
    polled.reserve(cqs_.size() + 1);
    cqs_.splice(cqs_.end(), added);
    events_.append_batch([&] {
        polled.assign(polled_.begin(), polled_.end());
        polled.push_back(cq.handle.get());
        polled_.swap(polled);
        update_only_cq();
        descriptor_ = channel_.events_descriptor();
        arm_and_poll();
    });
    return cq;
}

// Destroys a CQ that has no reservations. The last working CQ is kept for the next connection.
void Completions::remove_if_unused(Cq& cq) noexcept {
    if (cq.reserved != 0 || (cqs_.size() == 1 && !cq.failed)) return;
    // Destroying the CQ under the EVD's lock discards its unread event before a waiter can read it.
    const std::lock_guard guard(events_.lock());
    stop_polling(cq.handle.get());
    cqs_.remove_if([&](const Cq& other) { return &other == &cq; });
}

}  // namespace dapple::verbs
