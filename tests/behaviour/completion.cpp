// Guarantee 5, for posts: each completes exactly once, and no event is lost to a full EVD.
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

void post_when_there_is_room(const Endpoint& endpoint, const Request& request) {
    DAT_RETURN code = DAT_SUCCESS;
    const auto taken = [&] {
        code = endpoint.try_post(request);
        return DAT_GET_TYPE(code) != DAT_INSUFFICIENT_RESOURCES;
    };
    spin_until(taken, "a free slot");
    CHECK_OK(code);
}

}  // namespace

DAPPLE_IA_TEST(every_size_arrives_whole_with_its_length) {
    Pair pair;
    const Buffer out = pair.a.buffer(bulk_size() / 4 + 64);
    const Buffer in = pair.b.buffer(out.size);
    std::vector<size_t> sizes;
    for (size_t size = 1; size <= rounds(140); ++size) sizes.push_back(size);
    for (size_t power = 256; power < out.size; power *= 2) {
        sizes.insert(sizes.end(), {power - 1, power, power + 1});
    }
    for (const size_t size : sizes) {
        const Context context(size, " bytes");
        const Buffer source = out.slice(size % 17, size).fill(size);
        const Buffer target = in.slice(size % 23, size + 8);
        pair.server.receive(target, size);
        const auto sent = dto(pair.client.perform({Op::send, source, {}, size}));
        const auto received = dto(pair.server.receives.expect_completion(size));
        CHECK_EQUAL(size, sent.transfered_length);
        CHECK_EQUAL(size, received.transfered_length);
        target.first(size).expect_pattern(size);
        target.first(size).clear();
        in.first(size + 32).expect_clear();
    }
}

DAPPLE_IA_TEST(a_transfer_may_be_empty) {
    Pair pair;
    for (const Op op : {Op::send, Op::write, Op::read}) {
        const Context context(op);
        if (op == Op::send) pair.server.receive({});
        const DAT_RMR_TRIPLET nothing = pair.b.buffer(8).first(0).remote();
        CHECK_EQUAL(0, dto(pair.client.perform({op, {}, nothing})).transfered_length);
    }
    CHECK_EQUAL(0, dto(pair.server.receives.expect_completion(0)).transfered_length);
    exchange(pair);
}

DAPPLE_IA_TEST(the_request_depth_is_exact) {
    for (const size_t depth : {1, 7, 100}) {
        const Context context("depth ", depth);
        Pair pair({.depth = static_cast<DAT_COUNT>(depth)});
        const Buffer here = pair.a.buffer(8);
        const Buffer there = pair.b.buffer(8);
        const auto try_write = [&](uint64_t id) {
            return pair.client.try_post({Op::write, here, there.remote(), id});
        };
        for (size_t i = 0; i < depth; ++i) CHECK_OK(try_write(i));
        settle();  // a slot is held until its event is taken, however soon it completed
        for (size_t i = 0; i < 3 * depth; ++i) {
            CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, try_write(999));
            pair.client.requests.expect_completion(i);
            CHECK_OK(try_write(depth + i));
        }
        for (size_t i = 3 * depth; i < 4 * depth; ++i) pair.client.requests.expect_completion(i);
        expect_no_events(pair.client);
    }
}

DAPPLE_IA_TEST(the_receive_depth_is_exact) {
    for (const size_t depth : {1, 7, 100}) {
        const Context context("depth ", depth);
        Pair pair({.depth = static_cast<DAT_COUNT>(depth)});
        for (size_t i = 0; i < depth; ++i) pair.server.receive({}, i);
        for (size_t i = 0; i < 2 * depth; ++i) {
            pair.client.perform({Op::send});
            CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, pair.server.try_receive({}, 999));
            pair.server.receives.expect_completion(i);
            pair.server.receive({}, depth + i);
        }
    }
}

DAPPLE_IA_TEST(suppressed_requests_give_no_event_and_free_their_slots) {
    for (const Op op : Adapter().operations()) {
        const Context context(op);
        const size_t count = rounds(500);
        Adapter a;
        Adapter b;
        const Endpoint client = a.endpoint({.depth = 5});
        const Endpoint server = b.endpoint({.depth = static_cast<DAT_COUNT>(count)});
        connect(client, b, server);
        const Buffer here = a.buffer(8);
        const Buffer there = b.buffer(8);
        for (size_t i = 0; takes_receive(op) && i < count; ++i) server.receive(there, i);
        for (size_t i = 0; i < count; ++i) {
            post_when_there_is_room(client, {op, here, there.remote(), i, suppressed, 1});
        }
        post_when_there_is_room(client, {Op::read, here, there.remote(), count});
        client.requests.expect_completion(count);
        if (takes_receive(op)) expect_successes(server.receives, count);
        if (op == Op::fetch_add) CHECK_EQUAL(count, here.word());
        expect_no_events(client);
    }
}

DAPPLE_IA_TEST(a_suppressed_request_reports_its_flush, not_on_iwarp_device) {
    Pair pair;
    const Buffer out = pair.a.buffer(bulk_size());
    for (size_t i = 0; i < 10; ++i) pair.client.send(out, i, i % 3 == 2 ? 0 : suppressed);
    pair.client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    expect_flushes(pair.client.requests, 10);
    pair.client.requests.expect_empty();
}

DAPPLE_IA_TEST(an_evd_of_length_one_loses_nothing) {
    constexpr size_t endpoints = 4;
    const size_t depth = rounds(500);
    Adapter a;
    Adapter b;
    const Evd sent = a.evd(DAT_EVD_DTO_FLAG, 1);
    const Evd received = b.evd(DAT_EVD_DTO_FLAG, 1);
    const Evd ended = b.evd(DAT_EVD_CONNECTION_FLAG, 1);
    const auto count = static_cast<DAT_COUNT>(depth);
    std::vector<std::pair<Endpoint, Endpoint>> connections;
    for (size_t e = 0; e < endpoints; ++e) {
        const Endpoint client = a.endpoint({.depth = count, .requests = sent});
        const Endpoint server =
            b.endpoint({.depth = count + 3, .receives = received, .connection = ended});
        connect(client, b, server);
        connections.emplace_back(client, server);
    }
    for (size_t e = 0; e < endpoints; ++e) {
        const auto& [client, server] = connections[e];
        for (size_t i = 0; i < depth + 3; ++i) server.receive({}, i * endpoints + e);
        for (size_t i = 0; i < depth; ++i) client.send({}, i * endpoints + e);
        client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    }

    const auto take_all = [&](const Evd& evd, size_t each) {
        std::array<size_t, endpoints> taken{};
        for (size_t i = 0; i < endpoints * each; ++i) {
            const auto completion = dto(evd.expect(DAT_DTO_COMPLETION_EVENT));
            const size_t index = taken[completion.user_cookie.as_64 % endpoints]++;
            CHECK_EQUAL(index, completion.user_cookie.as_64 / endpoints);
            CHECK_EQUAL(index < depth ? DAT_DTO_SUCCESS : DAT_DTO_ERR_FLUSHED, completion.status);
        }
        evd.expect_empty();
    };
    for (size_t e = 0; e < endpoints; ++e) ended.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    take_all(sent, depth);
    take_all(received, depth + 3);
    a.async.expect_empty();
    b.async.expect_empty();
}

DAPPLE_IA_TEST(an_srq_reserves_room_for_its_events) {
    constexpr size_t depth = 300;
    Adapter a;
    Adapter b;
    const DAT_SRQ_HANDLE srq = b.srq(depth);
    const Endpoint client = a.endpoint({.depth = depth});
    const Endpoint server = b.endpoint({.depth = 1, .srq = srq});
    connect(client, b, server);
    for (size_t i = 0; i < depth; ++i) CHECK_OK(dat_srq_post_recv(srq, 0, nullptr, cookie(i)));
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, dat_srq_post_recv(srq, 0, nullptr, cookie(0)));
    for (size_t i = 0; i < depth; ++i) client.send({}, i);
    expect_successes(client.requests, depth);
    expect_successes(server.receives, depth);
    b.async.expect_empty();
}

DAPPLE_IA_TEST(a_post_after_the_end_is_flushed) {
    Pair pair;
    const Buffer here = pair.a.buffer(8).fill(1);
    const Buffer there = pair.b.buffer(8);
    pair.server.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    pair.client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    size_t count = 0;
    for (const Op op : pair.a.operations())
        pair.client.post({op, here, there.remote(), count++, 0, 1});
    pair.client.receive(here);
    expect_flushes(pair.client.requests, count);
    expect_flushes(pair.client.receives, 1);
    expect_no_events(pair.client);
    there.expect_clear();
}

DAPPLE_IA_TEST(threads_share_an_endpoint_and_its_evds) {
    constexpr size_t threads = 3;
    const size_t each = rounds(2000);
    const size_t total = threads * each;
    Adapter a;
    Adapter b;
    const Endpoint client = a.endpoint({.depth = 32});
    const Endpoint server = b.endpoint({.depth = static_cast<DAT_COUNT>(total)});
    connect(client, b, server);
    const Buffer out = a.buffer(total * 8);
    const Buffer in = b.buffer(total * 8);
    for (size_t i = 0; i < total; ++i) server.receive(in.slot(i, 8), i);

    std::vector<std::atomic<int>> completions(total);
    std::atomic<size_t> completed = 0;
    const auto take_one = [&] {
        const std::optional<DAT_EVENT> event = client.requests.try_dequeue();
        if (!event) return;
        CHECK_EQUAL(DAT_DTO_SUCCESS, dto(*event).status);
        CHECK_EQUAL(1, ++completions.at(dto(*event).user_cookie.as_64));
        ++completed;
    };
    const auto work = [&](size_t first) {
        for (size_t id = first; id < total; id += threads) {
            out.set_word(id, id);
            const Request request{Op::send, out.slot(id, 8), {}, id};
            spin_until([&] { return take_one(), client.try_post(request) == DAT_SUCCESS; },
                       "a slot");
        }
        spin_until([&] { return take_one(), completed == total; }, "the last completion");
    };
    std::vector<Thread> workers;
    workers.reserve(threads);
    for (size_t t = 0; t < threads; ++t) workers.emplace_back([&, t] { work(t); });

    std::array<size_t, threads> arrived{};
    for (size_t i = 0; i < total; ++i) {
        server.receives.expect_completion(i);
        CHECK_EQUAL(arrived[in.word(i) % threads]++, in.word(i) / threads);
    }
}

}  // namespace dapple::test
