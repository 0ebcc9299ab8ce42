// The software transport's protocol engine. A connection's counts start three below their wrap, so
// every test with a few messages crosses it.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "tests/engine/queue_pair_rig.hpp"

namespace dapple::test {
namespace {

using soft::eager_limit;
using soft::eager_overhead;
using soft::Extent;
using soft::Fault;
using soft::first_count;
using soft::FrameType;
using soft::Hold;

// A Send of this length needs a credit.
constexpr uint32_t long_size = 2 * eager_limit;

size_t frames_in(const MemoryLink& link) {
    return std::ranges::count_if(link.output, [](auto& each) { return !each.control; });
}

// ---- Transfers

DAPPLE_TEST(a_send_completes_only_once_the_peer_has_executed_it) {
    Rig rig;
    rig.server.post_receive({rig.there.at(0, 100)});
    const DAT_LMR_TRIPLET source = rig.here.fill(0, 60);
    rig.client.post(Opcode::send, {source});
    rig.client.turn();
    CHECK_EQUAL("", rig.client.sent.take_text());

    rig.settle();
    CHECK_EQUAL("1", rig.client.sent.take_text());
    const Cookie receive = rig.server.received.take().at(0);
    CHECK(receive.opcode == Opcode::receive && receive.length == 60);
    CHECK(rig.holds(source, 0) && rig.there.is_zero(60, 40));
}

DAPPLE_TEST(the_backlog_is_what_the_peer_has_not_acknowledged) {
    Rig rig;
    for (int i = 0; i < 3; ++i) {
        rig.server.post_receive({rig.there.at(0, 100)});
        rig.client.post(Opcode::send, {rig.here.fill(0, 60)});
    }
    rig.client.turn();
    CHECK_EQUAL(3, rig.client.qp.backlog().requests);
    CHECK_EQUAL(180, rig.client.qp.backlog().bytes);

    rig.settle();
    CHECK_EQUAL(0, rig.client.qp.backlog().requests);
    CHECK_EQUAL(0, rig.client.qp.backlog().bytes);
}

DAPPLE_TEST(transfers_of_any_length_arrive_whole) {
    for (const bool uses_placement : {false, true}) {
        for (const uint32_t length : {0, 1, 8, 9, 4096, 4103, 4104, 4105, 70'001}) {
            const Context context("length ", length, ", placement ", uses_placement);
            Rig rig;
            rig.client.link.uses_placement = rig.server.link.uses_placement = uses_placement;
            const DAT_LMR_TRIPLET source = rig.here.fill(3, length);
            rig.server.post_receive({rig.there.at(100'000, length)});
            rig.client.post(Opcode::send, {source});
            rig.client.post(Opcode::write, {source}, rig.there.remote(200'000));
            rig.client.post(Opcode::read, {rig.here.at(300'000, length)},
                            rig.there.remote(200'000));
            rig.settle();
            CHECK_EQUAL("1 2 3", rig.client.sent.take_text());
            CHECK_EQUAL(length, rig.server.received.take().at(0).length);
            CHECK(rig.holds(source, 100'000) && rig.there.is_zero(100'000 + length, 8));
            CHECK(rig.holds(source, 200'000) && rig.there.is_zero(200'000 + length, 8));
            CHECK(rig.holds(rig.here.at(300'000, length), 200'000));
        }
    }
}

DAPPLE_TEST(segments_need_not_end_where_fragments_do) {
    for (const bool uses_placement : {false, true}) {
        Rig rig;
        rig.server.link.uses_placement = uses_placement;
        rig.here.fill(0, 10'000);
        rig.server.post_receive(
            {rig.there.at(20'000, 5000), rig.there.at(0, 4997), rig.there.at(30'000, 100)});
        rig.client.post(Opcode::send, {rig.here.at(0, 7), rig.here.at(7, 0), rig.here.at(7, 9993)});
        rig.settle();
        CHECK_EQUAL(10'000, rig.server.received.take().at(0).length);
        CHECK(rig.holds(rig.here.at(0, 5000), 20'000) && rig.holds(rig.here.at(5000, 4997), 0));
        CHECK(rig.holds(rig.here.at(9997, 3), 30'000) && rig.there.is_zero(30'003, 97));
    }
}

DAPPLE_TEST(a_write_with_immediate_data_uses_a_receive_and_reports_its_length) {
    Rig rig;
    const DAT_LMR_TRIPLET source = rig.here.fill(0, 9000);
    rig.client.post(Opcode::write_immediate, {source}, rig.there.remote(64)).immediate = 77;
    rig.client.post(Opcode::write, {source}, rig.there.remote(20'000));
    rig.settle();
    CHECK_EQUAL("", rig.client.sent.take_text());

    rig.server.post_receive({});
    rig.settle();
    CHECK_EQUAL("1 2", rig.client.sent.take_text());
    const Cookie receive = rig.server.received.take().at(0);
    CHECK_EQUAL(Opcode::receive_write_immediate, receive.opcode);
    CHECK(receive.length == 9000 && receive.immediate == 77 && rig.holds(source, 64));
}

DAPPLE_TEST(an_immediate_that_comes_apart_from_its_write_reports_that_writes_length) {
    Rig rig;
    rig.server.post_receive({});
    rig.client.post(Opcode::write_immediate, {rig.here.fill(0, 300)}, rig.there.remote(0));
    rig.client.transmit();
    rig.client.link.output.front().frame.with_immediate = false;
    rig.client.link.output.push_back(
        {.ack = {}, .frame = {.type = FrameType::immediate, .immediate = 5}});

    rig.server.receive_one();
    rig.server.transmit();
    rig.client.turn();
    CHECK_EQUAL("", rig.client.sent.take_text());
    rig.settle();
    CHECK_EQUAL("1", rig.client.sent.take_text());
    const Cookie receive = rig.server.received.take().at(0);
    CHECK(receive.length == 300 && receive.immediate == 5);
}

DAPPLE_TEST(atomics_return_the_old_value) {
    Rig rig;
    rig.there.word(8) = 40;
    const uint32_t key = rig.there.key;
    rig.client.post(Opcode::fetch_add, {rig.here.at(0, 8)}, Operands{8, key, 2});
    rig.client.post(Opcode::compare_swap, {rig.here.at(8, 8)}, Operands{8, key, 41, 5});
    rig.client.post(Opcode::compare_swap, {rig.here.at(16, 8)}, Operands{8, key, 42, 7});
    rig.settle();
    CHECK_EQUAL("1 2 3", rig.client.sent.take_text());
    CHECK(rig.here.word(0) == 40 && rig.here.word(8) == 42 && rig.here.word(16) == 42);
    CHECK_EQUAL(7, rig.there.word(8));
}

DAPPLE_TEST(a_read_does_not_see_a_later_write) {
    Rig rig;
    rig.there.word(0) = 1;
    rig.here.word(8) = 2;
    rig.client.post(Opcode::read, {rig.here.at(0, 8)}, rig.there.remote(0));
    rig.client.post(Opcode::write, {rig.here.at(8, 8)}, rig.there.remote(0));
    rig.settle();
    CHECK_EQUAL("1 2", rig.client.sent.take_text());
    CHECK(rig.here.word(0) == 1 && rig.there.word(0) == 2);
}

DAPPLE_TEST(a_fence_waits_for_an_atomics_result) {
    Rig rig;
    rig.there.word(0) = 9;
    rig.client.post(Opcode::fetch_add, {rig.here.at(0, 8)}, rig.there.remote(0));
    rig.client.post(Opcode::write, {rig.here.at(0, 8)}, rig.there.remote(8),
                    DAT_COMPLETION_BARRIER_FENCE_FLAG);
    rig.settle();
    CHECK_EQUAL(9, rig.there.word(8));
}

DAPPLE_TEST(no_more_reads_are_outstanding_than_the_peer_can_hold) {
    Rig rig;
    constexpr uint32_t count = 3 * soft::max_reads;
    rig.there.fill(0, 8 * count);
    for (uint32_t i = 0; i < count; ++i) {
        rig.client.post(Opcode::read, {rig.here.at(8 * i, 8)}, rig.there.remote(8 * i));
    }
    rig.client.transmit();
    CHECK_EQUAL(soft::max_reads, frames_in(rig.client.link));
    rig.settle();
    CHECK_EQUAL(count, rig.client.sent.take().size());
    CHECK(rig.holds(rig.here.at(0, 8 * count), 0));
}

DAPPLE_TEST(a_bind_completes_in_its_turn) {
    Rig rig;
    rig.client.post(Opcode::bind, {});
    rig.client.post(Opcode::write, {rig.here.at(0, 8)}, rig.there.remote(0));
    rig.client.post(Opcode::bind, {});
    rig.client.transmit();
    CHECK_EQUAL("1", rig.client.sent.take_text());
    rig.settle();
    CHECK_EQUAL("2 3", rig.client.sent.take_text());
}

DAPPLE_TEST(a_suppressed_request_gives_no_event_and_frees_its_cookie) {
    Rig rig;
    rig.client.post(Opcode::write, {rig.here.fill(0, 8)}, rig.there.remote(0),
                    DAT_COMPLETION_SUPPRESS_FLAG);
    rig.settle();
    CHECK_EQUAL("", rig.client.sent.take_text());
    CHECK_EQUAL(1, rig.client.requests.suppressed());
    CHECK_EQUAL(0, rig.client.request_cookies.pool.in_use());
}

DAPPLE_TEST(a_send_invalidates_a_window) {
    Rig rig;
    const uint32_t window = rig.there.key_with([](Extent& extent) { extent.is_window = true; });
    rig.server.post_receive({});
    rig.client.post(Opcode::write, {rig.here.fill(0, 8)}, Operands{0, window});
    rig.client.post(Opcode::send_invalidate, {}).immediate = window;
    rig.client.post(Opcode::write, {rig.here.fill(0, 8)}, Operands{8, window});
    rig.settle();
    CHECK_EQUAL("1 2 3:blamed", rig.client.sent.take_text());
    const Cookie receive = rig.server.received.take().at(0);
    CHECK(receive.opcode == Opcode::receive_invalidate && receive.immediate == window);
    CHECK(rig.there.is_zero(8, 8));
}

// ---- A full link

DAPPLE_TEST(long_requests_and_responses_share_a_link_of_one_record) {
    Rig rig;
    rig.client.link.capacity = rig.server.link.capacity = 1;
    constexpr uint32_t length = 50'000;
    rig.here.fill(0, length);
    rig.there.fill(7, length);
    rig.client.post(Opcode::write, {rig.here.at(0, length)}, rig.there.remote(100'000));
    rig.client.post(Opcode::read, {rig.here.at(100'000, length)}, rig.there.remote(7));
    rig.server.post(Opcode::read, {rig.there.at(200'000, length)}, rig.here.remote(0));
    rig.server.post(Opcode::write, {rig.there.at(7, length)}, rig.here.remote(200'000));
    rig.client.transmit();
    CHECK(rig.client.qp.is_blocked() && !rig.client.qp.is_clear());

    rig.settle();
    CHECK_EQUAL("1 2", rig.client.sent.take_text());
    CHECK_EQUAL("1 2", rig.server.sent.take_text());
    CHECK(rig.holds(rig.here.at(0, length), 100'000) && rig.holds(rig.here.at(0, length), 200'000));
    CHECK(rig.holds(rig.here.at(100'000, length), 7) && rig.holds(rig.here.at(200'000, length), 7));
    CHECK(rig.client.qp.is_clear() && rig.server.qp.is_clear());
}

DAPPLE_TEST(an_acknowledgement_that_found_no_room_is_sent_later) {
    Rig rig;
    rig.server.link.capacity = 0;
    rig.client.post(Opcode::write, {rig.here.at(0, 8)}, rig.there.remote(0));
    rig.settle();
    CHECK(rig.server.qp.is_blocked());
    rig.server.link.capacity = 1;
    rig.settle();
    CHECK_EQUAL("1", rig.client.sent.take_text());
}

DAPPLE_TEST(one_transmit_does_a_bounded_amount_and_says_that_more_is_left) {
    Rig rig;
    constexpr size_t count = 1000;
    for (size_t i = 0; i < count; ++i) rig.client.post(Opcode::write, {}, rig.there.remote(0));
    rig.client.transmit();
    CHECK(frames_in(rig.client.link) < count && rig.client.qp.is_blocked());
    rig.settle();
    CHECK_EQUAL(count, rig.client.sent.take().size());
}

// ---- Acknowledgements

DAPPLE_TEST(a_reply_carries_an_acknowledgement_that_was_held_back) {
    Rig rig;
    rig.client.post(Opcode::write, {rig.here.at(0, 8)}, rig.there.remote(0));
    rig.client.transmit();
    rig.server.turn(Hold::acks);
    CHECK(rig.server.link.output.empty() && rig.server.qp.is_holding());

    rig.server.post(Opcode::write, {rig.there.at(0, 8)}, rig.here.remote(0));
    rig.server.transmit(Hold::acks);
    CHECK(rig.server.link.output.size() == 1 && !rig.server.qp.is_holding());
    rig.client.turn();
    CHECK_EQUAL("1", rig.client.sent.take_text());
}

DAPPLE_TEST(a_stream_is_acknowledged_although_acknowledgements_are_held_back) {
    for (const auto& [count, length] : {std::pair(200, 8U), std::pair(1, 1U << 20)}) {
        Rig rig;
        for (int i = 0; i < count; ++i) {
            rig.client.post(Opcode::write, {rig.here.at(0, length)}, rig.there.remote(0));
        }
        rig.client.transmit();
        rig.server.turn(Hold::acks);
        rig.client.turn();
        CHECK_EQUAL(count, rig.client.sent.take().size());
    }
}

DAPPLE_TEST(an_acknowledgement_that_arrives_late_takes_nothing_back) {
    Rig rig;
    for (int i = 0; i < 5; ++i) rig.server.post_receive({rig.there.at(0, long_size)});
    for (int i = 0; i < 4; ++i) rig.client.post(Opcode::send, {});
    rig.settle();
    CHECK_EQUAL(Fault::none, rig.client.qp.on_ack({}, nullptr));
    rig.client.post(Opcode::send, {rig.here.at(0, long_size)});
    rig.client.transmit();
    CHECK(!rig.client.qp.requester.has_waiting());
}

// ---- Credits and the unexpected queue

DAPPLE_TEST(the_longest_eager_send_goes_without_a_credit_and_a_longer_one_waits) {
    for (const uint32_t excess : {0, 1}) {
        Rig rig;
        const DAT_LMR_TRIPLET source = rig.here.fill(0, eager_limit - eager_overhead + excess);
        rig.client.post(Opcode::send, {source});
        rig.settle();
        CHECK_EQUAL(excess == 0, rig.server.qp.responder.has_unexpected());
        CHECK_EQUAL(excess, rig.client.counters[TrafficCounter::credit_waits]);
        CHECK_EQUAL("", rig.client.sent.take_text());

        rig.server.post_receive({rig.there.at(0, eager_limit)});
        rig.settle();
        CHECK_EQUAL("1", rig.client.sent.take_text());
        CHECK(rig.holds(source, 0));
    }
}

DAPPLE_TEST(a_full_eager_limit_of_empty_sends_fits_the_unexpected_queue) {
    Rig rig;
    constexpr uint32_t eager = eager_limit / eager_overhead;
    for (uint32_t i = 0; i < 2 * eager; ++i) rig.client.post(Opcode::send, {});
    rig.settle();
    CHECK_EQUAL(eager, rig.server.counters[TrafficCounter::receive_waits]);
    CHECK(rig.server.qp.responder.wants_input());

    for (uint32_t i = 1; i <= 2 * eager; ++i) {
        rig.server.post_receive({});
        rig.settle();
        CHECK_EQUAL(text(i), rig.client.sent.take_text());
    }
}

DAPPLE_TEST(requests_do_not_overtake_a_send_that_waits_for_a_receive) {
    Rig rig;
    const DAT_LMR_TRIPLET source = rig.here.fill(0, long_size);
    rig.client.post(Opcode::send, {});
    rig.client.post(Opcode::write, {rig.here.at(0, 8)}, rig.there.remote(0));
    rig.client.post(Opcode::fetch_add, {rig.here.at(100'000, 8)}, Operands{8, rig.there.key, 1});
    rig.client.post(Opcode::write, {source}, rig.there.remote(16));
    rig.settle();
    CHECK(rig.there.is_zero(0, 16 + long_size));

    rig.server.post_receive({});
    rig.settle();
    CHECK_EQUAL("1 2 3 4", rig.client.sent.take_text());
    CHECK(rig.holds(rig.here.at(0, 8), 0) && rig.there.word(8) == 1 && rig.holds(source, 16));
}

DAPPLE_TEST(responses_and_acknowledgements_pass_a_send_that_waits_for_a_receive) {
    Rig rig;
    rig.client.post(Opcode::send, {});
    rig.settle();
    rig.server.post(Opcode::write, {rig.there.at(0, 8)}, rig.here.remote(0));
    rig.server.post(Opcode::read, {rig.there.at(0, long_size)}, rig.here.remote(0));
    rig.settle();
    CHECK_EQUAL("1 2", rig.server.sent.take_text());
}

DAPPLE_TEST(a_peer_that_ignores_the_eager_limit_breaks_the_connection) {
    Rig rig;
    rig.client.qp.state.traits.flow_control = false;
    rig.client.post(Opcode::send, {rig.here.at(0, 1 << 20)});
    rig.settle();
    CHECK_EQUAL(Fault::no_receive, rig.server.fault());
    CHECK_EQUAL("1:blamed", rig.client.sent.take_text());
}

DAPPLE_TEST(a_foreign_peers_long_send_waits_for_its_receive) {
    Rig rig(Receives::own, {.flow_control = false});
    const DAT_LMR_TRIPLET source = rig.here.fill(0, 500'000);
    rig.client.post(Opcode::send, {source});
    rig.settle();
    CHECK(!rig.client.qp.requester.has_waiting() && !rig.server.is_closed());
    rig.server.post_receive({rig.there.at(0, 500'000)});
    rig.settle();
    CHECK(rig.holds(source, 0));
}

DAPPLE_TEST(a_send_gets_its_credit_on_either_side_of_the_wrap) {
    for (const Receives kind : {Receives::own, Receives::shared}) {
        for (int earlier = 0; earlier < 6; ++earlier) {
            const Context context(earlier, " earlier Sends, receives of kind ", kind);
            Rig rig(kind);
            for (int i = 0; i <= earlier; ++i) {
                rig.client.post(Opcode::send, {rig.here.at(0, i == earlier ? long_size : 1)});
                rig.settle();
                CHECK_EQUAL("", rig.client.sent.take_text());
                if (kind == Receives::own) rig.server.post_receive({rig.there.at(0, long_size)});
                if (kind == Receives::shared) rig.there.post_shared(rig.there.at(0, long_size));
                rig.settle();
                CHECK_EQUAL(text(i + 1), rig.client.sent.take_text());
            }
        }
    }
}

// Send number 2^32 needs the very count that every status has carried from the start.
DAPPLE_TEST(a_request_for_credits_differs_from_the_last_even_one_whole_wrap_later) {
    soft::CreditRequest request;
    for (int wrap = 0; wrap < 3; ++wrap) {
        const uint32_t last = request.wanted();
        CHECK(request.ask(last, last));
        CHECK(soft::is_ahead(request.wanted(), last));
        request.finish();
    }
}

DAPPLE_TEST(credits_are_asked_for_however_long_ago_they_last_were) {
    for (const uint32_t distance : {1U, 0x7fff'ffffU, 0x8000'0000U, 0x8000'0001U, UINT32_MAX}) {
        soft::CreditRequest request;
        const uint32_t next = first_count + distance;
        CHECK(request.ask(next, next));
        CHECK_EQUAL(next, request.wanted());
    }
}

DAPPLE_TEST(one_request_for_credits_covers_all_the_sends_that_were_waiting) {
    soft::CreditRequest request;
    CHECK(request.ask(first_count + 1, first_count + 5));
    for (uint32_t next = 1; next <= 5; ++next) {
        CHECK(!request.ask(first_count + next, first_count + 9));
    }
    CHECK(request.ask(first_count + 6, first_count + 9));
    CHECK_EQUAL(first_count + 9, request.wanted());
}

// ---- Shared receive queues

// The client asks for credits for long Sends, and stops before it learns of them.
void stall_with_reservations(Rig& rig, int receives, int sends) {
    for (int i = 0; i < receives; ++i) rig.there.post_shared(rig.there.at(0, 300'000));
    for (int i = 0; i < sends; ++i) rig.client.post(Opcode::send, {rig.here.fill(0, 300'000)});
    rig.client.transmit();
    rig.server.turn();
    CHECK(rig.server.qp.responder.has_reservations());
}

DAPPLE_TEST(one_peer_reserves_only_a_few_shared_receives) {
    Rig rig(Receives::shared);
    stall_with_reservations(rig, 32, 20);
    CHECK_AT_MOST(8, rig.server.qp.responder.receives_held());
    rig.settle();
    CHECK_EQUAL(20, rig.client.sent.take().size());
    CHECK_EQUAL(12, rig.there.shared_queue.available());
    CHECK_EQUAL(0, rig.server.qp.responder.receives_held());
}

DAPPLE_TEST(released_reservations_serve_another_peer_and_are_not_made_again) {
    Rig rig(Receives::shared);
    stall_with_reservations(rig, 2, 5);
    Joined healthy(rig.here, rig.there, Receives::shared);
    healthy.client.post(Opcode::send, {rig.here.at(0, long_size)});
    healthy.settle();
    CHECK_EQUAL("", healthy.client.sent.take_text());

    rig.server.qp.responder.release_reservations();
    CHECK_EQUAL(1, healthy.server.wake_ups);
    healthy.settle();
    CHECK_EQUAL("1", healthy.client.sent.take_text());
    rig.server.turn();
    CHECK_EQUAL(0, rig.server.qp.responder.receives_held());
    CHECK_EQUAL(1, rig.there.shared_queue.available());
}

DAPPLE_TEST(a_peer_whose_reservations_were_released_goes_on_as_receives_come) {
    Rig rig(Receives::shared);
    stall_with_reservations(rig, 2, 5);
    rig.server.qp.responder.release_reservations();
    Joined other(rig.here, rig.there, Receives::shared);
    for (int i = 0; i < 2; ++i) other.client.post(Opcode::send, {});
    other.settle();
    CHECK_EQUAL("1 2", other.server.received.take_text());

    // The credits have no receives behind them, so the server must stop reading for a time.
    rig.settle();
    CHECK(!rig.server.qp.responder.wants_input() && !rig.server.is_closed());
    for (uint32_t i = 1; i <= 5; ++i) {
        rig.there.post_shared(rig.there.at(i * 300'000, 300'000));
        rig.settle();
        CHECK_EQUAL(text(i + 2), rig.server.received.take_text());
        CHECK(rig.holds(rig.here.at(0, 300'000), i * 300'000));
    }
    CHECK_EQUAL("1 2 3 4 5", rig.client.sent.take_text());
}

DAPPLE_TEST(a_receive_that_a_message_has_begun_to_fill_is_not_released) {
    Rig rig(Receives::shared);
    stall_with_reservations(rig, 3, 3);
    rig.client.turn();
    rig.server.receive_one();
    rig.server.qp.responder.release_reservations();
    CHECK_EQUAL(1, rig.server.qp.responder.receives_held());
    CHECK_EQUAL(2, rig.there.shared_queue.available());
    CHECK(!rig.server.qp.responder.has_reservations());
    rig.settle();
    CHECK_EQUAL("1 2 3", rig.server.received.take_text());
}

DAPPLE_TEST(a_closing_endpoint_flushes_the_receive_it_has_begun_and_returns_the_others) {
    Rig rig(Receives::shared);
    stall_with_reservations(rig, 3, 3);
    rig.client.turn();
    rig.server.receive_one();
    rig.server.close(Fault::none);
    CHECK_EQUAL("1:flushed", rig.server.received.take_text());
    CHECK_EQUAL(2, rig.there.shared_queue.available());
}

DAPPLE_TEST(peers_that_wait_for_shared_receives_are_served_in_turn) {
    Rig rig(Receives::shared);
    Joined other(rig.here, rig.there, Receives::shared);
    for (Joined* joined : {static_cast<Joined*>(&rig), &other}) {
        for (int i = 0; i < 4; ++i) joined->client.post(Opcode::send, {});
        joined->settle();
    }
    for (int i = 0; i < 4; ++i) {
        rig.there.post_shared(rig.there.at(0, 8));
        rig.settle();
        other.settle();
    }
    CHECK_EQUAL("1 3", rig.server.received.take_text());
    CHECK_EQUAL("2 4", other.server.received.take_text());
}

DAPPLE_TEST(a_receive_assigned_to_an_endpoint_that_closes_goes_to_the_next) {
    Rig rig(Receives::shared);
    Joined other(rig.here, rig.there, Receives::shared);
    for (Joined* joined : {static_cast<Joined*>(&rig), &other}) {
        joined->client.post(Opcode::send, {});
        joined->settle();
    }
    rig.there.post_shared(rig.there.at(0, 8));
    CHECK(rig.server.wake_ups == 1 && other.server.wake_ups == 0);
    rig.server.close(Fault::none);
    CHECK_EQUAL(1, other.server.wake_ups);
    other.settle();
    CHECK_EQUAL("1", other.server.received.take_text());
}

DAPPLE_TEST(passing_the_hard_watermark_breaks_the_connection) {
    for (const bool uses_placement : {false, true}) {
        const Context context("placement ", uses_placement);
        Rig rig(Receives::shared);
        rig.server.link.uses_placement = uses_placement;
        rig.server.hard_watermark = 0;
        rig.there.post_shared(rig.there.at(0, 100));
        rig.client.post(Opcode::send, {rig.here.at(0, 100)});
        rig.settle();
        CHECK_EQUAL(Fault::no_receive, rig.server.fault());
        CHECK_EQUAL(1, rig.there.shared_queue.available());
    }
}

DAPPLE_TEST(the_low_watermark_is_reported_once) {
    Rig rig(Receives::shared);
    for (int i = 0; i < 3; ++i) rig.there.post_shared(rig.there.at(0, 8));
    rig.there.shared_queue.arm_low_watermark(2);
    for (const int reports : {0, 1, 1}) {
        rig.client.post(Opcode::send, {});
        rig.settle();
        CHECK_EQUAL(reports, rig.there.low_watermarks);
    }
}

// ---- Faults

DAPPLE_TEST(a_write_that_overruns_its_region_changes_no_byte) {
    for (const bool uses_placement : {false, true}) {
        for (const bool key_is_cached : {false, true}) {
            const Context context("placement ", uses_placement, ", cached ", key_is_cached);
            Rig rig;
            rig.server.link.uses_placement = uses_placement;
            const uint32_t key = rig.there.key_with([](Extent& extent) { extent.length = 20'000; });
            rig.client.post(Opcode::write, {rig.here.at(100'000, key_is_cached ? 8 : 0)},
                            Operands{0, key});
            rig.client.post(Opcode::write, {rig.here.fill(0, 20'001)}, Operands{0, key});
            rig.settle();
            CHECK_EQUAL(Fault::out_of_bounds, rig.server.fault());
            CHECK_EQUAL("1 2:blamed", rig.client.sent.take_text());
            CHECK(rig.there.is_zero(0, 20'001));
        }
    }
}

DAPPLE_TEST(a_refused_access_is_blamed_on_its_own_request) {
    static const Zone other_zone;
    const std::pair<Fault, void (*)(Extent&)> refusals[] = {
        {Fault::wrong_zone, [](Extent& extent) { extent.zone = &other_zone; }},
        {Fault::wrong_zone, [](Extent& extent) { extent.only_for = 99; }},
        {Fault::no_privilege, [](Extent& extent) { extent.privileges = soft::local_write_access; }},
        {Fault::out_of_bounds, [](Extent& extent) { extent.length = 7; }},
        {Fault::out_of_bounds, [](Extent& extent) { extent.address = 1; }},
    };
    for (const auto& [fault, change] : refusals) {
        for (const Opcode opcode : {Opcode::write, Opcode::read, Opcode::fetch_add}) {
            const Context context(name_of(opcode), ", fault ", fault);
            Rig rig;
            rig.server.post_receive({});
            const DAT_LMR_TRIPLET local = rig.here.fill(0, 8);
            rig.client.post(Opcode::write_immediate, {local}, rig.there.remote(8));
            rig.client.post(opcode, {local}, Operands{0, rig.there.key_with(change), 1});
            rig.client.post(Opcode::write, {local}, rig.there.remote(0));
            rig.settle();
            CHECK_EQUAL(fault, rig.server.fault());
            CHECK_EQUAL("1 2:blamed 3:flushed", rig.client.sent.take_text());
            CHECK(rig.there.is_zero(0, 8));
        }
    }
}

DAPPLE_TEST(a_misaligned_atomic_is_refused) {
    Rig rig;
    rig.client.post(Opcode::fetch_add, {rig.here.at(0, 8)}, Operands{4, rig.there.key, 1});
    rig.settle();
    CHECK_EQUAL(Fault::misaligned, rig.server.fault());
    CHECK(rig.there.is_zero(0, 16));
}

DAPPLE_TEST(a_revoked_key_is_refused_although_it_was_just_used) {
    Rig rig;
    rig.client.post(Opcode::write, {rig.here.fill(0, 8)}, rig.there.remote(0));
    rig.settle();
    rig.there.revoke(rig.there.key);
    rig.client.post(Opcode::write, {rig.here.at(0, 8)}, rig.there.remote(8));
    rig.settle();
    CHECK_EQUAL(Fault::invalid_key, rig.server.fault());
    CHECK(rig.there.is_zero(8, 8));
}

DAPPLE_TEST(a_bad_read_behind_unanswered_ones_is_the_one_blamed) {
    Rig rig;
    for (const uint32_t offset : {0U, 8U, Host::size, 16U}) {
        rig.client.post(Opcode::read, {rig.here.at(0, 8)}, rig.there.remote(offset));
    }
    rig.settle();
    CHECK_EQUAL("1:flushed 2:flushed 3:blamed 4:flushed", rig.client.sent.take_text());
}

DAPPLE_TEST(a_read_whose_region_is_freed_during_its_response_is_the_one_blamed) {
    Rig rig;
    rig.server.link.capacity = 2;
    const uint32_t key = rig.there.keys.issue(rig.there.whole());
    rig.client.post(Opcode::read, {rig.here.at(0, 8)}, rig.there.remote(0));
    rig.client.post(Opcode::read, {rig.here.at(0, long_size)}, Operands{0, key});
    rig.client.post(Opcode::read, {rig.here.at(0, 8)}, rig.there.remote(0));
    rig.client.transmit();
    rig.server.turn();
    rig.there.revoke(key);
    rig.settle();
    CHECK_EQUAL(Fault::invalid_key, rig.server.fault());
    CHECK_EQUAL("1 2:blamed 3:flushed", rig.client.sent.take_text());
}

DAPPLE_TEST(a_request_that_is_refused_while_it_is_being_pushed_is_blamed) {
    Rig rig;
    rig.client.link.capacity = 1;
    rig.client.post(Opcode::write, {rig.here.at(0, long_size)}, rig.there.remote(Host::size));
    rig.settle();
    CHECK_EQUAL("1:blamed", rig.client.sent.take_text());
}

DAPPLE_TEST(a_send_longer_than_its_receive_fails_both) {
    Rig rig;
    for (int i = 0; i < 2; ++i) rig.server.post_receive({rig.there.at(0, 10'000)});
    rig.client.post(Opcode::send, {rig.here.fill(0, 10'001)});
    rig.settle();
    CHECK_EQUAL(Fault::message_too_long, rig.server.fault());
    CHECK_EQUAL("1:length 2:flushed", rig.server.received.take_text());
    CHECK_EQUAL("1:blamed", rig.client.sent.take_text());
    CHECK(rig.there.is_zero(0, 10'001));
}

DAPPLE_TEST(a_receive_that_may_not_be_written_fails) {
    Rig rig;
    const uint32_t key = rig.there.key_with([](Extent& extent) { extent.privileges = 0; });
    rig.server.post_receive({{0, 8, key}});
    rig.client.post(Opcode::send, {rig.here.fill(0, 8)});
    rig.settle();
    CHECK_EQUAL("1:protection", rig.server.received.take_text());
    CHECK(rig.server.fault() == Fault::bad_receive && rig.there.is_zero(0, 8));
}

DAPPLE_TEST(a_bad_local_segment_lets_earlier_requests_finish) {
    Rig rig;
    for (const uint32_t offset : {0U, Host::size, 0U}) {
        rig.client.post(Opcode::write, {rig.here.at(offset, 8)}, rig.there.remote(0));
    }
    rig.settle();
    CHECK_EQUAL(Fault::local, rig.client.fault());
    CHECK_EQUAL("1 2:protection 3:flushed", rig.client.sent.take_text());
}

// Registers a mapping of a file that has no length.
uint32_t truncated_file_key(Host& host) {
    const int file = memfd_create("truncated", 0);
    void* const memory = mmap(nullptr, long_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(memory != MAP_FAILED && close(file) == 0);
    return host.key_with([&](Extent& extent) {
        extent.memory = static_cast<std::byte*>(memory);
        extent.length = long_size;
        extent.may_fault = true;
    });
}

DAPPLE_TEST(a_truncated_file_fails_the_request_that_touches_it) {
    for (const Opcode opcode : {Opcode::write, Opcode::read, Opcode::fetch_add}) {
        for (const uint32_t length : {3, 8, 5000}) {
            if (opcode == Opcode::fetch_add && length != 8) continue;
            const Context context(name_of(opcode), " of ", length);
            Rig remote;
            remote.server.link.uses_placement = true;
            remote.client.post(opcode, {remote.here.at(0, length)},
                               Operands{0, truncated_file_key(remote.there)});
            remote.settle();
            CHECK_EQUAL(Fault::bad_memory, remote.server.fault());
            CHECK_EQUAL("1:blamed", remote.client.sent.take_text());

            Rig local;
            local.client.link.uses_placement = true;
            local.client.post(opcode, {{0, length, truncated_file_key(local.here)}},
                              local.there.remote(0));
            local.settle();
            CHECK_EQUAL("1:protection", local.client.sent.take_text());
        }
    }
}

DAPPLE_TEST(an_acknowledgement_or_a_response_that_fits_no_request_is_a_protocol_error) {
    Rig rig;
    soft::QueuePair& qp = rig.client.qp;
    const std::array<std::byte, 9> data{};
    const auto respond = [&](FrameType type, uint32_t length, bool last) {
        return qp.on_frame({.type = type, .last = last, .length = length}, 0,
                           Bytes(data).first(length), nullptr);
    };
    CHECK_EQUAL(Fault::protocol, respond(FrameType::read_response, 0, true));
    rig.client.post(Opcode::read, {rig.here.at(0, 8)}, rig.there.remote(0));
    rig.client.transmit();
    CHECK_EQUAL(Fault::protocol, qp.on_ack({.executed = first_count + 2}, nullptr));
    CHECK_EQUAL(Fault::protocol, respond(FrameType::atomic_response, 0, true));
    CHECK_EQUAL(Fault::protocol, respond(FrameType::read_response, 7, true));
    CHECK_EQUAL(Fault::protocol, respond(FrameType::read_response, 9, false));
    CHECK_EQUAL(Fault::none, respond(FrameType::read_response, 8, true));
}

DAPPLE_TEST(a_read_beyond_the_agreed_number_is_refused) {
    Rig rig;
    const auto read = [&] {
        return rig.server.qp.on_frame({.type = FrameType::read}, 0, {}, nullptr);
    };
    for (uint32_t i = 0; i < soft::max_reads; ++i) CHECK_EQUAL(Fault::none, read());
    CHECK_EQUAL(Fault::too_many_reads, read());
}

// The fragment may yet fail its checksum.
DAPPLE_TEST(asking_where_a_response_belongs_completes_nothing) {
    Rig rig;
    rig.client.post(Opcode::write, {}, rig.there.remote(0));
    rig.client.post(Opcode::read, {rig.here.at(40, 100)}, rig.there.remote(0));
    rig.client.transmit();
    std::array<iovec, soft::max_segments> spans;
    const soft::Spans room =
        rig.client.qp.placement({.type = FrameType::read_response, .length = 100}, 2, 90, spans);
    CHECK(room.size() == 1 && room[0].iov_base == rig.here.memory.data() + 42);
    CHECK_EQUAL("", rig.client.sent.take_text());
}

// ---- Direct access and retraction

// The first request for a key makes the server grant it.
void obtain_grant(Rig& rig) {
    rig.client.post(Opcode::read, {rig.here.at(100'000, 8)}, rig.there.remote(0));
    rig.settle();
    CHECK_EQUAL("1", rig.client.sent.take_text());
}

DAPPLE_TEST(retracted_requests_are_placed_in_order_and_later_ones_are_still_counted_right) {
    Rig rig;
    obtain_grant(rig);
    const DAT_LMR_TRIPLET source = rig.here.fill(0, 9000);
    rig.client.post(Opcode::write, {rig.here.at(1, 8000)}, rig.there.remote(0));
    rig.client.post(Opcode::write, {source}, rig.there.remote(0));
    rig.client.post(Opcode::read, {rig.here.at(20'000, 9000)}, rig.there.remote(0));
    rig.client.transmit();
    CHECK(rig.client.qp.requester.retract());
    rig.client.transmit();
    CHECK_EQUAL("2 3 4", rig.client.sent.take_text());
    CHECK(rig.holds(source, 0) && rig.holds(rig.here.at(20'000, 9000), 0));
    CHECK_EQUAL(3, rig.client.counters[TrafficCounter::retractions]);

    rig.server.post_receive({});
    rig.client.post(Opcode::send, {});
    rig.settle();
    CHECK_EQUAL("5", rig.client.sent.take_text());
}

DAPPLE_TEST(nothing_is_retracted_once_the_peer_has_begun_or_behind_a_send) {
    for (const Opcode first : {Opcode::write, Opcode::send}) {
        Rig rig;
        obtain_grant(rig);
        rig.server.post_receive({rig.there.at(0, 9000)});
        rig.client.post(first, {rig.here.at(0, 9000)}, rig.there.remote(0));
        rig.client.post(Opcode::write, {rig.here.at(0, 8)}, rig.there.remote(0));
        rig.client.transmit();
        if (first == Opcode::write) rig.server.receive_one();
        CHECK(!rig.client.qp.requester.retract());
        rig.settle();
        CHECK_EQUAL("2 3", rig.client.sent.take_text());
    }
}

DAPPLE_TEST(a_direct_write_does_not_overtake_a_request_in_flight) {
    Rig rig;
    obtain_grant(rig);
    rig.client.link.is_direct = true;
    rig.client.post(Opcode::send, {});
    rig.client.post(Opcode::write, {rig.here.fill(0, 8)}, rig.there.remote(0));
    rig.settle();
    CHECK(rig.there.is_zero(0, 8));
}

DAPPLE_TEST(placed_sends_complete_at_once_and_need_no_acknowledgement) {
    Rig rig;
    rig.client.link.is_direct = true;
    for (uint32_t i = 0; i < 5; ++i) {
        rig.server.post_receive({rig.there.at(i * long_size, long_size)});
    }
    rig.server.qp.responder.grant_receives();
    const DAT_LMR_TRIPLET source = rig.here.fill(0, long_size);
    for (uint32_t i = 0; i < 4; ++i) rig.client.post(Opcode::send, {source});
    rig.client.transmit();
    CHECK_EQUAL("1 2 3 4", rig.client.sent.take_text());
    rig.server.turn();
    CHECK_EQUAL("1 2 3 4", rig.server.received.take_text());
    CHECK(rig.server.link.output.empty());

    rig.client.post(Opcode::send, {source});
    rig.settle();
    CHECK_EQUAL("5", rig.client.sent.take_text());
    for (uint32_t i = 0; i < 5; ++i) CHECK(rig.holds(source, i * long_size));
}

// ---- Disconnecting

DAPPLE_TEST(a_graceful_close_finishes_both_sides_requests_first) {
    for (const bool both_ask : {false, true}) {
        Rig rig;
        rig.client.link.capacity = rig.server.link.capacity = 2;
        rig.client.post(Opcode::read, {rig.here.at(0, long_size)}, rig.there.remote(0));
        rig.server.post(Opcode::send, {rig.there.at(0, long_size)});
        rig.server.post_receive({});
        rig.client.qp.begin_close();
        if (both_ask) rig.server.qp.begin_close();
        rig.settle();
        CHECK_EQUAL("1", rig.client.sent.take_text());
        CHECK(rig.server.qp.is_closing() && !rig.client.is_closed() && !rig.server.is_closed());

        rig.client.post_receive({rig.here.at(0, long_size)});
        rig.settle();
        CHECK(rig.client.is_closed() && rig.server.is_closed());
        CHECK(rig.client.fault() == Fault::none && rig.server.fault() == Fault::none);
        CHECK_EQUAL("1", rig.server.sent.take_text());
        CHECK_EQUAL("1", rig.client.received.take_text());
        CHECK_EQUAL("1:flushed", rig.server.received.take_text());
    }
}

DAPPLE_TEST(an_abrupt_close_still_acknowledges_what_was_executed) {
    Rig rig;
    rig.server.post_receive({});
    for (int i = 0; i < 2; ++i) rig.client.post(Opcode::send, {});
    rig.client.post(Opcode::send, {rig.here.at(0, long_size)});
    rig.client.transmit();
    rig.server.receive_one();
    rig.server.close(Fault::none);
    rig.settle();
    CHECK_EQUAL("1 2:flushed 3:flushed", rig.client.sent.take_text());
}

// ---- All of it together

// Posts random requests from one end, and checks their completions and the peer's receives.
class RandomTraffic {
public:
    static constexpr uint32_t longest = 40'000;

    RandomTraffic(End& from, End& to, Receives kind) : from_(from), to_(to), kind_(kind) {
        from.host.fill(0, 2 * longest);
    }

    void post_request(std::mt19937& random) {
        constexpr std::array opcodes{Opcode::send,  Opcode::send, Opcode::write_immediate,
                                     Opcode::write, Opcode::read, Opcode::fetch_add};
        const Opcode opcode = opcodes[random() % opcodes.size()];
        const uint32_t limit = random() % 4 == 0 ? longest : 200;
        DAT_LMR_TRIPLET local = from_.host.at(random() % longest, random() % limit);
        Operands remote = to_.host.remote(written_at);
        if (opcode == Opcode::read) local.virtual_address = result_at;
        if (opcode == Opcode::fetch_add) {
            local = from_.host.at(result_at, 8);
            remote = {counter_at, to_.host.key, 1};
            ++additions_;
        }
        if (opcode == Opcode::send || opcode == Opcode::write_immediate) due_.push_back(local);
        from_.post(opcode, {local}, remote);
        ++posted_;
    }
    void post_receive() {
        if (receives_posted_ - received_ >= std::min<size_t>(due_.size(), receive_count)) return;
        const DAT_LMR_TRIPLET segment = to_.host.at(place_of(++receives_posted_), longest);
        if (kind_ == Receives::shared) return to_.host.post_shared(segment);
        to_.post_receive({segment});
    }
    void check() {
        for (const Cookie& request : from_.sent.take()) {
            CHECK_EQUAL(DAT_DTO_SUCCESS, request.status);
            CHECK_EQUAL(++completed_, request.context.as_64);
        }
        for (const Cookie& receive : to_.received.take()) {
            const DAT_LMR_TRIPLET source = due_.at(0);
            due_.pop_front();
            CHECK(receive.status == DAT_DTO_SUCCESS && receive.length == source.segment_length);
            CHECK_EQUAL(++received_, receive.context.as_64);
            CHECK(receive.opcode != Opcode::receive ||
                  to_.host.bytes(place_of(received_), receive.length) ==
                      from_.host.bytes(source.virtual_address, receive.length));
        }
    }
    bool is_done() const {
        return completed_ == posted_ && due_.empty() && to_.host.word(counter_at) == additions_;
    }

private:
    static constexpr uint32_t written_at = 100'000;
    static constexpr uint32_t result_at = 200'000;
    static constexpr uint32_t counter_at = 300'000;
    static constexpr uint32_t receive_count = 8;

    static uint32_t place_of(uint64_t receive) {
        return 400'000 + receive % receive_count * longest;
    }

    End& from_;
    End& to_;
    Receives kind_;
    std::deque<DAT_LMR_TRIPLET> due_;  // the sources of the messages not yet received
    uint64_t posted_ = 0;
    uint64_t completed_ = 0;
    uint64_t receives_posted_ = 0;
    uint64_t received_ = 0;
    uint64_t additions_ = 0;
};

DAPPLE_TEST(random_traffic_in_both_directions_completes_in_order) {
    for (uint32_t seed = 0; seed < count_from_environment("DAPPLE_TEST_STREAMS", 24); ++seed) {
        const Context context("seed ", seed);
        std::mt19937 random(seed);
        const Receives kind = seed % 2 == 0 ? Receives::own : Receives::shared;
        Rig rig(kind);
        const std::array ends{&rig.client, &rig.server};
        std::array flows{RandomTraffic(rig.client, rig.server, kind),
                         RandomTraffic(rig.server, rig.client, Receives::own)};
        for (End* end : ends) {
            end->link.capacity = 1 + random() % 40;
            end->link.uses_placement = random() % 2 == 0;
        }
        for (int step = 0; step < 3000; ++step) {
            const size_t side = random() % 2;
            End& end = *ends[side];
            switch (random() % 10) {
                case 0: flows[side].post_request(random); break;
                case 1: flows[side].post_receive(); break;
                case 2: end.transmit(); break;
                case 3: end.turn(Hold::acks); break;
                case 4: end.qp.responder.release_reservations(); break;
                case 5: end.qp.requester.retract(); break;
                case 6: end.qp.responder.grant_receives(); break;
                case 7: end.link.is_direct = random() % 4 == 0; break;
                default: end.receive_one();
            }
            flows[side].check();
        }
        for (int round = 0; !flows[0].is_done() || !flows[1].is_done(); ++round) {
            CHECK_AT_MOST(1000, round);
            for (RandomTraffic& flow : flows) flow.post_receive();
            rig.settle();
            for (RandomTraffic& flow : flows) flow.check();
        }
    }
}

}  // namespace
}  // namespace dapple::test
