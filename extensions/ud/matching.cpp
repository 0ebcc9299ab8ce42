#include "extensions/ud/matching.hpp"

#include <algorithm>

namespace dapple::ib::ud {

using enum Message::Kind;

Rules::Rules(const DatagramPort::Traits& port, Clock::duration peer_timeout) noexcept
    : routes_repeat(port.repeats_for != Clock::duration::zero()),
      first_wait(port.round_trip),
      // A peer gets some thirty chances before it counts as silent.
      longest_wait(std::max(peer_timeout / 32, first_wait)),
      patience(peer_timeout),
      memory(2 * std::max(peer_timeout, port.repeats_for)) {}

// ---- Asker

void Asker::ask(Question question, Time now) {
    const uint64_t sequence = next_sequence_;
    const uint64_t peer = question.peer;
    const bool ready = question.route->ready();
    Schedule timer{{never, sequence}};
    Schedule deadline{{question.deadline, sequence}};
    Lane& lane = lanes_[peer];
    try {
        requests_.emplace(sequence, Request{std::move(question), lane, rules_.first_wait});
    } catch (...) {
        fill_window(peer, now);  // which forgets an empty lane
        throw;
    }
    ++next_sequence_;
    ++lane.requests;
    timers_.merge(timer);
    deadlines_.merge(deadline);
    if (ready) on_ready(sequence, now);
}

void Asker::withdraw_if(const std::function<bool(const Inquiry&)>& condition, Time now) noexcept {
    for (auto next = requests_.begin(); next != requests_.end();) {
        const auto one = next++;
        if (condition(*one->second.question.inquiry)) abandon(one, std::nullopt);
    }
    for (auto next = lanes_.begin(); next != lanes_.end();) fill_window(next++->first, now);
}

void Asker::on_ready(uint64_t sequence, Time now) noexcept {
    const auto found = requests_.find(sequence);
    if (found == requests_.end()) return;
    schedule(found, State::queued, now);
    fill_window(found->second.question.peer, now);
}

void Asker::on_failed(uint64_t sequence, CloseReason reason, Time now) noexcept {
    const auto found = requests_.find(sequence);
    if (found == requests_.end()) return;
    const uint64_t peer = found->second.question.peer;
    abandon(found, reason);
    fill_window(peer, now);
}

void Asker::on_answer(const Message& answer, ReturnRoute& back, Time now) noexcept {
    if (answer.id.origin != origin_ || answer.id.sequence >= next_sequence_) {
        return counters_.add(TrafficCounter::stray_packets);
    }
    const auto found = requests_.find(answer.id.sequence);
    if (found == requests_.end()) return release(answer.id, back);
    Request& asked = found->second;
    if (asked.heard == never) return counters_.add(TrafficCounter::stray_packets);

    const uint64_t peer = asked.question.peer;
    if (answer.kind == pending) {
        // The answer will be sent unasked, but may be lost; and the peer may vanish.
        asked.heard = now;
        if (asked.state == State::flying) schedule(found, State::resting, now + asked.wait);
    } else {
        const Question question = remove(found);
        // First, since the consumer may exit as soon as it knows.
        release(answer.id, back);
        question.inquiry->answered(answer, back);
    }
    fill_window(peer, now);
}

Time Asker::next_due() const noexcept {
    const auto first = [](const Schedule& of) { return of.empty() ? never : of.begin()->first; };
    return std::min(first(timers_), first(deadlines_));
}

void Asker::advance(Time now) noexcept {
    while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
        on_failed(deadlines_.begin()->second, CloseReason::timed_out, now);
    }
    while (!timers_.empty() && timers_.begin()->first <= now) {
        const auto due = requests_.find(timers_.begin()->second);
        if (rules_.routes_repeat) {
            schedule(due, State::resting, never);
        } else {
            schedule(due, State::queued, now);
        }
        fill_window(due->second.question.peer, now);
    }
}

uint64_t Asker::floor() const noexcept {
    return requests_.empty() ? next_sequence_ : requests_.begin()->first;
}

Asker::Schedule::node_type Asker::unschedule(Requests::iterator which) noexcept {
    Request& asked = which->second;
    if (asked.state == State::flying) --asked.lane.flying;
    Schedule& from = asked.state == State::queued ? asked.lane.queued : timers_;
    return from.extract({asked.due, which->first});
}

void Asker::schedule(Requests::iterator which, State state, Time due) noexcept {
    Schedule::node_type node = unschedule(which);
    Request& asked = which->second;
    asked.state = state;
    node.value().first = asked.due = due;
    if (state == State::flying) ++asked.lane.flying;
    (state == State::queued ? asked.lane.queued : timers_).insert(std::move(node));
}

void Asker::transmit(Requests::iterator which, Time now) noexcept {
    Request& asked = which->second;
    if (asked.heard == never) {
        asked.heard = now;
    } else if (now - asked.heard > rules_.patience) {
        // Before sending, not after: the peer may have forgotten it, and would take it as new.
        return abandon(which, CloseReason::unreachable);
    } else {
        counters_.add(TrafficCounter::retransmissions);
        asked.wait = std::min(2 * asked.wait, rules_.longest_wait);
    }
    schedule(which, State::flying, now + asked.wait);
    const Question& question = asked.question;
    Message{request, {origin_, which->first}, floor(), question.mailbox, question.private_data}
        .send(*question.route);
}

Asker::Question Asker::remove(Requests::iterator which) noexcept {
    unschedule(which);
    --which->second.lane.requests;
    deadlines_.erase({which->second.question.deadline, which->first});
    return std::move(requests_.extract(which).mapped().question);
}

void Asker::abandon(Requests::iterator which, std::optional<CloseReason> reason) noexcept {
    const RequestId id{origin_, which->first};
    const bool sent = which->second.heard != never;
    const Question question = remove(which);
    if (sent) release(id, *question.route);
    if (reason) question.inquiry->failed(*reason);
}

void Asker::release(RequestId id, Route& route) const noexcept {
    if (!rules_.routes_repeat) Message{Message::Kind::release, id, floor()}.send(route);
}

void Asker::fill_window(uint64_t peer, Time now) noexcept {
    const auto found = lanes_.find(peer);
    Lane& lane = found->second;
    while (lane.flying < Rules::window && !lane.queued.empty()) {
        transmit(requests_.find(lane.queued.begin()->second), now);
    }
    if (lane.requests == 0) lanes_.erase(found);
}

// ---- Answerer

bool Answerer::on_request(const Message& asked, std::unique_ptr<ReturnRoute> back, Time now) {
    const auto known = origins_.find(asked.id.origin);
    if (known != origins_.end()) {
        hear(known->second, asked.floor, now);
        Record* const record = find(asked.id);
        if (record != nullptr || asked.id.sequence < known->second.floor) {
            traffic_.add(TrafficCounter::duplicate_requests);
            if (record == nullptr || !record->back) return false;
            record->back = std::move(back);
            record->heard = now;
            reply(asked.id, *record);
            return false;
        }
    }
    if (counters_[AdapterCounter::records_made] - counters_[AdapterCounter::records_freed] >=
        Rules::most_records) {
        counters_.add(AdapterCounter::requests_overflowed);
        return false;
    }
    Origin& origin = origins_[asked.id.origin];
    if (known == origins_.end()) {
        counters_.add(AdapterCounter::records_made);
        if (origins_.size() == 1) next_sweep_ = now + rules_.memory;
        hear(origin, asked.floor, now);
    }
    Record& record = origin.records[asked.id.sequence];
    counters_.add(AdapterCounter::records_made);
    record.back = std::move(back);
    record.heard = now;
    reply(asked.id, record);
    return true;
}

// Until the floor passes it, the record stays to recognise a late copy of its request.
void Answerer::on_release(const Message& released, Time now) noexcept {
    const auto known = origins_.find(released.id.origin);
    if (known == origins_.end()) return;
    hear(known->second, released.floor, now);
    if (Record* const record = find(released.id)) record->back.reset();
}

const ReturnRoute* Answerer::route_of(RequestId id) const noexcept {
    const Record* const record = find(id);
    return record != nullptr ? record->back.get() : nullptr;
}

void Answerer::answer(const Message& decision) noexcept {
    Record* const record = find(decision.id);
    if (record == nullptr || !record->back) return;
    record->answer_size = decision.encode(record->answer).size();
    reply(decision.id, *record);
}

bool Answerer::repeat_answers() noexcept {
    bool any = false;
    for (const auto& [number, origin] : origins_) {
        uint32_t sent = 0;
        for (const auto& [sequence, record] : origin.records) {
            if (!record.back || record.answer_size == 0) continue;
            reply({number, sequence}, record);
            any = true;
            if (++sent == Rules::window) break;
        }
    }
    return any;
}

void Answerer::advance(Time now) noexcept {
    if (now < next_due()) return;
    const auto is_stale = [&](const auto& entry) {
        return now - entry.second.heard >= rules_.memory;
    };
    // An origin has been heard no earlier than any of its records, so a stale one is empty.
    size_t freed = 0;
    for (auto& entry : origins_) freed += std::erase_if(entry.second.records, is_stale);
    freed += std::erase_if(origins_, is_stale);
    counters_.add(AdapterCounter::records_freed, freed);
    next_sweep_ = now + rules_.memory / 4;
}

void Answerer::hear(Origin& origin, uint64_t floor, Time now) noexcept {
    origin.heard = now;
    origin.floor = std::max(origin.floor, floor);
    while (!origin.records.empty() && origin.records.begin()->first < origin.floor) {
        origin.records.erase(origin.records.begin());
        counters_.add(AdapterCounter::records_freed);
    }
}

const Answerer::Record* Answerer::find(RequestId id) const noexcept {
    const auto origin = origins_.find(id.origin);
    if (origin == origins_.end()) return nullptr;
    const auto record = origin->second.records.find(id.sequence);
    return record != origin->second.records.end() ? &record->second : nullptr;
}

Answerer::Record* Answerer::find(RequestId id) noexcept {
    return const_cast<Record*>(std::as_const(*this).find(id));
}

void Answerer::reply(RequestId id, const Record& record) const noexcept {
    if (record.answer_size != 0) {
        record.back->send(Bytes(record.answer).first(record.answer_size));
    } else if (!rules_.routes_repeat) {
        Message{pending, id}.send(*record.back);
    }
}

}  // namespace dapple::ib::ud
