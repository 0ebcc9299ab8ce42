// What holds for every handle: its type, its context, and the refusal of one of another type.
#include <map>

#include "tests/api/fixtures.hpp"

namespace dapple::test {
namespace {

// One object of each type that the device has.
struct AllObjects {
    AllObjects() {
        start_connect(adapter.endpoint(), listener.service);
        handles = {{DAT_HANDLE_TYPE_IA, adapter.ia},
                   {DAT_HANDLE_TYPE_PZ, adapter.pz},
                   {DAT_HANDLE_TYPE_LMR, buffer.lmr},
                   {DAT_HANDLE_TYPE_EVD, listener.requests.handle},
                   {DAT_HANDLE_TYPE_CNO, make_cno(adapter)},
                   {DAT_HANDLE_TYPE_EP, adapter.endpoint().handle},
                   {DAT_HANDLE_TYPE_SRQ, adapter.srq(8)},
                   {DAT_HANDLE_TYPE_PSP, listener.handle},
                   {DAT_HANDLE_TYPE_CR, listener.next_request()}};
        CHECK_OK(dat_rsp_create(adapter.ia, reserved.value(), adapter.endpoint().handle,
                                listener.requests.handle, &handles[DAT_HANDLE_TYPE_RSP]));
        sockaddr_storage address = with_port(adapter.address(), common.value());
        DAT_COMM comm{address.ss_family, SOCK_STREAM, 0};
        CHECK_OK(dat_csp_create(adapter.ia, &comm, as_address(address), listener.requests.handle,
                                &handles[DAT_HANDLE_TYPE_CSP]));
        if (adapter.limits.max_rmrs > 0) {
            CHECK_OK(dat_rmr_create_for_ep(adapter.pz, &handles[DAT_HANDLE_TYPE_RMR]));
        }
    }

    Adapter adapter;
    Buffer buffer = adapter.buffer(64);
    Listener listener{adapter};
    Qualifier reserved;
    Qualifier common;
    std::map<DAT_HANDLE_TYPE, DAT_HANDLE> handles;
};

// Calls `function` with the null handle and with one of every type but the right one. Its other
// arguments are zero, so this also shows that the handle is checked first.
template <typename... Rest>
void expect_only(const AllObjects& objects, DAT_HANDLE_TYPE right, const char* name,
                 DAT_RETURN (*function)(DAT_HANDLE, Rest...)) {
    check_returns(DAT_INVALID_HANDLE, function(DAT_HANDLE_NULL, Rest{}...), name);
    for (const auto& [type, handle] : objects.handles) {
        const Context context("a handle of type ", type);
        if (type != right) check_returns(DAT_INVALID_HANDLE, function(handle, Rest{}...), name);
    }
}

}  // namespace

#define TAKES(type, function) expect_only(objects, DAT_HANDLE_TYPE_##type, #function, function)

DAPPLE_IA_TEST(every_call_refuses_a_null_or_wrong_handle) {
    const AllObjects objects;
    TAKES(IA, dat_ia_query);
    TAKES(IA, dat_ia_close);
    TAKES(IA, dat_pz_create);
    TAKES(IA, dat_lmr_create);
    TAKES(IA, dat_lmr_sync_rdma_read);
    TAKES(IA, dat_lmr_sync_rdma_write);
    TAKES(IA, dat_evd_create);
    TAKES(IA, dat_cno_create);
    TAKES(IA, dat_cno_fd_create);
    TAKES(IA, dat_psp_create);
    TAKES(IA, dat_psp_create_any);
    TAKES(IA, dat_rsp_create);
    TAKES(IA, dat_csp_create);
    TAKES(IA, dat_ep_create);
    TAKES(IA, dat_ep_create_with_srq);
    TAKES(IA, dat_srq_create);
    TAKES(PZ, dat_pz_query);
    TAKES(PZ, dat_pz_free);
    TAKES(PZ, dat_rmr_create);
    TAKES(PZ, dat_rmr_create_for_ep);
    TAKES(LMR, dat_lmr_query);
    TAKES(LMR, dat_lmr_free);
    TAKES(RMR, dat_rmr_query);
    TAKES(RMR, dat_rmr_bind);
    TAKES(RMR, dat_rmr_free);
    TAKES(EVD, dat_evd_query);
    TAKES(EVD, dat_evd_resize);
    TAKES(EVD, dat_evd_dequeue);
    TAKES(EVD, dat_evd_wait);
    TAKES(EVD, dat_evd_post_se);
    TAKES(EVD, dat_evd_modify_cno);
    TAKES(EVD, dat_evd_enable);
    TAKES(EVD, dat_evd_disable);
    TAKES(EVD, dat_evd_set_unwaitable);
    TAKES(EVD, dat_evd_clear_unwaitable);
    TAKES(EVD, dat_evd_free);
    TAKES(CNO, dat_cno_modify_agent);
    TAKES(CNO, dat_cno_query);
    TAKES(CNO, dat_cno_wait);
    TAKES(CNO, dat_cno_trigger);
    TAKES(CNO, dat_cno_free);
    TAKES(PSP, dat_psp_query);
    TAKES(PSP, dat_psp_free);
    TAKES(RSP, dat_rsp_query);
    TAKES(RSP, dat_rsp_free);
    TAKES(CSP, dat_csp_query);
    TAKES(CSP, dat_csp_free);
    TAKES(CR, dat_cr_query);
    TAKES(CR, dat_cr_accept);
    TAKES(CR, dat_cr_reject);
    TAKES(CR, dat_cr_handoff);
    TAKES(EP, dat_ep_query);
    TAKES(EP, dat_ep_modify);
    TAKES(EP, dat_ep_get_status);
    TAKES(EP, dat_ep_recv_query);
    TAKES(EP, dat_ep_set_watermark);
    TAKES(EP, dat_ep_connect);
    TAKES(EP, dat_ep_dup_connect);
    TAKES(EP, dat_ep_common_connect);
    TAKES(EP, dat_ep_disconnect);
    TAKES(EP, dat_ep_reset);
    TAKES(EP, dat_ep_free);
    TAKES(EP, dat_ep_post_send);
    TAKES(EP, dat_ep_post_send_with_invalidate);
    TAKES(EP, dat_ep_post_recv);
    TAKES(EP, dat_ep_post_rdma_read);
    TAKES(EP, dat_ep_post_rdma_read_to_rmr);
    TAKES(EP, dat_ep_post_rdma_write);
    TAKES(SRQ, dat_srq_query);
    TAKES(SRQ, dat_srq_post_recv);
    TAKES(SRQ, dat_srq_resize);
    TAKES(SRQ, dat_srq_set_lw);
    TAKES(SRQ, dat_srq_free);
}

#undef TAKES

DAPPLE_IA_TEST(every_handle_knows_its_type) {
    const AllObjects objects;
    DAT_HANDLE_TYPE found = DAT_HANDLE_TYPE_EXTENSION_BASE;
    for (const auto& [type, handle] : objects.handles) {
        CHECK_OK(dat_get_handle_type(handle, &found));
        CHECK_EQUAL(type, found);
        CHECK_CODE(bad_argument(2), dat_get_handle_type(handle, nullptr));
    }
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_get_handle_type(DAT_HANDLE_NULL, &found));
}

DAPPLE_IA_TEST(every_handle_keeps_a_context) {
    constexpr uint64_t base = 0xfedc'ba98'7654'3200;
    const AllObjects objects;
    DAT_CONTEXT found = cookie(1);
    for (const auto& [type, handle] : objects.handles) {
        CHECK_OK(dat_get_consumer_context(handle, &found));
        CHECK_EQUAL(0, found.as_64);
        CHECK_OK(dat_set_consumer_context(handle, cookie(base + type)));
    }
    for (const auto& [type, handle] : objects.handles) {
        CHECK_OK(dat_get_consumer_context(handle, &found));
        CHECK_EQUAL(base + type, found.as_64);
        CHECK_CODE(bad_argument(2), dat_get_consumer_context(handle, nullptr));
    }
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_set_consumer_context(DAT_HANDLE_NULL, found));
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_get_consumer_context(DAT_HANDLE_NULL, &found));
}

DAPPLE_IA_TEST(every_query_needs_an_output_and_names_the_ia) {
    const AllObjects objects;
    const auto check_query = [&]<typename Mask, typename Param>(
                                 DAT_HANDLE_TYPE type,
                                 DAT_RETURN (*function)(DAT_HANDLE, Mask, Param*)) {
        if (!objects.handles.contains(type)) return;
        const Context context("a handle of type ", type);
        const DAT_HANDLE handle = objects.handles.at(type);
        Param found{};
        CHECK_CODE(bad_argument(3), function(handle, static_cast<Mask>(1), nullptr));
        CHECK_OK(function(handle, static_cast<Mask>(1), &found));
        if constexpr (requires { found.ia_handle; }) {
            CHECK_EQUAL(objects.adapter.ia, found.ia_handle);
        }
    };
    check_query(DAT_HANDLE_TYPE_PZ, dat_pz_query);
    check_query(DAT_HANDLE_TYPE_LMR, dat_lmr_query);
    check_query(DAT_HANDLE_TYPE_RMR, dat_rmr_query);
    check_query(DAT_HANDLE_TYPE_EVD, dat_evd_query);
    check_query(DAT_HANDLE_TYPE_CNO, dat_cno_query);
    check_query(DAT_HANDLE_TYPE_PSP, dat_psp_query);
    check_query(DAT_HANDLE_TYPE_RSP, dat_rsp_query);
    check_query(DAT_HANDLE_TYPE_CSP, dat_csp_query);
    check_query(DAT_HANDLE_TYPE_CR, dat_cr_query);
    check_query(DAT_HANDLE_TYPE_EP, dat_ep_query);
    check_query(DAT_HANDLE_TYPE_SRQ, dat_srq_query);
}

DAPPLE_TEST(strerror_names_a_type_and_a_subtype) {
    const char* type = nullptr;
    const char* subtype = nullptr;
    CHECK_OK(dat_strerror(bad_argument(3), &type, &subtype));
    CHECK_EQUAL("DAT_INVALID_PARAMETER", type);
    CHECK_EQUAL("DAT_INVALID_ARG3", subtype);
    CHECK_OK(dat_strerror(DAT_QUEUE_EMPTY, &type, &subtype));
    CHECK_EQUAL("DAT_QUEUE_EMPTY", type);
    CHECK_EQUAL("", subtype);
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_strerror(0x0abc0000, &type, &subtype));

    CHECK_OK(dat_strerror_extension(DAT_IB_ERR, &type));
    CHECK_EQUAL("DAT_IB_ERR", type);
    CHECK_OK(dat_strerror_extension(bad_argument(1), &type));
    CHECK_EQUAL("DAT_INVALID_PARAMETER", type);
    CHECK_OK(dat_strerror_ext_status(DAT_IB_OP_ERR, &type));
    CHECK_EQUAL("DAT_IB_OP_ERR", type);
    CHECK_RETURNS(DAT_INVALID_PARAMETER,
                  dat_strerror_ext_status(static_cast<DAT_IB_STATUS>(99), &type));
}

}  // namespace dapple::test
