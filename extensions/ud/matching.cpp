#include "extensions/ud/matching.hpp"

#include <algorithm>

namespace dapple::ib::ud {

using enum Message::Kind;

Policy::Policy(const DatagramPort::Traits& port, Clock::duration peer_timeout) noexcept
    : routes_retransmit(port.repeats_for != Clock::duration::zero()),
      first_wait(port.round_trip),
      // A request is retransmitted some thirty times before the peer counts as silent.
      longest_wait(std::max(peer_timeout / 32, first_wait)),
      silence_limit(peer_timeout),
      retention(2 * std::max(peer_timeout, port.repeats_for)) {}

// ---- ActiveSide

void ActiveSide::submit(RequestSpec spec, Time now) {
    const uint64_t sequence = next_sequence_;
    const uint64_t peer = spec.peer;
    const bool ready = spec.route->ready();
    Schedule timer{{never, sequence}};
    Schedule deadline{{spec.deadline, sequence}};
    PeerQueue& peer_queue = peer_queues_[peer];
    try {
        requests_.emplace(sequence, Request{std::move(spec), peer_queue, policy_.first_wait});
    } catch (...) {
        fill_window(peer, now);  // erases the PeerQueue if it is empty
        throw;
    }
    ++next_sequence_;
    ++peer_queue.requests;
    timers_.merge(timer);
    deadlines_.merge(deadline);
    if (ready) on_ready(sequence, now);
}

void ActiveSide::withdraw_if(const std::function<bool(const OutcomeHandler&)>& condition,
                             Time now) noexcept {
    for (auto next = requests_.begin(); next != requests_.end();) {
        const auto one = next++;
        if (condition(*one->second.spec.handler)) abandon(one, std::nullopt);
    }
    for (auto next = peer_queues_.begin(); next != peer_queues_.end();)
        fill_window(next++->first, now);
}

void ActiveSide::on_ready(uint64_t sequence, Time now) noexcept {
    const auto found = requests_.find(sequence);
    if (found == requests_.end()) return;
    schedule(found, State::queued, now);
    fill_window(found->second.spec.peer, now);
}

void ActiveSide::on_failed(uint64_t sequence, CloseReason reason, Time now) noexcept {
    const auto found = requests_.find(sequence);
    if (found == requests_.end()) return;
    const uint64_t peer = found->second.spec.peer;
    abandon(found, reason);
    fill_window(peer, now);
}

void ActiveSide::on_answer(const Message& answer, ReturnRoute& back, Time now) noexcept {
    if (answer.id.origin != origin_ || answer.id.sequence >= next_sequence_) {
        return counters_.add(TrafficCounter::stray_packets);
    }
    const auto found = requests_.find(answer.id.sequence);
    if (found == requests_.end()) return release(answer.id, back);
    Request& entry = found->second;
    if (entry.last_heard == never) return counters_.add(TrafficCounter::stray_packets);

    const uint64_t peer = entry.spec.peer;
    if (answer.kind == pending) {
        // The peer will send its answer unprompted, but the answer may be lost or the peer may
        // vanish, so the request is still repeated.
        entry.last_heard = now;
        if (entry.state == State::in_flight) schedule(found, State::waiting, now + entry.wait);
    } else {
        const RequestSpec spec = remove(found);
        // The release goes first, since the consumer may exit as soon as it sees the outcome.
        release(answer.id, back);
        spec.handler->answered(answer, back);
    }
    fill_window(peer, now);
}

Time ActiveSide::next_due() const noexcept {
    const auto first = [](const Schedule& of) { return of.empty() ? never : of.begin()->first; };
    return std::min(first(timers_), first(deadlines_));
}

void ActiveSide::advance(Time now) noexcept {
    while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
        on_failed(deadlines_.begin()->second, CloseReason::timed_out, now);
    }
    while (!timers_.empty() && timers_.begin()->first <= now) {
        const auto due = requests_.find(timers_.begin()->second);
        if (policy_.routes_retransmit) {
            schedule(due, State::waiting, never);
        } else {
            schedule(due, State::queued, now);
        }
        fill_window(due->second.spec.peer, now);
    }
}

uint64_t ActiveSide::floor() const noexcept {
    return requests_.empty() ? next_sequence_ : requests_.begin()->first;
}

ActiveSide::Schedule::node_type ActiveSide::unschedule(Requests::iterator which) noexcept {
    Request& entry = which->second;
    if (entry.state == State::in_flight) --entry.peer_queue.in_flight;
    Schedule& from = entry.state == State::queued ? entry.peer_queue.queued : timers_;
    return from.extract({entry.due, which->first});
}

void ActiveSide::schedule(Requests::iterator which, State state, Time due) noexcept {
    Schedule::node_type node = unschedule(which);
    Request& entry = which->second;
    entry.state = state;
    node.value().first = entry.due = due;
    if (state == State::in_flight) ++entry.peer_queue.in_flight;
    (state == State::queued ? entry.peer_queue.queued : timers_).insert(std::move(node));
}

void ActiveSide::transmit(Requests::iterator which, Time now) noexcept {
    Request& entry = which->second;
    if (entry.last_heard == never) {
        entry.last_heard = now;
    } else if (now - entry.last_heard > policy_.silence_limit) {
        // This is checked before sending: the peer may have forgotten the request by now, and would
        // take it for a new one.
        return abandon(which, CloseReason::unreachable);
    } else {
        counters_.add(TrafficCounter::retransmissions);
        entry.wait = std::min(2 * entry.wait, policy_.longest_wait);
    }
    schedule(which, State::in_flight, now + entry.wait);
    const RequestSpec& spec = entry.spec;
    Message{request, {origin_, which->first}, floor(), spec.mailbox, spec.private_data}.send(
        *spec.route);
}

ActiveSide::RequestSpec ActiveSide::remove(Requests::iterator which) noexcept {
    unschedule(which);
    --which->second.peer_queue.requests;
    deadlines_.erase({which->second.spec.deadline, which->first});
    return std::move(requests_.extract(which).mapped().spec);
}

void ActiveSide::abandon(Requests::iterator which, std::optional<CloseReason> reason) noexcept {
    const RequestId id{origin_, which->first};
    const bool sent = which->second.last_heard != never;
    const RequestSpec spec = remove(which);
    if (sent) release(id, *spec.route);
    if (reason) spec.handler->failed(*reason);
}

void ActiveSide::release(RequestId id, Route& route) const noexcept {
    if (!policy_.routes_retransmit) Message{Message::Kind::release, id, floor()}.send(route);
}

void ActiveSide::fill_window(uint64_t peer, Time now) noexcept {
    const auto found = peer_queues_.find(peer);
    PeerQueue& peer_queue = found->second;
    while (peer_queue.in_flight < Policy::window && !peer_queue.queued.empty()) {
        transmit(requests_.find(peer_queue.queued.begin()->second), now);
    }
    if (peer_queue.requests == 0) peer_queues_.erase(found);
}

// ---- PassiveSide

bool PassiveSide::on_request(const Message& incoming, std::unique_ptr<ReturnRoute> back, Time now) {
    const auto known = origins_.find(incoming.id.origin);
    if (known != origins_.end()) {
        note_message(known->second, incoming.floor, now);
        Record* const record = find(incoming.id);
        if (record != nullptr || incoming.id.sequence < known->second.floor) {
            traffic_.add(TrafficCounter::duplicate_requests);
            if (record == nullptr || !record->back) return false;
            record->back = std::move(back);
            record->last_heard = now;
            reply(incoming.id, *record);
            return false;
        }
    }
    if (counters_[AdapterCounter::records_made] - counters_[AdapterCounter::records_freed] >=
        Policy::max_records) {
        counters_.add(AdapterCounter::requests_overflowed);
        return false;
    }
    Origin& origin = origins_[incoming.id.origin];
    if (known == origins_.end()) {
        counters_.add(AdapterCounter::records_made);
        if (origins_.size() == 1) next_sweep_ = now + policy_.retention;
        note_message(origin, incoming.floor, now);
    }
    Record& record = origin.records[incoming.id.sequence];
    counters_.add(AdapterCounter::records_made);
    record.back = std::move(back);
    record.last_heard = now;
    reply(incoming.id, record);
    return true;
}

// The record stays until the floor passes it, so that a late duplicate of its request is
// recognised.
void PassiveSide::on_release(const Message& released, Time now) noexcept {
    const auto known = origins_.find(released.id.origin);
    if (known == origins_.end()) return;
    note_message(known->second, released.floor, now);
    if (Record* const record = find(released.id)) record->back.reset();
}

const ReturnRoute* PassiveSide::route_of(RequestId id) const noexcept {
    const Record* const record = find(id);
    return record != nullptr ? record->back.get() : nullptr;
}

void PassiveSide::answer(const Message& decision) noexcept {
    Record* const record = find(decision.id);
    if (record == nullptr || !record->back) return;
    record->answer_size = decision.encode(record->answer).size();
    reply(decision.id, *record);
}

bool PassiveSide::repeat_answers() noexcept {
    bool any = false;
    for (const auto& [number, origin] : origins_) {
        uint32_t sent = 0;
        for (const auto& [sequence, record] : origin.records) {
            if (!record.back || record.answer_size == 0) continue;
            reply({number, sequence}, record);
            any = true;
            if (++sent == Policy::window) break;
        }
    }
    return any;
}

void PassiveSide::advance(Time now) noexcept {
    if (now < next_due()) return;
    const auto is_stale = [&](const auto& entry) {
        return now - entry.second.last_heard >= policy_.retention;
    };
    // An origin's last_heard is no earlier than that of any of its records, so a stale origin has
    // no records left.
    size_t freed = 0;
    for (auto& entry : origins_) freed += std::erase_if(entry.second.records, is_stale);
    freed += std::erase_if(origins_, is_stale);
    counters_.add(AdapterCounter::records_freed, freed);
    next_sweep_ = now + policy_.retention / 4;
}

void PassiveSide::note_message(Origin& origin, uint64_t floor, Time now) noexcept {
    origin.last_heard = now;
    origin.floor = std::max(origin.floor, floor);
    while (!origin.records.empty() && origin.records.begin()->first < origin.floor) {
        origin.records.erase(origin.records.begin());
        counters_.add(AdapterCounter::records_freed);
    }
}

const PassiveSide::Record* PassiveSide::find(RequestId id) const noexcept {
    const auto origin = origins_.find(id.origin);
    if (origin == origins_.end()) return nullptr;
    const auto record = origin->second.records.find(id.sequence);
    return record != origin->second.records.end() ? &record->second : nullptr;
}

PassiveSide::Record* PassiveSide::find(RequestId id) noexcept {
    return const_cast<Record*>(std::as_const(*this).find(id));
}

void PassiveSide::reply(RequestId id, const Record& record) const noexcept {
    if (record.answer_size != 0) {
        record.back->send(Bytes(record.answer).first(record.answer_size));
    } else if (!policy_.routes_retransmit) {
        Message{pending, id}.send(*record.back);
    }
}

}  // namespace dapple::ib::ud
