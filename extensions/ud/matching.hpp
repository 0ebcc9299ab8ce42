// Connection matching: one request and one outcome for each connect, over routes that lose,
// duplicate and reorder. It has no clock, lock or socket of its own.
//
// Only the active side retransmits. The passive side sends one message for each that it gets, so
// traffic is never amplified. Requests are told apart by id alone, not by their endpoints, so
// repeated and crossed connects need no special handling.
#pragma once

#include <map>
#include <set>

#include "extensions/ud/message.hpp"

namespace dapple::ib::ud {

using Time = Clock::time_point;
inline constexpr Time never = Time::max();

struct Policy {
    // How many requests to one peer may be unacknowledged at once.
    static constexpr uint32_t window = 32;
    // How many records of peers and requests one IA keeps. Further requests are ignored, and their
    // senders retransmit them.
    static constexpr size_t max_records = 1 << 18;

    Policy(const DatagramPort::Traits& port, Clock::duration peer_timeout) noexcept;

    // Set if routes retransmit by themselves, and so carry only a request and its answer.
    bool routes_retransmit;
    Clock::duration first_wait;
    Clock::duration longest_wait;
    Clock::duration silence_limit;  // how long a peer may be silent
    Clock::duration retention;      // how long records are kept: longer than any peer retransmits
};

// Receives the outcome of one connect. It gets at most one of these calls, and is then destroyed.
class OutcomeHandler : public Interface {
public:
    virtual void answered(const Message& answer, const ReturnRoute& back) noexcept = 0;
    virtual void failed(CloseReason reason) noexcept = 0;
};

// Sends the requests of an IA's connects, retransmits them and matches the answers to them.
class ActiveSide : NonCopyable {
public:
    struct RequestSpec {
        std::unique_ptr<OutcomeHandler> handler;
        std::unique_ptr<Route> route;
        uint64_t peer;  // requests with the same value share a window
        Mailbox mailbox;
        std::vector<std::byte> private_data;
        Time deadline;
    };

    ActiveSide(const Policy& policy, uint64_t origin, Counters<TrafficCounter>& counters) noexcept
        : policy_(policy), origin_(origin), counters_(counters) {}

    // The sequence number of the next request, which is also the token to dial its route with.
    uint64_t next_sequence() const noexcept { return next_sequence_; }
    void submit(RequestSpec spec, Time now);
    // Cancels the requests for which `condition` holds, without reporting an outcome.
    void withdraw_if(const std::function<bool(const OutcomeHandler&)>& condition,
                     Time now) noexcept;

    void on_ready(uint64_t sequence, Time now) noexcept;
    void on_failed(uint64_t sequence, CloseReason reason, Time now) noexcept;
    // Handles any message but a request or a release.
    void on_answer(const Message& answer, ReturnRoute& back, Time now) noexcept;

    Time next_due() const noexcept;
    void advance(Time now) noexcept;
    bool idle() const noexcept { return requests_.empty(); }

private:
    using Schedule = std::set<std::pair<Time, uint64_t>>;  // due times and sequence numbers

    // The requests to one peer, which share a window.
    struct PeerQueue {
        uint32_t requests = 0;
        uint32_t in_flight = 0;
        Schedule queued;
    };

    enum class State : uint8_t {
        waiting,  // for its route to be ready, or for the time to retransmit
        queued,   // until there is room in the window
        in_flight,
    };

    // Each request has one node that moves between timers_ and its PeerQueue, and one in
    // deadlines_, so only submit() allocates.
    struct Request {
        RequestSpec spec;
        PeerQueue& peer_queue;
        Clock::duration wait;
        State state = State::waiting;
        Time due = never;
        Time last_heard = never;  // or when it was first sent
    };
    using Requests = std::map<uint64_t, Request>;

    uint64_t floor() const noexcept;
    Schedule::node_type unschedule(Requests::iterator which) noexcept;
    void schedule(Requests::iterator which, State state, Time due) noexcept;
    void transmit(Requests::iterator which, Time now) noexcept;
    RequestSpec remove(Requests::iterator which) noexcept;
    void abandon(Requests::iterator which, std::optional<CloseReason> reason) noexcept;
    void release(RequestId id, Route& route) const noexcept;
    void fill_window(uint64_t peer, Time now) noexcept;

    const Policy policy_;
    const uint64_t origin_;
    Counters<TrafficCounter>& counters_;
    uint64_t next_sequence_ = 1;
    std::map<uint64_t, PeerQueue> peer_queues_;
    Requests requests_;
    Schedule timers_;
    Schedule deadlines_;
};

// Records the requests that arrive, so that a duplicate gets the same answer and no second event.
class PassiveSide : NonCopyable {
public:
    PassiveSide(const Policy& policy, Counters<TrafficCounter>& traffic,
                Counters<AdapterCounter>& counters) noexcept
        : policy_(policy), traffic_(traffic), counters_(counters) {}

    // Returns true only the first time that a request arrives. The caller must then call answer().
    bool on_request(const Message& incoming, std::unique_ptr<ReturnRoute> back, Time now);
    void on_release(const Message& released, Time now) noexcept;

    // Returns null if the active side has given up or vanished.
    const ReturnRoute* route_of(RequestId id) const noexcept;
    void answer(const Message& decision) noexcept;
    // Resends some of the answers that have not been released. Returns false if there are none.
    bool repeat_answers() noexcept;

    Time next_due() const noexcept { return origins_.empty() ? never : next_sweep_; }
    void advance(Time now) noexcept;

private:
    struct Record {
        std::unique_ptr<ReturnRoute> back;  // null once released
        Time last_heard;
        size_t answer_size = 0;  // zero until the consumer decides
        Message::Buffer answer;
    };
    struct Origin {
        uint64_t floor = 0;
        Time last_heard;
        std::map<uint64_t, Record> records;
    };

    void note_message(Origin& origin, uint64_t floor, Time now) noexcept;
    const Record* find(RequestId id) const noexcept;
    Record* find(RequestId id) noexcept;
    void reply(RequestId id, const Record& record) const noexcept;

    const Policy policy_;
    Counters<TrafficCounter>& traffic_;
    Counters<AdapterCounter>& counters_;
    std::map<uint64_t, Origin> origins_;
    Time next_sweep_;
};

}  // namespace dapple::ib::ud
