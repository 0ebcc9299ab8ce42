// Queues that are deeper than the device's. Most tests play a device whose own are short.
#include "tests/datagram/station.hpp"
#include "tests/verbs/interposer.hpp"
#include "tests/verbs/lab.hpp"

namespace dapple::test::lab {
namespace {

constexpr int device_depth = 48;
constexpr DAT_COUNT depth = 600;

void play_shallow_device() { report_attribute<&ibv_device_attr::max_qp_wr, device_depth>(); }

// A full queue of numbered messages, from the client to the server.
struct Stream {
    static constexpr size_t size = 8;

    explicit Stream(Link& its_link)
        : link(its_link), out(link.a.buffer(depth * size)), in(link.b.buffer(out.size)) {}

    void post_sends(int flags = 0) const {
        for (size_t i = 0; i < depth; ++i) {
            const Buffer message = out.slot(i, size);
            message.set_word(i + 1);
            // Only the messages of one segment can be inline.
            const Segments halves{message.first(size / 2), message.slice(size / 2, size / 2)};
            link.client.send(i % 2 == 0 ? message : halves, i, flags);
        }
    }
    void post_receives() const {
        for (size_t i = 0; i < depth; ++i) link.server.receive(in.slot(i, size), i);
    }
    // Neither program makes a call until the last message has landed.
    void expect_arrival() const {
        sleep_until([&] { return in.word(depth - 1) == depth; }, "the last message");
        expect_successes(link.server.receives, depth);
        in.expect_bytes(out.data);
    }

    Link& link;
    const Buffer out;
    const Buffer in;
};

void expect_full_queues_to_work(Link& link) {
    const Stream stream(link);
    stream.post_sends();
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, link.client.try_post({}));
    stream.post_receives();
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, link.server.try_receive({}));
    stream.expect_arrival();
    expect_successes(link.client.requests, depth);
}

DAPPLE_TEST(held_work_goes_on_in_order_while_neither_program_calls) {
    play_shallow_device();
    Link link(roce, {.depth = depth});
    expect_full_queues_to_work(link);
    // The second time the posts take the fast path.
    expect_full_queues_to_work(link);
}

// mlx5 limits the bytes of a queue, so its max_qp_wr holds only for the smallest requests.
DAPPLE_TEST(the_true_depth_of_a_device_is_found_by_trial) {
    library.create_qp = [](ibv_pd* pd, ibv_qp_init_attr* attributes) -> ibv_qp* {
        const ibv_qp_cap& cap = attributes->cap;
        if (cap.max_send_wr * cap.max_send_sge <= 1600 && cap.max_recv_wr <= 400) {
            return real_library.create_qp(pd, attributes);
        }
        errno = EINVAL;
        return nullptr;
    };
    Link link(roce, {.depth = depth});
    expect_full_queues_to_work(link);
}

DAPPLE_TEST(a_graceful_disconnect_waits_for_held_suppressed_requests) {
    play_shallow_device();
    Link link(roce, {.depth = depth});
    const Stream stream(link);
    stream.post_sends(suppressed);
    link.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    stream.post_receives();
    stream.expect_arrival();
    link.client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    link.client.requests.expect_empty();
}

DAPPLE_TEST(held_requests_are_flushed_in_order) {
    play_shallow_device();
    Link link(roce, {.depth = depth});
    Stream(link).post_sends(suppressed);
    link.client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    expect_flushes(link.client.requests, depth);
    link.client.requests.expect_empty();
}

DAPPLE_TEST(fifty_thousand_receives_are_posted_before_the_connect_and_flushed_in_order) {
    constexpr DAT_COUNT netpipe_depth = 50'000;
    for (const char* parameters : {roce, iwarp}) {
        const Context context(parameters);
        const Adapter adapter(ia(parameters));
        const Endpoint client = adapter.endpoint();
        const Endpoint server = adapter.endpoint({.depth = netpipe_depth, .segments = 1});
        for (DAT_COUNT i = 0; i < netpipe_depth; ++i) server.receive({}, i);
        connect(client, adapter, server);
        client.perform({});
        server.receives.expect_completion(0);
        server.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        const Evd flushed = server.receives.polling();
        for (DAT_COUNT i = 1; i < netpipe_depth; ++i) {
            flushed.expect_completion(i, DAT_DTO_ERR_FLUSHED);
        }
        flushed.expect_empty();
    }
}

DAPPLE_TEST(a_bind_does_not_overtake_held_requests) {
    play_shallow_device();
    Link link(roce, {.depth = depth + 1});
    const Stream stream(link);
    DAT_RMR_HANDLE window = DAT_HANDLE_NULL;
    CHECK_OK(dat_rmr_create(link.a.pz, &window));
    const auto bind = [&] {
        DAT_LMR_TRIPLET bytes = stream.out.local();
        DAT_RMR_CONTEXT key = 0;
        return dat_rmr_bind(window, stream.out.lmr, &bytes, DAT_MEM_PRIV_REMOTE_READ_FLAG,
                            DAT_VA_TYPE_VA, link.client.handle, {}, DAT_COMPLETION_DEFAULT_FLAG,
                            &key);
    };
    stream.post_sends();
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, bind());
    stream.post_receives();
    expect_successes(link.client.requests, depth);
    CHECK_OK(bind());
    link.client.requests.expect(DAT_RMR_BIND_COMPLETION_EVENT);
}

DAPPLE_TEST(held_datagram_receives_are_used_in_order) {
    play_shallow_device();
    constexpr DAT_COUNT count = 3 * device_depth;
    Station sender({}, ia());
    Station receiver({.depth = count + 1}, ia());
    const Resolved link = resolve(sender.ep, receiver, receiver.ep);
    const Buffer out = sender.buffer(8);
    const Buffer in = receiver.buffer(header_room + out.size);
    for (DAT_COUNT i = 0; i < count; ++i) receiver.ep.receive(in, i);
    for (DAT_COUNT i = 0; i < count; ++i) {
        // A datagram is lost if the device has no receive, and only a post refills it at once.
        receiver.ep.receive(in, count + i);
        sender.ep.send_to(link.active.address, out);
        receiver.ep.receives.expect_completion(i);
    }
}

}  // namespace
}  // namespace dapple::test::lab
