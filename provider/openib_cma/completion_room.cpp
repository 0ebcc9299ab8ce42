// Keeps an EVD's completion queues large enough for everything that can complete (guarantee 5).
// One CQ is grown while the device allows, since each further one makes every poll dearer.
#include <algorithm>

#include "dat/common/status.hpp"
#include "provider/openib_cma/completions.hpp"
#include "provider/openib_cma/status_map.hpp"

namespace dapple::verbs {

Completions::Seat::Seat(Completions& completions, uint32_t entries)
    : completions_(completions),
      entries_(std::max(entries, 1U)),  // a CQ with none taken counts as spare
      cq_(completions.find_room(entries_)) {
    cq_.taken += entries_;
}

Completions::Seat::~Seat() {
    cq_.taken -= entries_;
    completions_.remove_if_spare(cq_);
}

ibv_cq* Completions::Seat::cq() const noexcept { return cq_.handle.get(); }

bool Completions::Seat::failed() const noexcept { return cq_.failed; }

void Completions::Seat::grow_to(uint32_t entries) {
    if (entries <= entries_) return;
    const uint32_t more = entries - entries_;
    if (cq_.size - cq_.taken < more && !completions_.grow(cq_, more)) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD),
             "%s cannot grow a completion queue in use from %u to %u entries; create the queue at "
             "its full depth",
             completions_.device_.name(), cq_.size, cq_.taken + more);
    }
    cq_.taken += more;
    entries_ = entries;
}

Completions::Cq& Completions::find_room(uint32_t entries) {
    for (Cq& cq : cqs_) {
        if (!cq.failed && cq.size - cq.taken >= entries) return cq;
    }
    for (Cq& cq : cqs_) {
        if (!cq.failed && grow(cq, entries)) return cq;
    }
    return add_cq(entries);
}

// Doubling keeps the number of resizes, and of CQs where a device cannot resize, logarithmic.
uint32_t Completions::generous_size(uint64_t needed, uint64_t present) const noexcept {
    constexpr uint64_t smallest = 63;  // drivers add one and round up to a power of two
    const uint64_t wanted = std::max({needed, 2 * present, smallest});
    return static_cast<uint32_t>(
        std::min<uint64_t>(wanted, device_.capabilities().dispatcher_length));
}

bool Completions::grow(Cq& cq, uint32_t more) noexcept {
    const uint64_t needed = uint64_t{cq.taken} + more;
    if (needed > device_.capabilities().dispatcher_length) return false;
    // The driver changes cq->cqe, which a poll reads.
    const std::lock_guard guard(events_.lock());
    for (const uint32_t size : {generous_size(needed, cq.size), static_cast<uint32_t>(needed)}) {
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
    for (const uint32_t size : {generous_size(entries, present), entries}) {
        cq.size = size;
        cq.handle.reset(ibv_create_cq(device_.context(), static_cast<int>(size),
                                      static_cast<AsyncTarget*>(&cq), channel_.get(), 0));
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
        note_sole();
        descriptor_ = channel_.events_descriptor();
        attend();
    });
    return cq;
}

// The last sound CQ stays, for the next connection.
void Completions::remove_if_spare(Cq& cq) noexcept {
    if (cq.taken != 0 || (cqs_.size() == 1 && !cq.failed)) return;
    // Destroying it under the lock discards its unread event before anyone can read that.
    const std::lock_guard guard(events_.lock());
    stop_polling(cq.handle.get());
    cqs_.remove_if([&](const Cq& other) { return &other == &cq; });
}

}  // namespace dapple::verbs
