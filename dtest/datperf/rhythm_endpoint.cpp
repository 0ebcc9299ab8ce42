// Posting, reaping and checking a rhythm's requests.
#include "dtest/datperf/rhythm_endpoint.hpp"

#include <cinttypes>

#include "dtest/common/command.hpp"

namespace dapple::tools::perf {
namespace {

constexpr std::uint64_t window = 256;
constexpr std::uint64_t ring_slots = Session::windows_ahead * window;
constexpr std::uint64_t receive_cookie = UINT64_MAX;
constexpr std::uint64_t value_to_read = 0x0123456789abcdef;
constexpr std::chrono::seconds longest_wait{60};

// The session's source buffer has a word for each request in flight. Its destination buffer has the
// ring of Sends, the ring of Writes, and then the words that the peer reads and adds to.
constexpr std::size_t read_word = 2 * ring_slots;
constexpr std::size_t atomic_word = read_word + 16;

constexpr std::size_t slot_of(Op op, std::uint64_t number) {
    return (op == Op::send ? 0 : ring_slots) + number % ring_slots;
}

std::uint64_t load(const std::uint64_t& word) { return __atomic_load_n(&word, __ATOMIC_ACQUIRE); }

void check_value(Op op, const std::uint64_t& word, std::uint64_t expected) {
    if (const std::uint64_t value = load(word); value != expected) {
        fail("%s left %" PRIu64 ", not %" PRIu64, name(op), value, expected);
    }
}

}  // namespace

Setup RhythmEndpoint::setup(Memory memory) {
    return {.memory = memory,
            .largest_size = (atomic_word + 1) * sizeof(std::uint64_t),
            .window = window};
}

RhythmEndpoint::RhythmEndpoint(const Session& session, SharedState& shared)
    : session_(session), shared_(shared), ops_in_flight_(window) {
    session_.destination.word(read_word) = value_to_read;
    for (std::uint64_t number = 1; number <= ring_slots; ++number) post_receive(number);
    barrier(session_.channel);
}

void RhythmEndpoint::post_receive(std::uint64_t number) const {
    session_.ep.receive(session_.destination.local_word(slot_of(Op::send, number)),
                        {.cookie = receive_cookie});
}

bool RhythmEndpoint::can_post(Op op) {
    if (outstanding() == window) return false;
    if (op != Op::send) return true;
    if (posted(op) - peer_received_ == ring_slots) peer_received_ = peer_state().received;
    return posted(op) - peer_received_ < ring_slots;
}

void RhythmEndpoint::post(Op op) {
    poll_until([&] { return can_post(op); });
    const dat::Post how{.cookie = ++posted_};
    const std::uint64_t number = ++posted_by_op_[static_cast<int>(op)];
    const std::size_t index = posted_ % window;
    ops_in_flight_[index] = op;
    session_.source.word(index) = number;

    const dat::Local local = session_.source.local_word(index);
    const Buffer& target = session_.destination;
    if (op == Op::send) {
        session_.ep.send(local, how);
    } else if (op == Op::write) {
        session_.ep.write(local, target.remote_word(slot_of(op, number)), how);
    } else if (op == Op::read) {
        session_.ep.read(local, target.remote_word(read_word), how);
    } else {
        session_.ep.fetch_add(local, target.remote_word(atomic_word), 1, how);
    }
}

bool RhythmEndpoint::poll() {
    DAT_EVENT event;
    if (!session_.transfers.poll(event)) return false;
    handle(event);
    return true;
}

bool RhythmEndpoint::wait(Clock::duration timeout) {
    DAT_EVENT event;
    if (!session_.transfers.wait(event, timeout)) return false;
    handle(event);
    return true;
}

void RhythmEndpoint::handle(const DAT_EVENT& event) {
    const auto& done = event.event_data.dto_completion_event_data;
    if (done.status != DAT_DTO_SUCCESS) {
        fail("a transfer ended: %s", dat::completion_error(done.status).message().c_str());
    }
    if (done.user_cookie.as_64 == receive_cookie) {
        ++received_;
        check_value(Op::send, session_.destination.word(slot_of(Op::send, received_)), received_);
        post_receive(received_ + ring_slots);
        own_state().received.store(received_, std::memory_order_release);
        return;
    }
    if (done.user_cookie.as_64 != ++completed_) fail("a request completed out of order");
    const std::size_t index = completed_ % window;
    const Op op = ops_in_flight_[index];
    if (op == Op::read) check_value(op, session_.source.word(index), value_to_read);
    if (op == Op::fetch_add) check_value(op, session_.source.word(index), fetch_adds_completed_++);
}

bool RhythmEndpoint::in_memory(Op op, std::uint64_t number) const {
    return load(session_.destination.word(slot_of(op, number))) >= number;
}

void RhythmEndpoint::check_peer(Clock::time_point& first_check) const {
    if (session_.channel.peer_is_gone()) fail("the peer has gone: see its output for the reason");
    if (first_check == Clock::time_point{}) first_check = Clock::now();
    if (Clock::now() - first_check > longest_wait) fail("nothing has arrived for a minute");
}

void RhythmEndpoint::finish() {
    reap_all();
    const Channel& channel = session_.channel;
    send_numbers(channel, posted(Op::send), posted(Op::write), posted(Op::fetch_add));
    const std::uint64_t sends = receive_number(channel);
    const std::uint64_t writes = receive_number(channel);
    const std::uint64_t fetch_adds = receive_number(channel);

    poll_until([&] { return has_arrived(Op::send, sends) && has_arrived(Op::write, writes); });
    for (std::uint64_t number = writes; number > 0 && writes - number < ring_slots; --number) {
        check_value(Op::write, session_.destination.word(slot_of(Op::write, number)), number);
    }
    check_value(Op::fetch_add, session_.destination.word(atomic_word), fetch_adds);
    barrier(channel);
}

}  // namespace dapple::tools::perf
