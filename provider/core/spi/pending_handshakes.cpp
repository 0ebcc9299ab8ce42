#include "provider/core/spi/pending_handshakes.hpp"

#include <sys/epoll.h>

#include "dat/common/status.hpp"

namespace dapple {

PendingHandshakes::Entry::Entry(PendingHandshakes& all, std::unique_ptr<RequestReader> its_reader,
                                const Listener& its_listener)
    : reader(std::move(its_reader)),
      listener(its_listener),
      watch(all.owner_.reactor, [this, &all](uint32_t) { all.read(*this); }),
      deadline(all.owner_.reactor, [this, &all] { all.evict(*this); }) {}

void PendingHandshakes::add(std::unique_ptr<RequestReader> reader, const Listener& listener) {
    constexpr size_t max_pending = 1024;
    if (entries_.size() == max_pending) evict_oldest();
    Entry& entry = entries_.emplace_back(*this, std::move(reader), listener);
    entry.position = std::prev(entries_.end());
    if (!entry.watch.set(entry.reader->descriptor(), EPOLLIN)) return evict(entry);
    entry.deadline.start(time_limit_);
    read(entry);
}

void PendingHandshakes::read(Entry& entry) noexcept {
    auto state = RequestReader::State::stray;
    guarded("connection request", [&] {
        state = entry.reader->read();
        if (state != RequestReader::State::complete) return;
        entry.watch.clear();
        entry.reader->deliver();
    });
    if (state == RequestReader::State::stray) evict(entry);
    if (state == RequestReader::State::complete) entries_.erase(entry.position);
}

void PendingHandshakes::evict(Entry& entry) noexcept {
    owner_.traffic.add(TrafficCounter::stray_connections);
    entries_.erase(entry.position);
}

bool PendingHandshakes::evict_oldest() noexcept {
    if (entries_.empty()) return false;
    evict(entries_.front());
    return true;
}

void PendingHandshakes::evict_those_for(const Listener& listener) noexcept {
    entries_.remove_if([&](const Entry& entry) { return &entry.listener == &listener; });
}

}  // namespace dapple
