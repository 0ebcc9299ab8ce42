// Guarantee 6: a graceful disconnect delivers what was posted; an abrupt one flushes it, in order.
#include <algorithm>

#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// Requests of each kind, more than any buffer holds, from one endpoint to another.
class Traffic {
public:
    Traffic(Adapter& from, const Endpoint& sender, Adapter& to, const Endpoint& receiver)
        : sender_(sender),
          receiver_(receiver),
          out_(from.buffer(count * size_).fill(1)),
          fetched_(from.buffer(count * size_)),
          source_(to.buffer(count * size_).fill(2)),
          received_(to.buffer(count * size_)),
          written_(to.buffer(count * size_)) {}

    void post_receives() const {
        for (size_t i = 0; i < count; ++i) receiver_.receive(received_.slot(i, size_), i);
    }

    void post_requests() const {
        for (size_t i = 0; i < count; ++i) {
            sender_.send(out_.slot(i, size_), 2 * i);
            sender_.read(fetched_.slot(i, size_), source_.slot(i, size_), 2 * i + 1);
            sender_.write(out_.slot(i, size_), written_.slot(i, size_), 0, suppressed);
        }
    }

    void expect_delivered(Where where = {}) const {
        expect_successes(sender_.requests, 2 * count, where);
        expect_successes(receiver_.receives, count, where);
        received_.expect_pattern(1, 0, where);
        written_.expect_pattern(1, 0, where);
        fetched_.expect_pattern(2, 0, where);
    }

private:
    static constexpr size_t count = 12;

    size_t size_ = bulk_size() / 32;
    Endpoint sender_;
    Endpoint receiver_;
    Buffer out_, fetched_, source_, received_, written_;
};

void expect_both_disconnected(const Endpoint& client, const Endpoint& server, Where where = {}) {
    for (const Endpoint& each : {client, server}) {
        each.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED, where);
        check_equal(DAT_EP_STATE_DISCONNECTED, each.state(), "the state", where);
    }
}

void expect_quiet_afterwards(const Pair& pair, Where where = {}) {
    settle();
    expect_no_events(pair.client, where);
    expect_no_events(pair.server, where);
}

// Readable once the EVD has an event.
int descriptor_for(const Adapter& adapter, const Evd& evd) {
    DAT_FD descriptor = -1;
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    CHECK_OK(dat_cno_fd_create(adapter.ia, &descriptor, &cno));
    CHECK_OK(dat_evd_modify_cno(evd.handle, cno));
    return descriptor;
}

// One side of a close. Each step has a letter, so a string names an interleaving of the two sides.
struct Closer {
    static constexpr size_t size = 70'000;

    void step(char letter, const Closer& other) {
        switch (letter) {
            case 'r': return ep.receive(in);
            case 's':
                must_arrive = !other.closed;
                // Refused only once the other side's close has been seen.
                sent = ep.try_post({Op::send, out}) == DAT_SUCCESS;
                return check(sent || other.closed, "a send before any close is taken");
            default: closed = true; return ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        }
    }

    void check_delivery_to(const Closer& other) const {
        const bool completed = sent && drain_in_order(ep.requests, 1) == 1;
        const bool arrived = drain_in_order(other.ep.receives, 1) == 1;
        CHECK_EQUAL(completed, arrived);
        CHECK(arrived || !must_arrive);
        if (arrived) other.in.expect_pattern(1);
        other.in.clear();
    }

    Endpoint ep;
    Buffer out;
    Buffer in;
    bool sent = false;
    bool must_arrive = false;
    bool closed = false;
};

// Capital letters are the server's steps.
void close_in_order(const std::string& steps, std::chrono::microseconds pause, Closer client,
                    Closer server, const Listener& listener) {
    const Context context("steps ", steps, " and pauses of ", pause.count(), " us");
    connect(client.ep, listener, server.ep);
    for (const char letter : steps) {
        if (letter >= 'a') {
            client.step(letter, server);
        } else {
            server.step(static_cast<char>(letter - 'A' + 'a'), client);
        }
        std::this_thread::sleep_for(pause);
    }
    expect_both_disconnected(client.ep, server.ep);
    client.check_delivery_to(server);
    server.check_delivery_to(client);
    for (const Endpoint& each : {client.ep, server.ep}) {
        expect_no_events(each);
        CHECK_OK(dat_ep_reset(each.handle));
    }
}

}  // namespace

DAPPLE_IA_TEST(graceful_delivers_the_closers_requests) {
    for (const bool client_closes : {true, false}) {
        Pair pair;
        exchange(pair);
        const Traffic traffic = client_closes ? Traffic(pair.a, pair.client, pair.b, pair.server)
                                              : Traffic(pair.b, pair.server, pair.a, pair.client);
        traffic.post_receives();
        traffic.post_requests();
        (client_closes ? pair.client : pair.server).disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        expect_both_disconnected(pair.client, pair.server);
        traffic.expect_delivered();
        expect_quiet_afterwards(pair);
    }
}

// This does not apply to verbs: there a graceful disconnect drains its own side only.
DAPPLE_IA_TEST(graceful_delivers_both_ways_with_one_closer_or_two, on_soft) {
    for (const bool both_close : {false, true}) {
        Pair pair;
        const Traffic forward(pair.a, pair.client, pair.b, pair.server);
        const Traffic backward(pair.b, pair.server, pair.a, pair.client);
        forward.post_requests();
        backward.post_requests();
        pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        if (both_close) pair.server.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        forward.post_receives();
        backward.post_receives();
        expect_both_disconnected(pair.client, pair.server);
        forward.expect_delivered();
        backward.expect_delivered();
        expect_quiet_afterwards(pair);
    }
}

DAPPLE_IA_TEST(graceful_in_every_order_of_send_receive_and_close, on_soft) {
    Adapter a;
    Adapter b;
    const Listener listener(b);
    const Closer client{a.endpoint(), a.buffer(Closer::size).fill(1), a.buffer(Closer::size)};
    const Closer server{b.endpoint(), b.buffer(Closer::size).fill(1), b.buffer(Closer::size)};
    std::string steps = "CRScrs";
    do {
        if (steps.find('s') > steps.find('c') || steps.find('S') > steps.find('C')) continue;
        for (const int pause : {0, 200}) {
            close_in_order(steps, std::chrono::microseconds(pause), client, server, listener);
        }
    } while (std::next_permutation(steps.begin(), steps.end()));
}

DAPPLE_IA_TEST(graceful_from_both_sides_at_once) {
    const Adapter a;
    const Adapter b;
    const Listener listener(b);
    for (size_t round = 0; round < rounds(50); ++round) {
        const Endpoint client = a.endpoint({.depth = 1});
        const Endpoint server = b.endpoint({.depth = 1});
        connect(client, listener, server);
        std::atomic<int> ready = 0;
        const auto close = [&](const Endpoint& ep) {
            ++ready;
            spin_until([&] { return ready == 2; }, "the other closer");
            ep.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        };
        Thread other([&] { close(server); });
        close(client);
        other.join();
        expect_both_disconnected(client, server);
        expect_no_events(client);
        expect_no_events(server);
    }
}

// The end shows on a CNO's descriptor, so nothing need be called to learn of it.
DAPPLE_IA_TEST(graceful_finishes_with_no_call_on_either_side) {
    set_setting("DAPL_CLOSE_TIMEOUT_MS", "600000");
    for (const bool polled_before : {false, true}) {
        const Context context(polled_before ? "after polling" : "after waiting");
        Pair pair;
        const std::array ends{descriptor_for(pair.a, pair.client.connection),
                              descriptor_for(pair.b, pair.server.connection)};
        const Traffic traffic(pair.a, pair.client, pair.b, pair.server);
        for (size_t i = 0; polled_before && i < rounds(50); ++i) {
            pair.server.receive({});
            pair.client.send({});
            pair.server.receives.polling().expect_completion(0);
            pair.client.requests.polling().expect_completion(0);
        }
        traffic.post_receives();
        traffic.post_requests();
        pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        for (const int end : ends) CHECK(becomes_ready(end));
        expect_both_disconnected(pair.client, pair.server);
        traffic.expect_delivered();
    }
}

DAPPLE_IA_TEST(graceful_stays_pending_until_abrupt_cuts_it_short, not_on_iwarp_device) {
    set_setting("DAPL_CLOSE_TIMEOUT_MS", "600000");
    Pair pair;
    const Buffer out = pair.a.buffer(bulk_size());
    pair.client.send(out);
    pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    expect_quiet_afterwards(pair);
    CHECK_EQUAL(DAT_EP_STATE_DISCONNECT_PENDING, pair.client.state());
    CHECK_RETURNS(DAT_INVALID_STATE, pair.client.try_post({Op::send, out}));
    pair.client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    expect_both_disconnected(pair.client, pair.server);
    expect_flushes(pair.client.requests, 1);
    expect_quiet_afterwards(pair);
}

DAPPLE_IA_TEST(graceful_that_cannot_finish_is_flushed_in_time, not_on_iwarp_device) {
    set_setting("DAPL_CLOSE_TIMEOUT_MS", "100");
    Pair pair;
    const Buffer out = pair.a.buffer(bulk_size());
    for (size_t i = 0; i < 3; ++i) pair.client.send(out, i);
    const Deadline earliest(std::chrono::milliseconds(90));
    pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    pair.client.connection.expect_end();
    CHECK(earliest.passed());
    pair.server.connection.expect_end();
    expect_flushes(pair.client.requests, 3);
    expect_quiet_afterwards(pair);
}

DAPPLE_IA_TEST(a_stopped_peer_holds_up_neither_kind) {
    set_setting("DAPL_CLOSE_TIMEOUT_MS", "100");
    for (const DAT_CLOSE_FLAGS how : {DAT_CLOSE_ABRUPT_FLAG, DAT_CLOSE_GRACEFUL_FLAG}) {
        Peer peer([](Channel& parent) {
            const Side self(parent);
            parent.await();
            self.ep.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        });
        const Side self(peer);
        peer.stop();
        for (size_t i = 0; i < 5; ++i) self.ep.receive({}, i);
        self.ep.disconnect(how);
        self.ep.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        expect_flushes(self.ep.receives, 5);
        peer.resume();
        peer.notify();
    }
}

DAPPLE_IA_TEST(abrupt_flushes_in_order_whoever_calls_it) {
    for (const int closers : {1, 2, 3}) {
        const Context context("closers ", closers);
        Pair pair;
        for (size_t i = 0; i < 40; ++i) {
            pair.client.receive({}, i);
            pair.server.receive({}, i);
        }
        if ((closers & 1) != 0) pair.client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        if ((closers & 2) != 0) pair.server.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        expect_both_disconnected(pair.client, pair.server);
        expect_flushes(pair.client.receives, 40);
        expect_flushes(pair.server.receives, 40);
        pair.client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        expect_quiet_afterwards(pair);
    }
}

DAPPLE_IA_TEST(abrupt_in_mid_transfer_is_not_an_error) {
    constexpr size_t count = 8;
    Adapter a;
    Adapter b;
    const Listener listener(b);
    const size_t size = bulk_size() / count;
    const Buffer out = a.buffer(count * size).fill(1);
    const Buffer in = b.buffer(count * size);
    Random random(6);
    for (size_t round = 0; round < rounds(20); ++round) {
        const Endpoint client = a.endpoint();
        const Endpoint server = b.endpoint();
        connect(client, listener, server);
        in.clear();
        for (size_t i = 0; i < count; ++i) server.receive(in.slot(i, size), i);
        for (size_t i = 0; i < count; ++i) client.send(out.slot(i, size), i);
        busy_wait(std::chrono::microseconds(random.any_scale(11)));
        (round % 2 == 0 ? client : server).disconnect(DAT_CLOSE_ABRUPT_FLAG);
        expect_both_disconnected(client, server);
        const size_t sent = drain_in_order(client.requests, count);
        const size_t received = drain_in_order(server.receives, count);
        if (!is_iwarp_device(a)) CHECK_AT_MOST(received, sent);
        in.first(received * size).expect_pattern(1);
    }
}

DAPPLE_IA_TEST(freeing_the_endpoint_or_its_ia_disconnects) {
    for (const bool whole_ia : {false, true}) {
        Pair pair;
        pair.server.receive({});
        if (whole_ia) {
            pair.a.close();
        } else {
            CHECK_OK(dat_ep_free(pair.client.handle));
        }
        pair.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        expect_flushes(pair.server.receives, 1);
    }
}

DAPPLE_IA_TEST(successes_come_before_the_event_on_a_shared_evd) {
    Adapter a;
    Adapter b;
    const Evd all = b.evd(DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);
    const Endpoint client = a.endpoint();
    const Endpoint server = b.endpoint({.receives = all, .requests = all, .connection = all});
    connect(client, b, server);
    for (size_t i = 0; i < 50; ++i) server.receive({}, i);
    for (size_t i = 0; i < 50; ++i) client.send({}, i);
    client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    expect_successes(all, 50);
    all.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

}  // namespace dapple::test
