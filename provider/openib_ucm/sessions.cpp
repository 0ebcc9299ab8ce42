#include "provider/openib_ucm/sessions.hpp"

#include <algorithm>

#include "dat/common/status.hpp"

namespace dapple::verbs::ucm {

using cm::Message;
using cm::Op;
using cm::QpAddress;
using cm::QpType;

namespace {

using namespace std::chrono_literals;

// uDAPL's id for a request is its port, which it soon uses again. Ours has the port in its lower
// half and is never that small, which tells the peer that the id does not recur.
constexpr uint32_t largest_recurring_id = UINT16_MAX;

QpAddress sender_of(const Message& message) noexcept {
    return {message.source.lid, message.source_qpn, message.source.gid, QpType::ud};
}

}  // namespace

// The handle that an endpoint or a connection request holds. Its record is null once the handshake
// is over.
class Sessions::Session final : public cm::Handshake {
public:
    Session(Sessions& sessions, const QpAddress& peer) noexcept
        : sessions_(sessions), remote_(peer.ia_address()) {}
    ~Session() override {
        if (record == nullptr) return;
        record->session = nullptr;
        sessions_.abandon(*record);
    }

    void attach(Record& its_record) noexcept {
        record = &its_record;
        record->session = this;
    }

    Address local() const noexcept override { return sessions_.own_.address.ia_address(); }
    const Address& remote() const noexcept override { return remote_; }
    Address remote_ia() const noexcept override { return remote_; }

    void request(cm::HandshakeOwner& its_owner, const Message& request) noexcept override {
        owner = &its_owner;
        record->requested = sessions_.medium_.now();
        sessions_.start_sending(*record, State::requesting, Op::request, request);
    }
    void confirm() noexcept override {
        record->confirmed = true;
        sessions_.enter(*record, State::connected);
        sessions_.send_once(*record, Op::ready);
    }
    bool accept(cm::HandshakeOwner& its_owner, const Message& reply) noexcept override {
        if (record == nullptr) return false;
        owner = &its_owner;
        sessions_.start_sending(*record, State::replying, Op::reply, reply);
        return true;
    }
    void reject(Bytes private_data) noexcept override {
        if (record != nullptr) sessions_.reject(*record, Op::reject, private_data);
    }
    bool disconnect() noexcept override {
        return record != nullptr && sessions_.disconnect(*record);
    }

    Record* record = nullptr;
    cm::HandshakeOwner* owner = nullptr;

private:
    Sessions& sessions_;
    const Address remote_;
};

class Sessions::PortListener final : public Listener {
public:
    PortListener(Sessions& sessions, uint16_t port, const cm::RequestHandler& handler)
        : sessions_(sessions), port_(port) {
        sessions.listeners_.emplace(port, handler);
    }
    ~PortListener() override { sessions_.listeners_.erase(port_); }

private:
    Sessions& sessions_;
    const uint16_t port_;
};

std::unique_ptr<cm::Handshake> Sessions::dial(const QpAddress& peer, uint16_t port) {
    auto session = std::make_unique<Session>(*this, peer);
    for (uint32_t tries = 0; tries < UINT16_MAX && make_room(); ++tries) {
        const uint32_t id = new_id();
        const Key key{Role::active, static_cast<uint16_t>(id), port, peer.qpn, 0, {}};
        if (const auto used = records_.find(key); used != records_.end()) {
            if (!used->second.in_time_wait()) continue;
            erase(used->second);
        }
        session->attach(add(key, id, peer, State::idle));
        return session;
    }
    fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEP),
         "a ucm IA can have %zu connections, and %u of them to one listener", max_records,
         UINT16_MAX);
}

std::unique_ptr<Listener> Sessions::listen(uint16_t port, const cm::RequestHandler& handler) {
    if (port == 0 || listeners_.contains(port)) return nullptr;
    return std::make_unique<PortListener>(*this, port, handler);
}

// ---- Records

Sessions::Key Sessions::key_of(const Message& message, Role role) noexcept {
    Key key{role, message.destination_port, message.source_port, message.source_qpn, 0, {}};
    if (role == Role::active) return key;
    // A RoCE port has no LID.
    key.peer_lid = message.source.lid;
    if (key.peer_lid == 0) key.peer_gid = message.source.gid;
    return key;
}

Sessions::Record* Sessions::find(const Message& message) noexcept {
    for (const Role role : {Role::active, Role::passive}) {
        if (role == Role::active ? message.op == Op::ready : message.op <= Op::reject) continue;
        const auto found = records_.find(key_of(message, role));
        if (found == records_.end()) continue;
        Record& record = found->second;
        if (message.destination_id == 0 || message.destination_id == record.id) return &record;
    }
    return nullptr;
}

uint32_t Sessions::new_id() noexcept {
    next_id_ = std::max(next_id_ + 1, largest_recurring_id + 1);
    if (static_cast<uint16_t>(next_id_) == 0) ++next_id_;
    return next_id_;
}

bool Sessions::make_room() noexcept {
    if (records_.size() == max_records && !time_wait_.empty()) erase(*time_wait_.begin()->second);
    return records_.size() < max_records;
}

Sessions::Record& Sessions::add(const Key& key, uint32_t id, const QpAddress& peer, State state) {
    Schedule spare{{never, nullptr}};
    Record& record = records_.emplace(key, Record{key, id, peer, state}).first->second;
    Schedule::node_type node = spare.extract(spare.begin());
    node.value().second = &record;
    timers_.insert(std::move(node));
    return record;
}

void Sessions::erase(Record& record) noexcept {
    finish(record);
    time_wait_.erase({record.due, &record});
    records_.erase(Key(record.key));
}

Sessions::Schedule& Sessions::schedule_of(const Record& record) noexcept {
    return record.in_time_wait() ? time_wait_ : timers_;
}

void Sessions::enter(Record& record, State state, Time due) noexcept {
    const Time was_due = next_due();
    Schedule::node_type node = schedule_of(record).extract({record.due, &record});
    if (record.state == State::disconnecting) --disconnecting_;
    if (state == State::disconnecting) ++disconnecting_;
    record.state = state;
    node.value().first = record.due = due;
    schedule_of(record).insert(std::move(node));
    if (next_due() != was_due) medium_.wake_at(next_due());
}

// Starts the time-wait. Returns the owner that the handshake had, if any.
cm::HandshakeOwner* Sessions::finish(Record& record, State state) noexcept {
    enter(record, state, medium_.now() + timing_.time_wait);
    Session* const session = std::exchange(record.session, nullptr);
    if (session == nullptr) return nullptr;
    session->record = nullptr;
    return session->owner;
}

Time Sessions::next_due() const noexcept {
    const auto first = [](const Schedule& of) { return of.empty() ? never : of.begin()->first; };
    return std::min(first(timers_), first(time_wait_));
}

// ---- Sending

Message Sessions::addressed(const Record& record, Op op, Message message) const noexcept {
    message.op = op;
    message.source_port = record.key.own_port;
    message.destination_port = record.key.peer_port;
    message.source_qpn = own_.address.qpn;
    message.destination_qpn = record.peer.qpn;
    message.source_id = record.id;
    message.destination_id = record.peer_id;
    message.presence = own_.presence;
    QpAddress dialled = record.peer;
    dialled.qpn = 0;
    message.destination =
        op == Op::request ? dialled.block(AF_INET6) : record.peer_endpoint.block();
    return message;
}

void Sessions::send_once(const Record& record, Op op) noexcept {
    medium_.send(record.peer, addressed(record, op, {.source = record.last.source}));
}

void Sessions::start_sending(Record& record, State state, Op op, const Message& message) noexcept {
    record.last = addressed(record, op, message);
    record.sends = 0;
    enter(record, state);
    transmit(record);
}

// Sends the last message, and sets the time for its answer.
void Sessions::transmit(Record& record) noexcept {
    const Time now = medium_.now();
    if (record.sends == 0) record.first_sent = now;
    Time due = now + timing_.disconnect_timeout;
    if (record.state != State::disconnecting) {
        const Clock::duration timeout =
            record.state == State::requesting ? timing_.request_timeout : timing_.reply_timeout;
        // The interval stops growing before a timeout of a day can overflow the clock.
        constexpr uint32_t most_doublings = 15;
        due = record.first_sent + timeout * (1U << std::min(record.sends, most_doublings));
        due = std::max(due, now + timeout);
    }
    ++record.sends;
    enter(record, record.state, due);
    medium_.send(record.peer, record.last);
    // uDAPL takes a request with a count of zero for a new one, so the count must not wrap.
    if (record.last.resends < UINT8_MAX) ++record.last.resends;
}

// Answers a message that belongs to no handshake, and keeps nothing.
void Sessions::answer_stray(const Message& stray, Op op) noexcept {
    const Record none{.key = key_of(stray, Role::passive),
                      .id = 0,
                      .peer = sender_of(stray),
                      .state = State::finished,
                      .peer_id = stray.source_id,
                      .peer_endpoint = stray.source};
    // uDAPL chooses between an RC and a UD event by the type in the answer.
    QpAddress source = own_.address;
    source.type = stray.source.type;
    medium_.send(none.peer, addressed(none, op, {.source = source}));
}

void Sessions::reject(Record& record, Op op, Bytes private_data) noexcept {
    QpAddress source = own_.address;
    source.type = record.peer_endpoint.type;
    record.last = addressed(record, op, {.source = source, .data = cm::PrivateData(private_data)});
    finish(record, State::rejected);
    medium_.send(record.peer, record.last);
}

bool Sessions::disconnect(Record& record) noexcept {
    if (record.state == State::peer_disconnecting) {
        finish(record);
        send_once(record, Op::disconnect_reply);
        return false;
    }
    if (record.state != State::disconnecting) {
        start_sending(record, State::disconnecting, Op::disconnect_request,
                      {.source = record.last.source});
    }
    return true;
}

// Ends a handshake whose Session has been destroyed.
void Sessions::abandon(Record& record) noexcept {
    const bool connects = record.last.source.type == QpType::rc;
    switch (record.state) {
        // A reply that still comes belongs to no handshake, and so is refused.
        case State::requesting: return erase(record);
        case State::idle: return record.sends == 0 ? erase(record) : reject(record, Op::refuse, {});
        case State::deciding: return reject(record, Op::refuse, {});
        default: break;
    }
    // An RC peer may be connected as soon as the reply has left.
    if (connects) {
        disconnect(record);
    } else if (record.confirmed) {
        finish(record);
    } else {
        reject(record, Op::refuse, {});
    }
}

void Sessions::repeat_rejections() noexcept {
    size_t left = 32;
    for (auto next = time_wait_.rbegin(); next != time_wait_.rend() && left != 0; ++next) {
        const Record& record = *next->second;
        if (record.state != State::rejected) continue;
        --left;
        constexpr int copies = 7;
        for (int i = 0; i < copies; ++i) medium_.send(record.peer, record.last);
    }
}

void Sessions::announce_exit() noexcept {
    for (const auto& [key, record] : records_) {
        if (record.state == State::connected) send_once(record, Op::disconnect_request);
    }
}

// ---- Receiving

void Sessions::receive(const Message& message) {
    if (message.op == Op::request) return on_request(message);
    Record* record = find(message);
    if (message.op == Op::disconnect_request && record != nullptr &&
        record->state == State::replying) {
        // Only a peer that has had the reply can disconnect, so its confirmation was lost.
        on_ready(*record);
        record = find(message);
    }
    if (record == nullptr) {
        counters_.add(TrafficCounter::stray_packets);
        if (message.op == Op::reply) answer_stray(message, Op::refuse);
        if (message.op == Op::disconnect_request) answer_stray(message, Op::disconnect_reply);
        return;
    }
    switch (message.op) {
        case Op::reply: return on_reply(*record, message);
        case Op::ready: return on_ready(*record);
        case Op::disconnect_request:
            if (record->state != State::requesting) return on_disconnect_request(*record);
            // The peer has accepted and given up again, and its reply was lost.
            answer_stray(message, Op::disconnect_reply);
            return end(*record, CloseReason::refused);
        case Op::disconnect_reply:
            if (record->state == State::disconnecting) end(*record, CloseReason::disconnected);
            return;
        default: return on_rejection(*record, message);
    }
}

void Sessions::on_request(const Message& request) {
    const Key key = key_of(request, Role::passive);
    if (const auto known = records_.find(key); known != records_.end()) {
        Record& record = known->second;
        if (is_repeat(record, request)) {
            counters_.add(TrafficCounter::duplicate_requests);
            const bool answered =
                record.state == State::replying || record.state == State::rejected;
            if (answered) medium_.send(record.peer, record.last);
            return;
        }
        // The peer has used the port again, so it has forgotten the earlier handshake.
        end(record, CloseReason::disconnected);
        erase(record);
    }
    const auto listener = listeners_.find(request.destination_port);
    if (listener == listeners_.end()) return answer_stray(request, Op::refuse);
    if (!make_room()) return counters_.add(TrafficCounter::stray_packets);

    auto session = std::make_unique<Session>(*this, sender_of(request));
    Record& record = add(key, new_id(), sender_of(request), State::deciding);
    session->attach(record);
    learn_peer(record, request);
    listener->second(std::move(session), request);
}

bool Sessions::is_repeat(const Record& record, const Message& request) noexcept {
    if (request.source_id != record.peer_id) return false;
    if (request.source_id > largest_recurring_id) return true;
    return request.resends != 0 && request.source.qpn == record.peer_endpoint.qpn &&
           !record.confirmed;
}

void Sessions::learn_peer(Record& record, const Message& message) noexcept {
    record.peer = sender_of(message);
    record.peer_id = message.source_id;
    record.peer_endpoint = message.source;
    record.peer_presence = message.presence;
    if (message.presence != 0) medium_.watch_peer(message.presence);
}

void Sessions::on_reply(Record& record, const Message& reply) noexcept {
    if (record.state == State::requesting) {
        learn_peer(record, reply);
        enter(record, State::idle);
        return record.session->owner->on_reply(reply);
    }
    if (record.confirmed && reply.source_id == record.peer_id) return send_once(record, Op::ready);
    if (record.state != State::idle) answer_stray(reply, Op::refuse);
}

void Sessions::on_rejection(Record& record, const Message& rejection) noexcept {
    if (record.state == State::replying) return end(record, CloseReason::accept_failed);
    if (record.state != State::requesting) return;
    if (rejection.op == Op::reject) {
        return end(record, CloseReason::peer_rejected, rejection.data.bytes());
    }
    // A refusal without an id means that nobody listens. The request is then repeated for a while,
    // as programs often connect just before their peer listens.
    const Clock::duration waited = medium_.now() - record.requested;
    if (rejection.source_id != 0 || waited >= timing_.grace)
        return end(record, CloseReason::refused);
    record.sends = 0;
    enter(record, State::requesting,
          medium_.now() + std::min<Clock::duration>(waited + 2ms, 100ms));
}

void Sessions::on_ready(Record& record) noexcept {
    if (record.state != State::replying) return;
    record.confirmed = true;
    enter(record, State::connected);
    record.session->owner->on_confirmed();
}

void Sessions::on_disconnect_request(Record& record) noexcept {
    if (record.state == State::connected) {
        enter(record, State::peer_disconnecting);
        return record.session->owner->on_disconnected();
    }
    if (record.state == State::disconnecting || record.in_time_wait()) {
        send_once(record, Op::disconnect_reply);
        end(record, CloseReason::disconnected);
    }
}

// Ends a handshake from the peer's side, and tells its owner. The record stays, in the time-wait.
void Sessions::end(Record& record, CloseReason reason, Bytes reject_data) noexcept {
    if (record.in_time_wait()) return;
    cm::HandshakeOwner* const owner = finish(record);
    if (owner == nullptr) return;
    if (record.confirmed) return owner->on_disconnected();
    if (record.key.role == Role::passive) reason = CloseReason::accept_failed;
    owner->on_failed(reason, reject_data);
}

void Sessions::lose_peer(uint64_t presence) noexcept {
    for (auto& [key, record] : records_) {
        // Only an idle or requesting record is erased when its owner lets it go, and this one is
        // in the time-wait by then.
        if (record.peer_presence == presence) end(record, CloseReason::unreachable);
    }
}

// ---- Timers

void Sessions::advance() noexcept {
    const Time now = medium_.now();
    while (!timers_.empty() && timers_.begin()->first <= now) on_timeout(*timers_.begin()->second);
    while (!time_wait_.empty() && time_wait_.begin()->first <= now) {
        erase(*time_wait_.begin()->second);
    }
    medium_.wake_at(next_due());
}

void Sessions::on_timeout(Record& record) noexcept {
    const bool closing = record.state == State::disconnecting;
    if (record.sends >= (closing ? timing_.disconnect_resends + 1 : timing_.sends)) {
        return end(record, CloseReason::unreachable);
    }
    counters_.add(TrafficCounter::retransmissions);
    transmit(record);
}

}  // namespace dapple::verbs::ucm
