// ucm's handshakes, over datagrams that may be lost, repeated or reordered. This is the state
// machine alone: its Medium has the queue pair and the clock.
#pragma once

#include <map>
#include <set>

#include "provider/openib_common/handshake.hpp"

namespace dapple::verbs::ucm {

using Time = Clock::time_point;
inline constexpr Time never = Time::max();

struct Timing {
    // A request or reply is repeated at 1, 2, 4... times its timeout after it was first sent.
    Clock::duration request_timeout;
    Clock::duration reply_timeout;
    uint32_t sends;
    Clock::duration disconnect_timeout;
    uint32_t disconnect_resends;
    Clock::duration time_wait;  // for which a finished handshake is remembered
    Clock::duration grace;      // for which a request that finds no listener is repeated
};

// No method calls back into Sessions.
class Medium {
public:
    virtual Time now() const noexcept = 0;
    // Asks for a call of Sessions::advance() at that time, in place of any earlier such request.
    virtual void wake_at(Time time) noexcept = 0;
    // `to` is the peer's queue pair for messages. A message that cannot be sent is dropped.
    virtual void send(const cm::QpAddress& to, const cm::Message& message) noexcept = 0;
    // Asks for a call of Sessions::lose_peer() if the IA with this Message::presence goes away.
    virtual void watch_peer(uint64_t presence) noexcept = 0;

protected:
    ~Medium() = default;
};

class Sessions : NonCopyable {
public:
    // At this many handshakes, the oldest finished one is forgotten. If none is finished, a request
    // is dropped, and its sender repeats it.
    static constexpr size_t max_records = 1 << 18;

    struct Identity {
        cm::QpAddress address;  // of this IA's queue pair for messages
        uint64_t presence;
        uint32_t first_id;  // random, so that a new IA's handshakes differ from an old one's
    };

    Sessions(Medium& medium, const Identity& own, const Timing& timing,
             Counters<TrafficCounter>& counters) noexcept
        : medium_(medium),
          own_(own),
          timing_(timing),
          counters_(counters),
          next_id_(own.first_id) {}

    // Handshakes and listeners must not outlive this object. listen() returns null if the port is
    // in use.
    std::unique_ptr<cm::Handshake> dial(const cm::QpAddress& peer, uint16_t port);
    std::unique_ptr<Listener> listen(uint16_t port, const cm::RequestHandler& handler);

    // May throw for lack of memory, and the message then counts as lost or is refused.
    void receive(const cm::Message& message);
    void advance() noexcept;
    void lose_peer(uint64_t presence) noexcept;

    Time next_due() const noexcept;
    size_t records() const noexcept { return records_.size(); }

    // ---- For an IA that is closing, and so will answer nothing more

    bool awaits_disconnect_reply() const noexcept { return disconnecting_ != 0; }
    // Sends the latest rejections several times more, since nothing acknowledges one.
    void repeat_rejections() noexcept;
    // Sends one request to disconnect on each connection.
    void announce_exit() noexcept;

private:
    class Session;
    class PortListener;

    enum class Role : uint8_t { active, passive };

    struct Key {
        Role role;
        uint16_t own_port;
        uint16_t peer_port;
        uint32_t peer_qpn;
        // These are zero on the active side, which may have dialled without knowing them both.
        uint16_t peer_lid;
        cm::Gid peer_gid;

        // NOLINTNEXTLINE(modernize-use-nullptr): the check mistakes the generated comparison with 0
        auto operator<=>(const Key&) const = default;
    };

    enum class State : uint8_t {
        idle,        // The active side has not sent its request, or is acting on the reply.
        requesting,  // It awaits the reply.
        deciding,    // The passive side's consumer has the request.
        replying,    // It has accepted, and awaits the confirmation.
        connected,
        disconnecting,       // Our request to disconnect awaits its answer.
        peer_disconnecting,  // The peer's does.
        rejected,            // These two are the time-wait.
        finished,
    };

    struct Record;
    using Schedule = std::set<std::pair<Time, Record*>>;

    struct Record {
        Key key;
        uint32_t id;
        cm::QpAddress peer;  // its queue pair for messages
        State state;

        // These come from the peer's request or reply.
        uint32_t peer_id = 0;
        cm::QpAddress peer_endpoint{};
        uint64_t peer_presence = 0;

        bool confirmed = false;
        cm::Message last{};  // the last message that may have to be sent again
        uint32_t sends = 0;  // of `last`
        Time first_sent{};
        Time requested{};
        Time due = never;
        Session* session = nullptr;  // null once it is destroyed, and in the time-wait

        bool in_time_wait() const noexcept { return state >= State::rejected; }
    };

    static Key key_of(const cm::Message& message, Role role) noexcept;
    Record* find(const cm::Message& message) noexcept;
    uint32_t new_id() noexcept;
    bool make_room() noexcept;
    Record& add(const Key& key, uint32_t id, const cm::QpAddress& peer, State state);
    void erase(Record& record) noexcept;
    Schedule& schedule_of(const Record& record) noexcept;
    void enter(Record& record, State state, Time due = never) noexcept;
    cm::HandshakeOwner* finish(Record& record, State state = State::finished) noexcept;

    cm::Message addressed(const Record& record, cm::Op op, cm::Message message) const noexcept;
    void send_once(const Record& record, cm::Op op) noexcept;
    void start_sending(Record& record, State state, cm::Op op, const cm::Message& message) noexcept;
    void transmit(Record& record) noexcept;
    void answer_stray(const cm::Message& stray, cm::Op op) noexcept;
    void reject(Record& record, cm::Op op, Bytes private_data) noexcept;
    bool disconnect(Record& record) noexcept;
    void abandon(Record& record) noexcept;

    void on_request(const cm::Message& request);
    static bool is_repeat(const Record& record, const cm::Message& request) noexcept;
    void learn_peer(Record& record, const cm::Message& message) noexcept;
    void on_reply(Record& record, const cm::Message& reply) noexcept;
    void on_rejection(Record& record, const cm::Message& rejection) noexcept;
    void on_ready(Record& record) noexcept;
    void on_disconnect_request(Record& record) noexcept;
    void on_timeout(Record& record) noexcept;
    void end(Record& record, CloseReason reason, Bytes reject_data = {}) noexcept;

    Medium& medium_;
    const Identity own_;
    const Timing timing_;
    Counters<TrafficCounter>& counters_;
    uint32_t next_id_;
    std::map<uint16_t, cm::RequestHandler> listeners_;
    std::map<Key, Record> records_;
    // Each record has one node, which is in one of these two. Only add() allocates.
    Schedule timers_;
    Schedule time_wait_;
    size_t disconnecting_ = 0;
};

}  // namespace dapple::verbs::ucm
