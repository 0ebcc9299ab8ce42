// Guarantee 1: once a post returns, its data arrives although neither program makes another call.
#include "tests/support/paused_progress.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

enum class Idle { spinning, sleeping };

void idle_until(Idle idle, const std::function<bool()>& condition, Where where = {}) {
    (idle == Idle::spinning ? spin_until : sleep_until)(condition, "progress with no call", where);
}

void await_idly(Idle idle, const Buffer& buffer, uint64_t seed) {
    idle_until(idle, [&] { return buffer.last_byte() == pattern_byte(seed, buffer.size - 1); });
}

std::vector<size_t> progress_sizes() { return {1, 8, 300, 4096, 70'000, bulk_size()}; }

// The target sees the end of each transfer, and says so, before either side dequeues anything.
void push_to_idle_target(Op op, Idle idle, Memory memory) {
    Peer peer([&](Channel& parent) {
        Side self(parent);
        const Buffer region = self.buffer(bulk_size(), memory);
        for (const size_t size : progress_sizes()) {
            const Context context(op, " of ", size, " bytes");
            const Buffer in = region.first(size);
            in.clear();
            if (takes_receive(op)) self.ep.receive(op == Op::send ? Segments(in) : Segments());
            parent.put(in);
            await_idly(idle, in, size);
            parent.meet();
            if (takes_receive(op)) self.ep.receives.expect_completion(0);
            if (self.is_soft() || takes_receive(op)) in.expect_pattern(size);
        }
        parent.meet();
    });
    Side self(peer);
    const Buffer out = self.buffer(bulk_size());
    for (const size_t size : progress_sizes()) {
        self.ep.post({op, out.first(size).fill(size), peer.get<Buffer>().remote()});
        if (idle == Idle::spinning) idle_until(idle, [&] { return peer.readable(); });
        peer.await();
        self.ep.requests.expect_completion(0);
        peer.notify();
    }
    peer.meet();
}

void push_in_every_way(Op op) {
    for (const Idle idle : {Idle::spinning, Idle::sleeping}) {
        for (const Memory memory : both_memories) {
            const Context context(idle == Idle::spinning ? "spinning on " : "sleeping on ", memory);
            push_to_idle_target(op, idle, memory);
        }
    }
}

void read_from_idle_target(Memory memory) {
    const Context context(memory);
    Peer peer([&](Channel& parent) {
        Side self(parent);
        parent.put(self.buffer(bulk_size(), memory).fill(3));
        parent.await();
    });
    Side self(peer);
    const auto source = peer.get<Buffer>();
    const Buffer region = self.buffer(bulk_size());
    for (const Idle idle : {Idle::spinning, Idle::sleeping}) {
        for (const size_t size : progress_sizes()) {
            const Buffer in = region.first(size);
            in.clear();
            self.ep.read(in, source.first(size));
            await_idly(idle, in, 3);
            self.ep.requests.expect_completion(0);
            in.expect_pattern(3);
        }
    }
    peer.notify();
}

// Both processes run this: messages that are polled for, then some that are only spun for.
void alternate_phases(Channel& other, Side& self, bool leads, Op op) {
    const Endpoint ep = self.ep.polling();
    const Buffer in = self.buffer(8);
    const Buffer out = self.buffer(8);
    const Buffer flag_out = self.buffer(8);
    const Buffer flag_in = self.buffer(8);
    other.put(flag_in);
    const auto flag_there = other.get<Buffer>();
    Random random(1);  // the same in both
    for (uint64_t phase = 1; phase <= rounds(20); ++phase) {
        const size_t polled = 1 + random.any_scale(6);
        for (size_t i = 0; i < polled; ++i) ep.receive(in, i);
        if (op == Op::send) ep.receive(flag_in, polled);
        other.meet();
        for (size_t i = 0; i < polled; ++i) {
            if (!leads) ep.receives.expect_completion(i);
            ep.perform({Op::send, out});
            if (leads) ep.receives.expect_completion(i);
        }

        const auto flag_is_up = [&] { return flag_in.word() == phase; };
        flag_out.set_word(phase);
        if (!leads) idle_until(Idle::spinning, flag_is_up);
        ep.post({op, flag_out, flag_there.remote()});
        if (leads) idle_until(Idle::spinning, flag_is_up);
        other.meet();

        ep.requests.expect_completion(0);
        if (op == Op::send) ep.receives.expect_completion(polled);
    }
    other.meet();
}

void poll_then_spin(Op op) {
    const EndpointOptions options{.depth = 128};
    Peer peer([&](Channel& parent) {
        Side self(parent, options);
        alternate_phases(parent, self, false, op);
    });
    Side self(peer, options);
    alternate_phases(peer, self, true, op);
}

// `attend` is the target's only call, and concerns an EVD on which nothing ever arrives.
void serve_while_attending_elsewhere(const std::function<void(const Evd&)>& attend) {
    Peer peer([&](Channel& parent) {
        Side self(parent);
        const Evd unrelated = self.evd(DAT_EVD_DTO_FLAG);
        parent.put(self.buffer(bulk_size()));
        while (!parent.readable()) attend(unrelated);
        parent.await();
    });
    Side self(peer);
    const auto there = peer.get<Buffer>();
    const Buffer out = self.buffer(bulk_size());
    const Buffer back = self.buffer(bulk_size());
    for (const size_t size : progress_sizes()) {
        self.ep.perform({Op::write, out.first(size).fill(size), there.remote()});
        self.ep.perform({Op::read, back.first(size), there.first(size).remote()});
        back.first(size).expect_pattern(size);
    }
    peer.notify();
}

}  // namespace

DAPPLE_IA_TEST(sends_reach_an_idle_target) { push_in_every_way(Op::send); }
DAPPLE_IA_TEST(writes_reach_an_idle_target) { push_in_every_way(Op::write); }
DAPPLE_IA_TEST(immediate_writes_reach_an_idle_target, has_immediate_data) {
    push_in_every_way(Op::write_immediate);
}

// A run of long posts can last for milliseconds, and hardly lets a progress thread have the lock.
DAPPLE_IA_TEST(a_long_post_serves_its_connections_input, on_soft) {
    Pair pair;
    exchange(pair);
    const Buffer message = pair.a.buffer(64 * kib);
    const Buffer counter = pair.a.buffer(8);
    pair.server.receive(pair.b.buffer(message.size));
    const Endpoint marker_target = pair.a.endpoint();
    const Endpoint marker_source = pair.b.endpoint();
    connect(marker_target, pair.b, marker_source);
    marker_target.receive(pair.a.buffer(8));
    marker_source.receive(pair.b.buffer(8));
    marker_target.perform({Op::send, pair.a.buffer(8)});
    marker_source.receives.expect_completion(0);

    const PausedProgress paused;
    pair.server.post({Op::fetch_add, pair.b.buffer(8), counter.remote(), 0, 0, 5});
    // A device's rail delivers some time after the post, but in order. So the request has come
    // once a later message on another connection has.
    marker_source.send(pair.b.buffer(8));
    marker_target.receives.polling().expect_completion(0);
    CHECK_EQUAL(0, counter.word());
    pair.client.send(message);
    CHECK_EQUAL(5, counter.word());
}

DAPPLE_IA_TEST(reads_complete_between_idle_programs) {
    for (const Memory memory : both_memories) read_from_idle_target(memory);
}

DAPPLE_IA_TEST(transfers_need_no_direct_copy, on_shm) {
    set_setting("DAPL_SHM_DIRECT", "off");
    push_to_idle_target(Op::write, Idle::spinning, Memory::ordinary);
    read_from_idle_target(Memory::ordinary);
}

DAPPLE_IA_TEST(atomics_complete_between_idle_programs, has_atomics) {
    for (const Memory memory : both_memories) {
        const Context context(memory);
        Peer peer([&](Channel& parent) {
            Side self(parent);
            const Buffer word = self.buffer(8, memory);
            word.set_word(10);
            parent.put(word);
            idle_until(Idle::spinning, [&] { return word.word() == 99; });
            parent.meet();
        });
        Side self(peer);
        const DAT_RMR_TRIPLET word = peer.get<Buffer>().remote();
        const Buffer old = self.buffer(8);
        self.ep.post({.op = Op::fetch_add, .local = old, .remote = word, .operand = 5});
        idle_until(Idle::sleeping, [&] { return old.word() == 10; });
        self.ep.post(
            {.op = Op::compare_swap, .local = old, .remote = word, .operand = 15, .swap = 99});
        idle_until(Idle::spinning, [&] { return old.word() == 15; });
        peer.meet();
    }
}

DAPPLE_IA_TEST(a_send_arrives_when_polling_turns_to_spinning) { poll_then_spin(Op::send); }
DAPPLE_IA_TEST(a_write_arrives_when_polling_turns_to_spinning) { poll_then_spin(Op::write); }

DAPPLE_IA_TEST(the_end_of_a_burst_is_not_held_back) {
    constexpr size_t burst = 200;
    Pair pair({.depth = burst});
    const Buffer out = pair.a.buffer(burst * 8);
    const Buffer in = pair.b.buffer(burst * 8);
    for (size_t round = 0; round < rounds(20); ++round) {
        out.fill(round);
        for (size_t i = 0; i < burst; ++i) pair.server.receive(in.slot(i, 8), i);
        // Each side has just polled, so each may expect the other to poll again.
        pair.client.requests.expect_empty();
        pair.server.receives.expect_empty();
        for (size_t i = 0; i < burst; ++i) pair.client.send(out.slot(i, 8), i);
        await_idly(Idle::sleeping, in, round);
        expect_successes(pair.server.receives.polling(), burst);
        expect_successes(pair.client.requests.polling(), burst);
        in.expect_pattern(round);
    }
}

// One message is acknowledged only at its end, so nothing but the room itself can wake the sender.
DAPPLE_IA_TEST(a_sleeping_sender_is_woken_when_a_full_ring_drains, on_shm) {
    constexpr size_t three_rings = 3 * mib;
    set_setting("DAPL_SHM_DIRECT", "off");
    for (const bool in_a_wait : {false, true}) {
        const Context context(in_a_wait ? "asleep in dat_evd_wait" : "asleep outside the library");
        Peer peer([](Channel& parent) {
            Side self(parent);
            const Buffer region = self.buffer(three_rings);
            parent.put(region);
            await_idly(Idle::sleeping, region.slice(three_rings - 1, 1), 1);
            parent.meet();
        });
        Side self(peer);
        const Buffer out = self.buffer(three_rings);
        out.slice(three_rings - 1, 1).fill(1);
        const auto there = peer.get<Buffer>();
        peer.stop();
        self.ep.write(out, there);
        const auto complete = [&] { self.ep.requests.expect_completion(0); };
        std::optional<Thread> waiter;
        if (in_a_wait) {
            waiter.emplace(complete);
            sleep_until([&] { return counter(self.ep.requests.handle, "waits_blocked") != 0; },
                        "the wait to block");
        }
        settle();
        peer.resume();
        peer.await();
        in_a_wait ? waiter->join() : complete();
        peer.notify();
    }
}

DAPPLE_IA_TEST(a_target_that_polls_another_evd_still_serves) {
    serve_while_attending_elsewhere([](const Evd& evd) { evd.expect_empty(); });
}

DAPPLE_IA_TEST(a_target_that_waits_on_another_evd_still_serves) {
    serve_while_attending_elsewhere([](const Evd& evd) {
        DAT_EVENT event;
        DAT_COUNT more = 0;
        CHECK_RETURNS(DAT_TIMEOUT_EXPIRED, dat_evd_wait(evd.handle, 50'000, 1, &event, &more));
    });
}

DAPPLE_IA_TEST(a_connection_forms_while_the_connecting_program_sleeps) {
    Peer peer([](Channel& parent) {
        Adapter adapter;
        const Endpoint ep = adapter.endpoint();
        start_connect(ep, parent.get<Service>());
        parent.await();
        ep.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    });
    const Adapter adapter;
    const Listener listener(adapter);
    peer.put(listener.service);
    listener.accept(adapter.endpoint());
    peer.notify();
    peer.join();
}

// Each reply comes after a delay that sweeps across the moment when the waiter goes to sleep.
DAPPLE_IA_TEST(no_wake_up_is_lost) {
    const auto play = [](Channel& other, Side& self, bool leads) {
        const Buffer ball = self.buffer(16);
        Random random(leads ? 1 : 2);
        self.ep.receive(ball.slot(0, 8), 0);
        other.meet();
        for (size_t i = 0; i < rounds(1500); ++i) {
            if (!leads) self.ep.receives.expect_completion(i);
            self.ep.receive(ball.slot(0, 8), i + 1);
            busy_wait(std::chrono::microseconds(random.any_scale(7)));
            self.ep.perform({Op::send, ball.slot(1, 8)});
            if (leads) self.ep.receives.expect_completion(i);
        }
        other.meet();
    };
    for (const char* spin_time : {"0", "20"}) {
        set_setting("DAPL_WAIT_SPIN_US", spin_time);
        Peer peer([&](Channel& parent) {
            Side self(parent);
            play(parent, self, false);
        });
        Side self(peer);
        play(peer, self, true);
    }
}

}  // namespace dapple::test
