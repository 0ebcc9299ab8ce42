// Remote memory regions: binding, invalidation by a Send, and reading into one.
#include "tests/api/fixtures.hpp"

namespace dapple::test {
namespace {

constexpr int remote_access = DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG;

bool has_zero_based_addresses() { return Adapter().limits.zb_supported == DAT_TRUE; }

// Soft-RoCE lets a peer reach beyond the bounds of a window.
bool enforces_window_bounds() { return !on_soft_roce(); }

DAT_RETURN create_rmr(DAT_PZ_HANDLE pz, DAT_RMR_SCOPE scope, DAT_RMR_HANDLE* rmr) {
    return scope == DAT_RMR_SCOPE_EP ? dat_rmr_create_for_ep(pz, rmr) : dat_rmr_create(pz, rmr);
}

// A connection whose server has an RMR, and memory that only the RMR can expose.
struct WindowRig : Pair {
    explicit WindowRig(DAT_RMR_SCOPE scope = DAT_RMR_SCOPE_PZ) {
        CHECK_OK(create_rmr(b.pz, scope, &rmr));
    }

    DAT_RETURN try_bind(const Buffer& range, int privileges = remote_access,
                        DAT_VA_TYPE va_type = DAT_VA_TYPE_VA, DAT_COMPLETION_FLAGS flags = {}) {
        const DAT_LMR_TRIPLET triplet = range.local();
        return dat_rmr_bind(rmr, range.lmr, &triplet, static_cast<DAT_MEM_PRIV_FLAGS>(privileges),
                            va_type, server.handle, cookie(77), flags, &key);
    }

    void expect_bind_event(DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS) const {
        const auto event = server.requests.expect(DAT_RMR_BIND_COMPLETION_EVENT)
                               .event_data.rmr_completion_event_data;
        CHECK_EQUAL(status, event.status);
        CHECK_EQUAL(rmr, event.rmr_handle);
        CHECK_EQUAL(77, event.user_cookie.as_64);
    }

    // Returns the range as the window names it.
    Buffer bind(Buffer range, int privileges = remote_access) {
        CHECK_OK(try_bind(range, privileges));
        expect_bind_event();
        range.rmr_context = key;
        return range;
    }

    Request write_to(const Buffer& target) const {
        return {Op::write, source.first(target.size), target.remote()};
    }

    DAT_RMR_PARAM parameters() const {
        DAT_RMR_PARAM found{};
        CHECK_OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &found));
        return found;
    }

    Buffer source = a.buffer(kib).fill(5);
    Buffer memory = b.register_memory(b.buffer(kib),
                                      DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
    DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
    DAT_RMR_CONTEXT key = 0;
};

constexpr DAT_RMR_SCOPE both_scopes[] = {DAT_RMR_SCOPE_EP, DAT_RMR_SCOPE_PZ};

std::vector<DAT_RMR_SCOPE> supported_scopes() {
    if (has_pz_windows()) return {DAT_RMR_SCOPE_EP, DAT_RMR_SCOPE_PZ};
    return {DAT_RMR_SCOPE_EP};
}

}  // namespace

DAPPLE_IA_TEST(an_rmr_of_each_scope_exists_where_advertised) {
    const Adapter adapter;
    for (const DAT_RMR_SCOPE scope : both_scopes) {
        DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
        const DAT_RETURN code = create_rmr(adapter.pz, scope, &rmr);
        CHECK_RETURNS(adapter.supports(scope) ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED, code);
        if (code != DAT_SUCCESS) continue;
        DAT_RMR_PARAM found{};
        CHECK_OK(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &found));
        CHECK_EQUAL(scope, found.rmr_scope);
        CHECK_EQUAL(adapter.pz, found.pz_handle);
        CHECK_EQUAL(0, found.lmr_triplet.segment_length);
        CHECK_OK(dat_rmr_free(rmr));
        CHECK_CODE(bad_argument(2), create_rmr(adapter.pz, scope, nullptr));
    }
}

DAPPLE_IA_TEST(a_bound_rmr_exposes_its_range, has_ep_windows) {
    for (const DAT_RMR_SCOPE scope : supported_scopes()) {
        WindowRig rig(scope);
        const Buffer window = rig.bind(rig.memory.slice(100, 200));
        const DAT_RMR_PARAM found = rig.parameters();
        CHECK_EQUAL(window.local().virtual_address, found.lmr_triplet.virtual_address);
        CHECK_EQUAL(200, found.lmr_triplet.segment_length);
        CHECK_EQUAL(window.lmr_context, found.lmr_triplet.lmr_context);
        CHECK_EQUAL(remote_access, int{found.mem_priv});
        CHECK_EQUAL(rig.key, found.rmr_context);

        rig.client.perform(rig.write_to(window));
        const Buffer copy = rig.a.buffer(200);
        rig.client.perform({Op::read, copy, window.remote()});
        copy.expect_pattern(5);
        rig.memory.first(100).expect_clear();
    }
}

DAPPLE_IA_TEST(an_rmr_exposes_nothing_beyond_its_range, has_ep_windows, enforces_window_bounds) {
    for (const DAT_RMR_SCOPE scope : supported_scopes()) {
        WindowRig rig(scope);
        rig.bind(rig.memory.slice(100, 200));
        Buffer beyond = rig.memory.slice(300, 1);
        beyond.rmr_context = rig.key;
        expect_access_refused(rig, rig.write_to(beyond));
        beyond.expect_clear();
    }
}

DAPPLE_IA_TEST(an_rmr_grants_only_its_own_privileges, has_pz_windows) {
    WindowRig rig;
    const Buffer window = rig.bind(rig.memory, DAT_MEM_PRIV_REMOTE_READ_FLAG);
    rig.client.perform({Op::read, rig.a.buffer(kib), window.remote()});
    expect_access_refused(rig, rig.write_to(window));
    rig.memory.expect_clear();
}

DAPPLE_IA_TEST(rebinding_gives_a_new_key_and_ends_the_old, has_ep_windows) {
    for (const DAT_RMR_SCOPE scope : supported_scopes()) {
        WindowRig rig(scope);
        const Buffer before = rig.bind(rig.memory.first(64));
        const Buffer after = rig.bind(rig.memory.first(128));
        CHECK(before.rmr_context != after.rmr_context);
        rig.client.perform(rig.write_to(after.slice(64, 64)));
        after.slice(64, 64).await_pattern(5);
        expect_access_refused(rig, rig.write_to(before));
        before.expect_clear();
    }
}

DAPPLE_IA_TEST(binding_an_empty_range_unbinds, has_ep_windows) {
    for (const DAT_RMR_SCOPE scope : supported_scopes()) {
        WindowRig rig(scope);
        const Buffer window = rig.bind(rig.memory);
        CHECK_CODE(error(DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE),
                   dat_lmr_free(rig.memory.lmr));
        rig.bind(rig.memory.first(0));
        CHECK_EQUAL(0, rig.parameters().lmr_triplet.segment_length);
        expect_access_refused(rig, rig.write_to(window));
        window.expect_clear();
        CHECK_OK(dat_lmr_free(rig.memory.lmr));
    }
}

DAPPLE_IA_TEST(freeing_a_bound_rmr_ends_its_key_and_releases_the_lmr, has_pz_windows) {
    WindowRig rig;
    const Buffer window = rig.bind(rig.memory);
    CHECK_OK(dat_rmr_free(rig.rmr));
    expect_access_refused(rig, rig.write_to(window));
    window.expect_clear();
    CHECK_OK(dat_lmr_free(rig.memory.lmr));
}

DAPPLE_IA_TEST(scope_decides_whether_other_endpoints_reach_an_rmr, has_ep_windows) {
    for (const DAT_RMR_SCOPE scope : supported_scopes()) {
        WindowRig rig(scope);
        const Buffer window = rig.bind(rig.memory);
        rig.client = rig.a.endpoint();
        connect(rig.client, rig.b, rig.b.endpoint());
        if (scope == DAT_RMR_SCOPE_PZ) {
            rig.client.perform(rig.write_to(window));
            window.await_pattern(5);
        } else {
            expect_access_refused(rig, rig.write_to(window));
            window.expect_clear();
        }
    }
}

DAPPLE_IA_TEST(a_key_sent_behind_its_bind_works_on_arrival, has_pz_windows) {
    WindowRig rig;
    const Buffer out = rig.b.buffer(8);
    const Buffer in = rig.a.buffer(8);
    rig.client.receive(in, 1);
    CHECK_OK(rig.try_bind(rig.memory, remote_access, DAT_VA_TYPE_VA, DAT_COMPLETION_SUPPRESS_FLAG));
    out.set_word(rig.key);
    rig.server.perform({Op::send, out});  // also shows that the bind gave no event
    rig.client.receives.expect_completion(1);

    Buffer window = rig.memory;
    window.rmr_context = static_cast<DAT_RMR_CONTEXT>(in.word());
    rig.client.perform(rig.write_to(window));
    window.await_pattern(5);
}

// DAT 1.2 has no argument for the LMR.
DAPPLE_IA_TEST(bind_finds_the_lmr_by_its_context, has_pz_windows) {
    WindowRig rig;
    Buffer unnamed = rig.memory;
    unnamed.lmr = DAT_HANDLE_NULL;
    rig.client.perform(rig.write_to(rig.bind(unnamed)));
    rig.memory.await_pattern(5);
    CHECK_RETURNS(DAT_INVALID_STATE, dat_lmr_free(rig.memory.lmr));
}

DAPPLE_IA_TEST(a_zero_based_rmr_is_addressed_by_offset, has_ep_windows, has_zero_based_addresses) {
    WindowRig rig(DAT_RMR_SCOPE_EP);
    CHECK_OK(rig.try_bind(rig.memory.slice(512, 128), remote_access, DAT_VA_TYPE_ZB));
    rig.expect_bind_event();
    CHECK_EQUAL(DAT_VA_TYPE_ZB, rig.parameters().va_type);
    rig.client.perform({Op::write, rig.source.first(64), {8, 64, rig.key}});
    rig.memory.slice(520, 64).await_pattern(5);
    rig.memory.first(520).expect_clear();
}

DAPPLE_IA_TEST(bind_checks_its_arguments, has_pz_windows) {
    WindowRig rig;
    Buffer past_the_end = rig.memory;
    ++past_the_end.data;
    CHECK_RETURNS(DAT_INVALID_PARAMETER, rig.try_bind(past_the_end));
    Buffer no_lmr = rig.memory;
    no_lmr.lmr = rig.b.pz;
    CHECK_RETURNS(DAT_INVALID_HANDLE, rig.try_bind(no_lmr));
    CHECK_RETURNS(DAT_PRIVILEGES_VIOLATION,
                  rig.try_bind(rig.b.register_memory(rig.memory, DAT_MEM_PRIV_LOCAL_READ_FLAG)));
    CHECK_RETURNS(
        DAT_PROTECTION_VIOLATION,
        rig.try_bind(rig.b.register_memory(rig.memory, DAT_MEM_PRIV_ALL_FLAG, make_pz(rig.b))));
    const DAT_LMR_TRIPLET range = rig.memory.local();
    const auto bind_on = [&](DAT_EP_HANDLE ep, const DAT_LMR_TRIPLET* triplet) {
        return dat_rmr_bind(rig.rmr, rig.memory.lmr, triplet, DAT_MEM_PRIV_REMOTE_READ_FLAG,
                            DAT_VA_TYPE_VA, ep, cookie(0), {}, &rig.key);
    };
    CHECK_CODE(bad_argument(3), bind_on(rig.server.handle, nullptr));
    CHECK_RETURNS(DAT_INVALID_HANDLE, bind_on(DAT_HANDLE_NULL, &range));
    CHECK_RETURNS(DAT_INVALID_HANDLE, bind_on(rig.client.handle, &range));
    CHECK_RETURNS(DAT_INVALID_STATE, bind_on(rig.b.endpoint().handle, &range));

    rig.server.requests.expect_empty();
    CHECK_OK(dat_lmr_free(rig.memory.lmr));
}

DAPPLE_IA_TEST(a_bind_on_a_disconnected_endpoint_is_flushed_and_binds_nothing, has_pz_windows) {
    WindowRig rig;
    hang_up(rig.client, rig.server);
    CHECK_OK(rig.try_bind(rig.memory));
    rig.expect_bind_event(DAT_RMR_BIND_FAILURE);
    CHECK_OK(dat_lmr_free(rig.memory.lmr));
}

DAPPLE_IA_TEST(a_send_invalidates_an_rmr, has_ep_windows) {
    WindowRig rig(DAT_RMR_SCOPE_EP);
    const Buffer window = rig.bind(rig.memory);
    const Buffer in = rig.b.buffer(64);
    DAT_LMR_TRIPLET message = rig.source.first(64).local();
    const auto send = [&](DAT_BOOLEAN invalidate) {
        rig.server.receive(in, 1);
        CHECK_OK(dat_ep_post_send_with_invalidate(rig.client.handle, 1, &message, cookie(2), {},
                                                  invalidate, rig.key));
        CHECK_EQUAL(DAT_DTO_SEND, dto(rig.client.requests.expect_completion(2)).operation);
        return dto(rig.server.receives.expect_completion(1));
    };
    CHECK_EQUAL(DAT_DTO_RECEIVE, send(DAT_FALSE).operation);
    rig.client.perform({Op::read, rig.a.buffer(kib), window.remote()});

    const DAT_DTO_COMPLETION_EVENT_DATA received = send(DAT_TRUE);
    CHECK_EQUAL(DAT_DTO_RECEIVE_WITH_INVALIDATE, received.operation);
    CHECK_EQUAL(rig.key, received.rmr_context);
    CHECK_EQUAL(64, received.transfered_length);
    in.expect_pattern(5);
    CHECK_EQUAL(0, rig.parameters().lmr_triplet.segment_length);

    const Buffer again = rig.bind(rig.memory.slice(512, 64));
    rig.client.perform(rig.write_to(again));
    again.await_pattern(5);
    expect_access_refused(rig, rig.write_to(window.first(64)));
    window.first(64).expect_clear();
}

// This does not apply to verbs: a device decides for itself which keys a Send may invalidate.
DAPPLE_IA_TEST(a_send_cannot_invalidate_an_lmr, on_soft) {
    Pair pair;
    const Buffer target = pair.b.buffer(64);
    pair.server.receive({}, 1);
    CHECK_OK(dat_ep_post_send_with_invalidate(pair.client.handle, 0, nullptr, cookie(2), {},
                                              DAT_TRUE, target.rmr_context));
    pair.server.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    pair.server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);

    const Endpoint second = pair.a.endpoint();
    connect(second, pair.b, pair.b.endpoint());
    second.perform({Op::write, pair.a.buffer(64).fill(1), target.remote()});
    target.expect_pattern(1);
}

DAPPLE_IA_TEST(a_read_lands_in_an_rmr, has_pz_windows) {
    WindowRig rig;
    const Buffer window = rig.bind(rig.memory.slice(128, 256));
    const DAT_RMR_TRIPLET sink = window.slice(16, 100).remote();
    const DAT_RMR_TRIPLET from = rig.source.first(100).remote();
    const DAT_EP_HANDLE ep = rig.server.handle;
    CHECK_CODE(bad_argument(2), dat_ep_post_rdma_read_to_rmr(ep, nullptr, cookie(1), &from, {}));
    CHECK_CODE(bad_argument(4), dat_ep_post_rdma_read_to_rmr(ep, &sink, cookie(1), nullptr, {}));

    CHECK_OK(dat_ep_post_rdma_read_to_rmr(ep, &sink, cookie(1), &from, {}));
    const DAT_DTO_COMPLETION_EVENT_DATA done = dto(rig.server.requests.expect_completion(1));
    CHECK_EQUAL(DAT_DTO_RDMA_READ, done.operation);
    CHECK_EQUAL(100, done.transfered_length);
    window.slice(16, 100).expect_pattern(5);
    window.first(16).expect_clear();
}

DAPPLE_IA_TEST(a_read_lands_in_an_lmr_named_by_its_remote_key) {
    Pair pair;
    const Buffer into = pair.a.buffer(100);
    const DAT_RMR_TRIPLET sink = into.remote();
    const DAT_RMR_TRIPLET from = pair.b.buffer(100).fill(4).remote();
    CHECK_OK(dat_ep_post_rdma_read_to_rmr(pair.client.handle, &sink, cookie(1), &from, {}));
    pair.client.requests.expect_completion(1);
    into.expect_pattern(4);
    CHECK_RETURNS(DAT_INVALID_STATE, dat_ep_post_rdma_read_to_rmr(pair.a.endpoint().handle, &sink,
                                                                  cookie(1), &from, {}));
}

}  // namespace dapple::test
