// The model of one direction of a connection: what each post must do, by the guarantees.
#pragma once

#include <deque>

#include "tests/support/scenario.hpp"

namespace dapple::test {

// Requests take effect in post order, so applying each to a private copy of the target's memory as
// it is posted gives what every read and atomic must return, and what that memory must come to
// hold.
class Flow {
public:
    static constexpr size_t depth = 16;

    // `initiator` and `target` are the two ends, each with EVDs of its own.
    Flow(Adapter& from, const Endpoint& initiator, Adapter& to, const Endpoint& target,
         Random& random);

    // Each of these is a step that may be taken at any time while connected.
    void post_request();
    void post_receive();
    void poll();
    void await_request();
    void change_key();
    // Posts a flag, then makes no call until it lands.
    void go_passive();
    // Completes every request, and compares the target's memory with the model's.
    void quiesce();

    // Before a disconnect: makes the last request one that gives an event.
    void seal();
    // Gives each message that has been posted a receive.
    void supply_receives() { supply_receives(messages_posted_); }
    // Before a disconnect: requests may fail from now on. Otherwise only unused receives may.
    void allow_failure() { may_fail_ = true; }
    // After a disconnect: takes every outstanding completion, and resets the model.
    void wind_up();

private:
    struct Posted {
        Op op;
        uint64_t cookie;
        bool is_suppressed;
        uint64_t receives_needed;  // before it can complete
        Buffer local;
        std::vector<uint8_t> result;  // of a read or an atomic
    };

    struct Message {
        Op op;
        size_t size;
        uint64_t seed;  // also the immediate data
    };

    struct RetiredKey {
        DAT_LMR_HANDLE lmr;
        uint64_t last_user;
    };

    void post(Op op, size_t size, size_t offset, bool suppress);
    void apply(const Request& request, size_t offset, Posted& posted);
    Segments split(const Buffer& buffer, size_t most);
    Evd either_way(const Evd& evd) { return random_.one_in(2) ? evd : evd.polling(); }

    void supply_receives(uint64_t total);
    void on_request_event(const DAT_EVENT& event);
    void on_success(const Posted& posted);
    void on_receive_event(const DAT_EVENT& event);
    void free_retired_keys();
    Buffer receive_buffer(uint64_t cookie) const;

    Adapter& to_;
    Endpoint initiator_;
    Endpoint target_;
    Random& random_;
    std::vector<Op> operations_;
    bool is_soft_;
    size_t read_segments_;

    Buffer locals_;
    Buffer inboxes_;
    Buffer region_;
    std::vector<uint8_t> model_;
    std::deque<RetiredKey> retired_;

    std::deque<Posted> requests_;
    std::deque<Message> messages_;
    uint64_t next_cookie_ = 0;
    // Counted since the connection was made.
    uint64_t messages_posted_ = 0;
    uint64_t messages_completed_ = 0;
    uint64_t messages_received_ = 0;
    uint64_t receives_posted_ = 0;
    uint64_t receives_taken_ = 0;
    bool may_fail_ = false;
    bool request_failed_ = false;
};

}  // namespace dapple::test
