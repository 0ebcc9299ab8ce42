// Connection matching: one request and one outcome for each connect, over routes that lose,
// duplicate and reorder. It has no clock, lock or socket of its own.
//
// Only the asking side repeats itself; the other sends one message for each that it gets, so
// nothing is amplified. Requests are told apart by id alone, never by who asks whom, which leaves
// nothing special about repeated or crossed connects.
#pragma once

#include <map>
#include <set>

#include "extensions/ud/message.hpp"

namespace dapple::ib::ud {

using Time = Clock::time_point;
inline constexpr Time never = Time::max();

struct Rules {
    // Requests to one peer that may be unacknowledged at once.
    static constexpr uint32_t window = 32;
    // What one IA keeps of peers and their requests. More are ignored, and so come again.
    static constexpr size_t most_records = 1 << 18;

    Rules(const DatagramPort::Traits& port, Clock::duration peer_timeout) noexcept;

    bool routes_repeat;  // and so take no message but a request and its answer
    Clock::duration first_wait;
    Clock::duration longest_wait;
    Clock::duration patience;  // with a silent peer
    Clock::duration memory;    // longer than any peer goes on repeating itself
};

// One connect, waiting for its outcome. It gets at most one of these calls, and is then destroyed.
class Inquiry : public Interface {
public:
    virtual void answered(const Message& answer, const ReturnRoute& back) noexcept = 0;
    virtual void failed(CloseReason reason) noexcept = 0;
};

class Asker : NonCopyable {
public:
    struct Question {
        std::unique_ptr<Inquiry> inquiry;
        std::unique_ptr<Route> route;
        uint64_t peer;  // questions with the same value share a window
        Mailbox mailbox;
        std::vector<std::byte> private_data;
        Time deadline;
    };

    Asker(const Rules& rules, uint64_t origin, Counters<TrafficCounter>& counters) noexcept
        : rules_(rules), origin_(origin), counters_(counters) {}

    // That of the next question, and so the token to dial its route with.
    uint64_t next_sequence() const noexcept { return next_sequence_; }
    void ask(Question question, Time now);
    // Ends, with no outcome, those for which `condition` holds.
    void withdraw_if(const std::function<bool(const Inquiry&)>& condition, Time now) noexcept;

    void on_ready(uint64_t sequence, Time now) noexcept;
    void on_failed(uint64_t sequence, CloseReason reason, Time now) noexcept;
    // Any message but a request or a release.
    void on_answer(const Message& answer, ReturnRoute& back, Time now) noexcept;

    Time next_due() const noexcept;
    void advance(Time now) noexcept;
    bool idle() const noexcept { return requests_.empty(); }

private:
    using Schedule = std::set<std::pair<Time, uint64_t>>;  // of sequences

    struct Lane {
        uint32_t requests = 0;
        uint32_t flying = 0;
        Schedule queued;
    };

    enum class State : uint8_t {
        resting,  // until its route is ready, or it is time to ask again
        queued,   // for room in the window
        flying,
    };

    // Each has one node, which moves between timers_ and its lane, and one in deadlines_. So only
    // ask() allocates.
    struct Request {
        Question question;
        Lane& lane;
        Clock::duration wait;
        State state = State::resting;
        Time due = never;
        Time heard = never;  // or first sent
    };
    using Requests = std::map<uint64_t, Request>;

    uint64_t floor() const noexcept;
    Schedule::node_type unschedule(Requests::iterator which) noexcept;
    void schedule(Requests::iterator which, State state, Time due) noexcept;
    void transmit(Requests::iterator which, Time now) noexcept;
    Question remove(Requests::iterator which) noexcept;
    void abandon(Requests::iterator which, std::optional<CloseReason> reason) noexcept;
    void release(RequestId id, Route& route) const noexcept;
    void fill_window(uint64_t peer, Time now) noexcept;

    const Rules rules_;
    const uint64_t origin_;
    Counters<TrafficCounter>& counters_;
    uint64_t next_sequence_ = 1;
    std::map<uint64_t, Lane> lanes_;
    Requests requests_;
    Schedule timers_;
    Schedule deadlines_;
};

class Answerer : NonCopyable {
public:
    Answerer(const Rules& rules, Counters<TrafficCounter>& traffic,
             Counters<AdapterCounter>& counters) noexcept
        : rules_(rules), traffic_(traffic), counters_(counters) {}

    // True the first time only: the caller then owes an answer().
    bool on_request(const Message& asked, std::unique_ptr<ReturnRoute> back, Time now);
    void on_release(const Message& released, Time now) noexcept;

    // Null if the asker has given up or vanished.
    const ReturnRoute* route_of(RequestId id) const noexcept;
    void answer(const Message& decision) noexcept;
    // Sends some of the answers that have not been released. False if there are none.
    bool repeat_answers() noexcept;

    Time next_due() const noexcept { return origins_.empty() ? never : next_sweep_; }
    void advance(Time now) noexcept;

private:
    struct Record {
        std::unique_ptr<ReturnRoute> back;  // null once released
        Time heard;
        size_t answer_size = 0;  // zero while undecided
        Message::Buffer answer;
    };
    struct Origin {
        uint64_t floor = 0;
        Time heard;
        std::map<uint64_t, Record> records;
    };

    void hear(Origin& origin, uint64_t floor, Time now) noexcept;
    const Record* find(RequestId id) const noexcept;
    Record* find(RequestId id) noexcept;
    void reply(RequestId id, const Record& record) const noexcept;

    const Rules rules_;
    Counters<TrafficCounter>& traffic_;
    Counters<AdapterCounter>& counters_;
    std::map<uint64_t, Origin> origins_;
    Time next_sweep_;
};

}  // namespace dapple::ib::ud
