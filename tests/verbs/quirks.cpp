// Each test plays one behaviour of an adapter's driver on a software device. The behaviours come
// from the drivers' sources, in rdma-core and Linux.
#include <cstdlib>
#include <deque>
#include <mutex>

#include "tests/datagram/station.hpp"
#include "tests/verbs/interposer.hpp"
#include "tests/verbs/lab.hpp"

namespace dapple::test::lab {
namespace {

constexpr uint32_t broadcom = 0x14e4;
constexpr uint32_t intel = 0x8086;
constexpr uint32_t mellanox = 0x02c9;
constexpr uint32_t omni_path = 0x1175;

template <uint32_t vendor>
void play_vendor() {
    report_attribute<&ibv_device_attr::vendor_id, vendor>();
}

// ---- Posts

// irdma copies the first entry of a list whose count is 0, and erdma follows a null list.
DAPPLE_TEST(an_empty_list_has_one_zeroed_entry) {
    static std::atomic<int> empty_lists{0};
    static constexpr auto read_first_entry = [](const auto& request) {
        if (request.num_sge != 0) return;
        CHECK(request.sg_list != nullptr);
        CHECK_EQUAL(0, request.sg_list->addr | request.sg_list->length | request.sg_list->lkey);
        ++empty_lists;
    };
    Link link;
    ibv_context_ops& ops = driver();
    ops.post_send = [](ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
        read_first_entry(*request);
        return real.post_send(qp, request, refused);
    };
    ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** refused) {
        read_first_entry(*request);
        return real.post_recv(qp, request, refused);
    };
    const Buffer bytes = link.b.buffer(8);
    const DAT_RMR_TRIPLET target = link.a.buffer(8).remote();
    for (const Segments& empty : {Segments(), Segments(bytes.first(0))}) {
        for (const Op op : {Op::write, Op::read}) {
            link.server.perform({op, bytes, target});
            link.server.perform({op, empty, target});
        }
        link.server.receive(bytes);
        link.server.receive(empty);
    }
    CHECK_EQUAL(6, empty_lists.load());
    // The provider's own Write, which drains the queue, is empty too.
    link.server.post({.op = Op::write, .flags = suppressed});
    link.server.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
    link.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    CHECK_EQUAL(8, empty_lists.load());
}

std::atomic<int> inline_posts{0};

// Older versions of irdma send only the first segment of an inline list.
int post_first_inline_segment(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    ibv_send_wr posted = *request;
    if ((posted.send_flags & IBV_SEND_INLINE) != 0) {
        ++inline_posts;
        posted.num_sge = std::min(posted.num_sge, 1);
    }
    return real.post_send(qp, &posted, refused);
}

DAPPLE_TEST(only_a_single_segment_is_posted_inline) {
    Link link;
    driver().post_send = post_first_inline_segment;
    const Buffer out = link.b.buffer(16).fill(1);
    for (const Segments& from : {Segments(out), Segments{out.first(4), out.slice(4, 12)}}) {
        const Buffer in = link.a.buffer(out.size);
        link.client.receive(in, 1);
        link.server.perform({.local = from});
        link.client.receives.expect_completion(1);
        in.expect_pattern(1);
    }
    CHECK_EQUAL(1, inline_posts.load());
}

DAPPLE_TEST(a_datagram_of_two_segments_is_not_posted_inline) {
    Station receiver({}, ia());
    Station sender({}, ia());
    driver().post_send = post_first_inline_segment;
    const Resolved link = resolve(sender.ep, receiver, receiver.ep);
    const Buffer out = sender.buffer(16).fill(1);
    const Buffer in = receiver.buffer(header_room + out.size);
    receiver.ep.receive(in, 1);
    sender.ep.send_to(link.active.address, {out.first(4), out.slice(4, 12)});
    receiver.ep.receives.expect_completion(1);
    in.slice(header_room, out.size).expect_pattern(1);
}

// hfi1 grants no inline bytes, whatever is asked, and reports success.
DAPPLE_TEST(nothing_is_posted_inline_beyond_what_was_granted) {
    library.create_qp = [](ibv_pd* pd, ibv_qp_init_attr* attributes) {
        ibv_qp* const qp = real_library.create_qp(pd, attributes);
        attributes->cap.max_inline_data = 0;
        return qp;
    };
    Link link;
    driver().post_send = post_first_inline_segment;
    link.client.receive(link.a.buffer(8));
    link.server.perform({.local = link.b.buffer(8)});
    CHECK_EQUAL(0, inline_posts.load());
}

// Chelsio's adapters refuse key 0 at any length.
DAPPLE_TEST(an_empty_write_or_read_never_has_key_0) {
    Link link;
    driver().post_send = [](ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
        return request->wr.rdma.rkey == 0 ? EIO : real.post_send(qp, request, refused);
    };
    for (const Op op : {Op::write, Op::read}) {
        link.server.perform({.op = op});
        link.server.perform({.op = op, .local = link.b.buffer(8).first(0)});
    }
}

// cxgb4 gives EINVAL once a close has begun, as it does for a bad request.
DAPPLE_TEST(einval_blames_the_post_only_while_the_connection_works) {
    for (const bool used : {false, true}) {
        Link link(iwarp);
        const Buffer bytes = link.b.buffer(8);
        if (used) warm_up(link);
        refuse_posts<EINVAL>(driver());
        CHECK_RETURNS(DAT_INVALID_PARAMETER, link.server.try_receive(bytes));
        CHECK_RETURNS(DAT_INVALID_PARAMETER, link.server.try_post({.local = bytes}));

        library.query_qp = [](ibv_qp*, ibv_qp_attr* attributes, int, ibv_qp_init_attr*) {
            attributes->qp_state = IBV_QPS_SQD;
            return 0;
        };
        link.server.receive(bytes, 1);
        link.server.send(bytes, 2);
        library = real_library;
        link.client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        link.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        link.server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
        link.server.requests.expect_completion(2, DAT_DTO_ERR_FLUSHED);
        expect_no_events(link.server);
    }
}

// ---- Opening, and what an IA offers

// A failed resize unmaps the ring of bnxt_re's CQ.
DAPPLE_TEST(a_broadcom_cq_is_never_resized) {
    play_vendor<broadcom>();
    library.resize_cq = [](ibv_cq*, int) -> int { std::abort(); };
    Adapter adapter(ia());
    const Listener listener(adapter);
    const Evd shared = adapter.evd(DAT_EVD_DTO_FLAG);
    for (int i = 0; i < 4; ++i) {
        const Endpoint client = adapter.endpoint();
        const Endpoint server = adapter.endpoint({.receives = shared, .requests = shared});
        connect(client, listener, server);
        expect_message_passes(adapter, client, adapter, server);
    }
}

DAPPLE_TEST(a_single_threaded_mlx5_is_refused_with_the_reason) {
    setenv("MLX5_SINGLE_THREADED", "1", 1);
    const Adapter of_another_vendor(ia());
    play_vendor<mellanox>();
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE handle = DAT_HANDLE_NULL;
    CHECK_RETURNS(DAT_INTERNAL_ERROR, dat_ia_open(ia().c_str(), 8, &async, &handle));
    CHECK_CONTAINS(dapple_open_failure(), "MLX5_SINGLE_THREADED=1");
    setenv("MLX5_SINGLE_THREADED", "0", 1);
    const Adapter thread_safe(ia());
}

// bnxt_re reports both types of window, and has neither.
DAPPLE_TEST(windows_that_cannot_be_allocated_are_not_offered) {
    library.open_device = [](ibv_device* device) {
        ibv_context* const context = real_library.open_device(device);
        context->ops.alloc_mw = nullptr;
        return context;
    };
    const Adapter adapter(ia());
    CHECK_EQUAL(0, adapter.limits.max_rmrs);
}

// mlx4 has windows, and reports a limit of 0.
DAPPLE_TEST(windows_are_offered_although_their_limit_is_0) {
    report_attribute<&ibv_device_attr::max_mw, 0>();
    const Adapter adapter(ia());
    CHECK(adapter.supports(DAT_RMR_SCOPE_PZ));
    DAT_RMR_HANDLE window = DAT_HANDLE_NULL;
    CHECK_OK(dat_rmr_create(adapter.pz, &window));
}

// hfi1 measures a local address from the region's real start.
DAPPLE_TEST(omni_path_has_no_zero_based_regions) {
    play_vendor<omni_path>();
    Adapter adapter(ia());
    Buffer bytes = adapter.buffer(4 * kib);
    CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED,
                  dat_lmr_create(adapter.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = bytes.data},
                                 bytes.size, adapter.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_ZB,
                                 &bytes.lmr, &bytes.lmr_context, nullptr, nullptr, nullptr));
}

// ---- Closing

// Disconnects `endpoint`, on the IA that was opened last. Waiting out the flush's whole second
// takes some 200 polls, and a slow machine only makes fewer.
void expect_brief_close(const Endpoint& endpoint, const Endpoint& peer) {
    static std::atomic<int> polls{0};
    driver().poll_cq = [](ibv_cq* cq, int most, ibv_wc* completions) {
        ++polls;
        return real.poll_cq(cq, most, completions);
    };
    peer.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    endpoint.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    CHECK_AT_MOST(60, polls.load());
}

// hfi1 and irdma do not flush a receive that is posted just after a fault.
DAPPLE_TEST(a_close_waits_briefly_for_a_receive_that_is_never_flushed) {
    Link link;
    driver().post_recv = [](ibv_qp*, ibv_recv_wr*, ibv_recv_wr**) { return 0; };
    link.server.receive({}, 1);
    expect_brief_close(link.server, link.client);
    link.server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
}

// Turns each IBV_EVENT_QP_LAST_WQE_REACHED into another event.
template <ibv_event_type replacement>
int replace_last_wqe_event(ibv_context* context, ibv_async_event* event) {
    const int result = real_library.get_async_event(context, event);
    if (result == 0 && event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
        event->event_type = replacement;
    }
    return result;
}

// qedr never raises that event. The provider ignores the one that stands in for it here.
DAPPLE_TEST(a_close_waits_briefly_for_the_last_wqe) {
    library.get_async_event = replace_last_wqe_event<IBV_EVENT_PATH_MIG>;
    const Adapter near(ia());
    const Adapter far(ia());
    const Endpoint client = near.endpoint();
    const Endpoint server = far.endpoint({.srq = far.srq(4)});
    connect(client, far, server);
    expect_brief_close(server, client);
}

// bnxt_re reports a move to the error state that has no cause as a fatal error.
DAPPLE_TEST(a_broadcom_fatal_event_at_the_flush_is_no_fault) {
    play_vendor<broadcom>();
    library.get_async_event = replace_last_wqe_event<IBV_EVENT_QP_FATAL>;
    const Adapter adapter(ia());
    const Endpoint client = adapter.endpoint();
    const Endpoint server = adapter.endpoint({.srq = adapter.srq(4)});
    connect(client, adapter, server);
    client.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

// irdma flushes from a worker, up to 100 ms late. Here it has sent none of the requests.
DAPPLE_TEST(silence_after_an_iwarp_close_is_success_on_siw_alone) {
    static std::mutex lock;
    static std::deque<std::tuple<ibv_cq*, uint64_t, Deadline>> unsent;
    play_vendor<intel>();
    Link link(iwarp);
    ibv_context_ops& ops = driver();
    ops.post_send = [](ibv_qp* qp, ibv_send_wr* request, ibv_send_wr**) {
        const std::lock_guard guard(lock);
        unsent.emplace_back(qp->send_cq, request->wr_id, Deadline(std::chrono::milliseconds(100)));
        return 0;
    };
    ops.poll_cq = [](ibv_cq* cq, int most, ibv_wc* completions) {
        const std::lock_guard guard(lock);
        if (unsent.empty()) return real.poll_cq(cq, most, completions);
        const auto [send_cq, id, due] = unsent.front();
        if (send_cq != cq || !due.passed()) return 0;
        unsent.pop_front();
        *completions = {};
        completions->wr_id = id;
        completions->status = IBV_WC_WR_FLUSH_ERR;
        return 1;
    };
    link.server.send({}, 1, suppressed);
    link.server.disconnect(DAT_CLOSE_ABRUPT_FLAG);
    link.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
    link.server.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);
}

}  // namespace
}  // namespace dapple::test::lab
