// Each stated limit can be reached, is refused one past it, and costs memory only as it is used.
#include <sys/mman.h>

#include "tests/support/os/usage.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

void expect_endpoint_refused(const Adapter& adapter, const Endpoint& like,
                             const DAT_EP_ATTR& attributes, Where where = {}) {
    DAT_EP_HANDLE made = DAT_HANDLE_NULL;
    const DAT_RETURN code =
        dat_ep_create(adapter.ia, adapter.pz, like.receives.handle, like.requests.handle,
                      like.connection.handle, &attributes, &made);
    check_returns(DAT_INVALID_PARAMETER, code, "dat_ep_create", where);
}

DAT_RETURN try_register(const Adapter& adapter, void* start, size_t size, DAT_LMR_HANDLE& lmr) {
    return dat_lmr_create(adapter.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = start}, size, adapter.pz,
                          DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, nullptr, nullptr, nullptr,
                          nullptr);
}

}  // namespace

// This does not apply to verbs: the device sets the limits.
DAPPLE_IA_TEST(the_software_provider_states_its_limits, on_soft) {
    const Adapter adapter;
    CHECK_EQUAL(248, adapter.provider.max_private_data_size);
    CHECK_EQUAL(32, adapter.limits.max_iov_segments_per_dto);
    CHECK_EQUAL(1'048'576, adapter.limits.max_dto_per_ep);
    CHECK_EQUAL(4'194'304, adapter.limits.max_evd_qlen);
    CHECK_EQUAL(262'144, adapter.limits.max_lmrs);
    CHECK_EQUAL(UINT32_MAX, adapter.limits.max_message_size);
}

DAPPLE_IA_TEST(queue_depth) {
    const Adapter adapter;
    const Endpoint like = adapter.endpoint();
    if (adapter.is_soft())
        adapter.endpoint({.depth = adapter.limits.max_dto_per_ep, .evd_length = 1});
    for (DAT_COUNT DAT_EP_ATTR::*depth :
         {&DAT_EP_ATTR::max_recv_dtos, &DAT_EP_ATTR::max_request_dtos}) {
        for (const DAT_COUNT excess : {adapter.limits.max_dto_per_ep + 1, INT32_MAX, -1}) {
            DAT_EP_ATTR attributes = adapter.endpoint_attributes();
            attributes.*depth = excess;
            expect_endpoint_refused(adapter, like, attributes);
        }
    }
    DAT_SRQ_ATTR shape{.max_recv_dtos = adapter.limits.max_recv_per_srq + 1,
                       .max_recv_iov = 1,
                       .low_watermark = 0};
    DAT_HANDLE made = DAT_HANDLE_NULL;
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_srq_create(adapter.ia, adapter.pz, &shape, &made));
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES,
                  dat_evd_create(adapter.ia, adapter.limits.max_evd_qlen + 1, DAT_HANDLE_NULL,
                                 DAT_EVD_DTO_FLAG, &made));
}

DAPPLE_IA_TEST(segments) {
    const DAT_COUNT most = Adapter().limits.max_iov_segments_per_dto;
    Pair pair({.segments = most});
    expect_endpoint_refused(pair.a, pair.client,
                            pair.a.endpoint_attributes({.segments = most + 1}));
    const auto pieces = [](const Buffer& buffer, DAT_COUNT count) {
        std::vector<Buffer> all;
        all.reserve(static_cast<size_t>(count));
        for (DAT_COUNT i = 0; i < count; ++i)
            all.push_back(buffer.slot(static_cast<size_t>(i), 100));
        return Segments(all);
    };
    const size_t size = 100 * static_cast<size_t>(most);
    const Buffer out = pair.a.buffer(size + 100).fill(1);
    const Buffer in = pair.b.buffer(size + 100);
    CHECK_RETURNS(DAT_INVALID_PARAMETER, pair.server.try_receive(pieces(in, most + 1)));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, pair.client.try_post({Op::send, pieces(out, most + 1)}));
    pair.server.receive(pieces(in, most));
    pair.client.perform({Op::send, pieces(out, most)});
    pair.server.receives.expect_completion(0);
    in.first(size).expect_pattern(1);
}

DAPPLE_IA_TEST(private_data) {
    Adapter a;
    const Adapter b;
    const Listener listener(b);
    const Endpoint client = a.endpoint();
    const DAT_COUNT most = a.provider.max_private_data_size;
    const Buffer data = a.buffer(static_cast<size_t>(most) + 1).fill(1);
    const auto try_connect = [&](DAT_COUNT size) {
        return dat_ep_connect(client.handle, b.limits.ia_address_ptr, listener.qualifier.value(),
                              DAT_TIMEOUT_INFINITE, size, data.data, DAT_QOS_BEST_EFFORT,
                              DAT_CONNECT_DEFAULT_FLAG);
    };
    for (const DAT_COUNT excess : {most + 1, INT32_MAX, -1})
        CHECK_RETURNS(DAT_INVALID_PARAMETER, try_connect(excess));
    CHECK_OK(try_connect(most));
    DAT_CR_PARAM request{};
    CHECK_OK(dat_cr_query(listener.next_request(), DAT_CR_FIELD_ALL, &request));
    CHECK_EQUAL(most, request.private_data_size);
    data.first(data.size - 1).expect_bytes(static_cast<const uint8_t*>(request.private_data));
}

DAPPLE_IA_TEST(message_size, on_soft) {
    Pair pair;
    const Buffer half = pair.a.buffer(size_t{1} << 31);  // never touched
    for (const Op op : {Op::send, Op::write, Op::read}) {
        const Context context(op);
        CHECK_RETURNS(DAT_LENGTH_ERROR, pair.client.try_post({op, {half, half}, half.remote()}));
    }
    exchange(pair);
}

DAPPLE_IA_TEST(regions, on_soft) {
    Adapter adapter;
    const Buffer first = adapter.buffer(8);
    DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
    for (DAT_COUNT i = 1; i < adapter.limits.max_lmrs; ++i)
        CHECK_OK(try_register(adapter, first.data, 8, lmr));
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, try_register(adapter, first.data, 8, lmr));
    CHECK_OK(dat_lmr_free(first.lmr));
    CHECK_OK(try_register(adapter, first.data, 8, lmr));
}

DAPPLE_IA_TEST(memory_that_is_not_mapped_as_asked) {
    Adapter adapter;
    const Buffer pages = adapter.buffer(192 * kib);
    CHECK_OK(dat_lmr_free(pages.lmr));
    DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
    const Buffer middle = pages.slot(1, 64 * kib);
    for (const int protection : {PROT_READ, PROT_NONE}) {
        CHECK(mprotect(middle.data, middle.size, protection) == 0);
        CHECK_RETURNS(DAT_INVALID_PARAMETER, try_register(adapter, pages.data, pages.size, lmr));
    }
    CHECK_RETURNS(DAT_INVALID_PARAMETER, try_register(adapter, pages.data, SIZE_MAX, lmr));
    CHECK_OK(try_register(adapter, pages.data, 64 * kib, lmr));
}

// This does not apply to verbs: there the kernel's backlog comes first.
DAPPLE_IA_TEST(undecided_connection_requests, on_soft) {
    constexpr size_t held = 1 + 4096;
    constexpr size_t excess = 3;
    const Adapter a;
    const Adapter b;
    if (slowdown() > 1) skip("too slow on an emulated machine");
    require_descriptors(3 * held);

    const Listener listener(b, 1);
    const Endpoint first = a.endpoint({.depth = 1});
    const EndpointOptions sharing = sharing_evds(first);
    std::vector<DAT_CR_HANDLE> requests;
    for (size_t i = 0; i < held; ++i) {
        start_connect(a.endpoint(sharing), listener.service);
        requests.push_back(listener.next_request());
    }
    for (size_t i = 0; i < excess; ++i) {
        start_connect(a.endpoint(sharing), listener.service);
        first.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    }
    listener.requests.expect_empty();
    CHECK_OK(dat_cr_reject(requests.front(), 0, nullptr));
    first.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED);
    connect(first, listener, b.endpoint());
}

// An empty SRQ is below any watermark, so each setting gives an event at once.
// This does not apply to verbs: a device reports its watermark in its own time.
DAPPLE_IA_TEST(async_events_that_nobody_takes, on_soft) {
    const Adapter adapter;
    DAT_EVD_PARAM async{};
    CHECK_OK(dat_evd_query(adapter.async.handle, DAT_EVD_FIELD_ALL, &async));
    const DAT_COUNT held = async.evd_qlen + 4096;
    const DAT_SRQ_HANDLE srq = adapter.srq(4);
    for (DAT_COUNT i = 0; i < held + 3; ++i) CHECK_OK(dat_srq_set_lw(srq, 1));
    for (DAT_COUNT i = 0; i < held; ++i) adapter.async.expect(DAPPLE_ASYNC_WATERMARK);
    adapter.async.expect(DAT_ASYNC_ERROR_EVD_OVERFLOW);
    adapter.async.expect_empty();
    CHECK_OK(dat_srq_set_lw(srq, 1));
    adapter.async.expect(DAPPLE_ASYNC_WATERMARK);
}

// Four queues of 50,000, as NetPIPE asks. That many posts pass through, a few at a time.
DAPPLE_IA_TEST(a_deep_queue_costs_memory_only_as_it_is_used, on_soft) {
    constexpr size_t depth = 50'000;
    constexpr size_t in_use = 100;
    if (DAPPLE_SANITIZED) skip("a sanitizer's own memory hides the figure");
    const auto resident_after_use = [](DAT_COUNT asked) {
        const int64_t before = resident_bytes();
        Pair pair({.depth = asked, .evd_length = 1024});
        for (size_t done = 0; done < rounds(depth); done += in_use) {
            for (size_t i = 0; i < in_use; ++i) pair.server.receive({}, i);
            for (size_t i = 0; i < in_use; ++i) pair.client.send({}, i);
            expect_successes(pair.server.receives, in_use);
            expect_successes(pair.client.requests, in_use);
        }
        return resident_bytes() - before;
    };
    const int64_t shallow = resident_after_use(in_use);
    const int64_t deep = resident_after_use(depth);
    note(text("resident: ", shallow / 1024, " KiB at depth ", in_use, ", ", deep / 1024,
              " KiB at depth ", depth));
    CHECK_AT_MOST(shallow + 512 * kib, deep);

    Pair pair({.depth = depth, .evd_length = 1024});
    for (size_t i = 0; i < depth; ++i) pair.client.send({}, i);
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, pair.client.try_post({Op::send}));
    for (size_t i = 0; i < depth; ++i) pair.server.receive({}, i);
    expect_successes(pair.client.requests, depth);
    expect_successes(pair.server.receives, depth);
}

}  // namespace dapple::test
