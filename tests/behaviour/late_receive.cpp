// Guarantee 4: a Send waits for a late receive, and holds up only the requests behind it.
#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// An SRQ with no receives yet, and a connection to it that must survive when another one ends.
// Messages are too large to go before a receive has been set aside for them.
struct SrqConnection {
    static constexpr size_t size = 100 * kib;

    SrqConnection() { connect(client, b, server); }

    Endpoint sharer() const { return b.endpoint({.srq = srq, .receives = server.receives}); }

    void supply(uint64_t id) const {
        DAT_LMR_TRIPLET segment = in.local();
        CHECK_OK(dat_srq_post_recv(srq, 1, &segment, cookie(id)));
    }

    void expect_message(uint64_t id, Where where = {}) const {
        const DAT_EVENT event = server.receives.expect_completion(id, DAT_DTO_SUCCESS, where);
        CHECK_EQUAL(server.handle, dto(event).ep_handle);
        client.requests.expect_completion(0, DAT_DTO_SUCCESS, where);
    }

    Adapter a;
    Adapter b;
    DAT_SRQ_HANDLE srq = b.srq(4);
    Buffer out = a.buffer(size);
    Buffer in = b.buffer(size);
    Endpoint client = a.endpoint();
    Endpoint server = b.endpoint({.srq = srq});
};

}  // namespace

DAPPLE_IA_TEST(a_send_of_any_size_waits, not_on_iwarp_device) {
    Pair pair;
    const Buffer out = pair.a.buffer(bulk_size());
    const Buffer in = pair.b.buffer(bulk_size());
    for (const size_t size : {size_t{0}, size_t{8}, 4 * kib, 100 * kib, bulk_size()}) {
        const Context context(size, " bytes");
        pair.client.send(size == 0 ? Segments() : out.first(size).fill(size), size);
        settle();
        expect_no_events(pair.server);
        pair.server.receive(in, 1);
        // Posting the receive is the last call that either side makes.
        sleep_until(
            [&] { return size == 0 || in.first(size).last_byte() == pattern_byte(size, size - 1); },
            "the late delivery");
        CHECK_EQUAL(size, dto(pair.server.receives.expect_completion(1)).transfered_length);
        in.first(size).expect_pattern(size);
        in.first(size).clear();
        pair.client.requests.expect_completion(size);
    }
}

DAPPLE_IA_TEST(an_immediate_write_waits, has_immediate_data) {
    Pair pair;
    for (const size_t size : {size_t{8}, bulk_size()}) {
        const Buffer there = pair.b.buffer(size);
        pair.client.post(
            {Op::write_immediate, pair.a.buffer(size).fill(1), there.remote(), 0, 0, 77});
        settle();
        expect_no_events(pair.server);
        pair.server.receive({}, 1);
        CHECK_EQUAL(77, extension_data(pair.server.receives.expect_completion(1)).val.immed.data);
        there.expect_pattern(1);
        pair.client.requests.expect_completion(0);
    }
}

DAPPLE_IA_TEST(requests_behind_a_waiting_send_wait_too, not_on_iwarp_device) {
    Pair pair;
    for (const Memory memory : both_memories) {
        for (const size_t size : {size_t{8}, bulk_size()}) {
            const Context context("a send of ", size, " bytes and ", memory);
            const Buffer in = pair.b.buffer(size, memory);
            const Buffer flag = pair.b.buffer(8, memory);
            const Buffer back = pair.a.buffer(8);
            pair.client.send(pair.a.buffer(size).fill(1), 0);
            pair.client.write(pair.a.buffer(8).fill(2), flag, 1);
            pair.client.read(back, in.first(8), 2);
            settle();
            flag.expect_clear();
            pair.server.receive(in);
            expect_successes(pair.client.requests, 3);
            pair.server.receives.expect_completion(0);
            in.expect_pattern(1);
            flag.expect_pattern(2);
            back.expect_pattern(1);
        }
    }
}

DAPPLE_IA_TEST(a_backlog_is_delivered_in_order_one_receive_at_a_time, not_on_iwarp_device) {
    const size_t count = rounds(600);
    Pair pair({.depth = static_cast<DAT_COUNT>(count)});
    const Buffer out = pair.a.buffer(count + 64 * kib).fill(1);
    const Buffer in = pair.b.buffer(64 * kib);
    // A device pauses for a time of its own choosing whenever it finds no receive.
    const size_t ahead = pair.a.is_soft() ? 1 : count;
    std::vector<size_t> sizes;
    Random random(4);
    for (size_t i = 0; i < count; ++i) {
        sizes.push_back(1 + random.any_scale(16));
        pair.client.send(out.slice(i, sizes[i]), i);
    }
    settle();
    for (size_t i = 0; i < count; ++i) {
        for (size_t j = i; i % ahead == 0 && j < i + ahead; ++j) pair.server.receive(in, j);
        CHECK_EQUAL(sizes[i], dto(pair.server.receives.expect_completion(i)).transfered_length);
        if (ahead == 1) in.first(sizes[i]).expect_pattern(1, i);
    }
    expect_successes(pair.client.requests, count);
}

// This does not apply to verbs: a device has nowhere else to keep it.
DAPPLE_IA_TEST(a_backlog_stays_at_the_sender, on_soft) {
    constexpr size_t count = 4000;
    constexpr size_t size = 16 * kib;
    if (DAPPLE_SANITIZED) skip("a sanitizer's own memory hides the figure");
    Pair pair({.depth = count});
    const Buffer out = pair.a.buffer(size).fill(1);
    const Buffer in = pair.b.buffer(size).fill(2);
    const int64_t before = resident_bytes();
    for (size_t i = 0; i < count; ++i) pair.client.send(out, i);
    settle(std::chrono::milliseconds(100));
    CHECK_AT_MOST(count * size / 8, resident_bytes() - before);
    for (size_t i = 0; i < count; ++i) pair.server.receive(in, i);
    expect_successes(pair.server.receives, count);
    expect_successes(pair.client.requests, count);
}

DAPPLE_IA_TEST(the_accepting_side_may_send_first) {
    Peer peer([](Channel& parent) {
        Adapter adapter;
        const Endpoint ep = adapter.endpoint();
        const Buffer out = adapter.buffer(100).fill(1);
        const Listener listener(adapter);
        parent.put(listener.service);
        listener.accept(ep);
        ep.perform({Op::send, out});
        parent.meet();
    });
    Adapter adapter;
    const Endpoint ep = adapter.endpoint();
    const Buffer in = adapter.buffer(100);
    if (is_iwarp_device(adapter)) ep.receive(in);
    start_connect(ep, peer.get<Service>());
    ep.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    if (!is_iwarp_device(adapter)) ep.receive(in);
    ep.receives.expect_completion(0);
    in.expect_pattern(1);
    peer.meet();
}

DAPPLE_IA_TEST(responses_and_credits_overtake_a_waiting_send, not_on_iwarp_device) {
    for (const size_t size : {size_t{8}, bulk_size()}) {
        const Context context("a send of ", size, " bytes waiting");
        Pair pair;
        const Buffer region = pair.a.buffer(size).fill(1);
        const Buffer in = pair.b.buffer(size);
        for (size_t i = 0; i < 32; ++i) pair.client.send(region, i);
        settle();

        pair.server.perform({Op::read, in, region.remote()});
        in.expect_pattern(1);
        const Buffer word = pair.a.buffer(8);
        pair.server.perform(
            {.op = Op::fetch_add, .local = in.first(8), .remote = word.remote(), .operand = 3});
        CHECK_EQUAL(3, word.word());
        // The client's credit for this Send must pass its own waiting ones.
        pair.server.send(in.fill(2), 5);
        pair.client.receive(pair.a.buffer(size), 6);
        pair.client.receives.expect_completion(6);
        pair.server.requests.expect_completion(5);
    }
}

DAPPLE_IA_TEST(a_disconnect_overtakes_a_waiting_send, not_on_iwarp_device) {
    for (const bool sender_closes : {true, false}) {
        Pair pair;
        const Buffer out = pair.a.buffer(bulk_size());
        for (size_t i = 0; i < 8; ++i) pair.client.send(out, i);
        settle();
        (sender_closes ? pair.client : pair.server).disconnect(DAT_CLOSE_ABRUPT_FLAG);
        pair.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        pair.client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        expect_flushes(pair.client.requests, 8);
    }
}

DAPPLE_IA_TEST(a_waiting_send_holds_up_no_other_connection, not_on_iwarp_device) {
    Pair pair;
    const Endpoint client =
        pair.a.endpoint({.receives = pair.client.receives, .requests = pair.client.requests});
    const Endpoint server =
        pair.b.endpoint({.receives = pair.server.receives, .requests = pair.server.requests});
    connect(client, pair.b, server);
    const Buffer out = pair.a.buffer(bulk_size()).fill(1);
    const Buffer in = pair.b.buffer(bulk_size());
    for (size_t i = 0; i < 32; ++i) pair.client.send(out, i);
    server.receive(in, 100);
    client.perform({Op::send, out, {}, 100});
    server.receives.expect_completion(100);
    in.expect_pattern(1);
}

DAPPLE_IA_TEST(senders_share_a_late_srq_one_receive_at_a_time, not_on_iwarp_device) {
    constexpr size_t senders = 4;
    Adapter a;
    Adapter b;
    const size_t each = a.is_soft() ? 12 : 2;
    const DAT_SRQ_HANDLE srq = b.srq(4);
    const Evd receives = b.evd(DAT_EVD_DTO_FLAG);
    const Buffer out = a.buffer(200 * kib + senders * each).fill(1);
    const auto size_of = [](size_t index) { return index % 2 == 0 ? 16 : 200 * kib; };
    std::vector<Endpoint> clients;
    std::vector<DAT_EP_HANDLE> servers;
    for (size_t sender = 0; sender < senders; ++sender) {
        const Endpoint server = b.endpoint({.srq = srq, .receives = receives});
        clients.push_back(a.endpoint());
        servers.push_back(server.handle);
        connect(clients.back(), b, server);
        for (size_t i = 0; i < each; ++i) {
            clients.back().send(out.slice(sender * each + i, size_of(sender + i)), i);
        }
    }
    settle();

    const Buffer in = b.buffer(200 * kib);
    std::vector<size_t> taken(senders);
    for (size_t i = 0; i < senders * each; ++i) {
        DAT_LMR_TRIPLET segment = in.local();
        CHECK_OK(dat_srq_post_recv(srq, 1, &segment, cookie(i)));
        const auto completion = dto(receives.expect_completion(i));
        size_t sender = 0;
        while (servers.at(sender) != completion.ep_handle) ++sender;
        const size_t index = taken[sender]++;
        CHECK_EQUAL(size_of(sender + index), completion.transfered_length);
        in.first(completion.transfered_length).expect_pattern(1, sender * each + index);
    }
    for (const Endpoint& client : clients) expect_successes(client.requests, each);
}

// This does not apply to verbs: a device takes a shared receive as its message arrives.
DAPPLE_IA_TEST(a_message_that_is_too_long_costs_an_srq_one_receive, on_soft) {
    SrqConnection rig;
    const Endpoint culprit = rig.a.endpoint();
    connect(culprit, rig.b, rig.sharer());
    // The second asks for the receives of those behind it too, and fails after its first fragment.
    const Buffer too_long = rig.a.buffer(2 * SrqConnection::size);
    for (const Buffer& each : {rig.out, too_long, rig.out, rig.out}) culprit.send(each);
    for (uint64_t id = 0; id < 4; ++id) rig.supply(id);
    rig.server.receives.expect_completion(0);
    rig.server.receives.expect_completion(1, DAT_DTO_ERR_LOCAL_LENGTH);
    culprit.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    for (uint64_t id = 2; id < 4; ++id) {
        rig.client.send(rig.out);
        rig.expect_message(id);
    }
}

DAPPLE_IA_TEST(a_shared_receive_that_was_set_aside_passes_to_a_waiting_sender, on_soft) {
    for (const bool peer_dies : {false, true}) {
        const Context context(peer_dies ? "the peer killed" : "the endpoint freed");
        Peer peer([](Channel& parent) {
            Side self(parent);
            self.ep.send(self.buffer(SrqConnection::size));
            parent.meet();
        });
        SrqConnection rig;
        const Endpoint holder = connect_to(peer, rig.sharer());
        peer.await();
        peer.stop();
        rig.supply(7);
        DAT_SRQ_PARAM srq{};
        const auto is_set_aside = [&] {
            CHECK_OK(dat_srq_query(rig.srq, DAT_SRQ_FIELD_ALL, &srq));
            return srq.available_dto_count == 0;
        };
        sleep_until(is_set_aside, "the stopped peer to get the receive");
        rig.client.send(rig.out);
        settle();
        if (peer_dies) {
            peer.kill();
        } else {
            CHECK_OK(dat_ep_free(holder.handle));
        }
        rig.expect_message(7);
        if (!peer_dies) peer.kill();
    }
}

// Far more than any buffer holds is posted each way before either side takes an event.
DAPPLE_IA_TEST(both_sides_flood_each_other) {
    const auto flood = [](Channel& other, Side& self) {
        constexpr size_t count = 18;
        const Buffer source = self.buffer(bulk_size()).fill(9);
        const Buffer received = self.buffer(bulk_size());
        const Buffer written = self.buffer(bulk_size());
        const Buffer fetched = self.buffer(bulk_size());
        for (size_t i = 0; i < count / 3; ++i) self.ep.receive(received, i);
        other.put(std::array{source, written});
        const auto [their_source, their_target] = other.get<std::array<Buffer, 2>>();
        for (size_t i = 0; i < count; i += 3) {
            self.ep.write(source, their_target, i);
            self.ep.read(fetched, their_source, i + 1);
            self.ep.send(source, i + 2);
        }
        other.meet();
        expect_successes(self.ep.requests, count);
        expect_successes(self.ep.receives, count / 3);
        for (const Buffer& each : {received, written, fetched}) each.expect_pattern(9);
        other.meet();
    };
    Peer peer([&](Channel& parent) {
        Side self(parent);
        flood(parent, self);
    });
    Side self(peer);
    flood(peer, self);
}

}  // namespace dapple::test
