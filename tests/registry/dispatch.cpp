// The entry points, through a provider that the program registers itself.
#include <dat2/dat_registry.h>

#include <cstring>
#include <string>

#include "tests/registry/site.hpp"
#include "tests/support/dat.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

constexpr DAT_RETURN slot_result = 0x12345678;
constexpr DAT_PROVIDER_INFO own_info = {"own", 2, 0, DAT_FALSE};

DAT_PROVIDER own_table;
DAT_PROVIDER* own_ia = &own_table;  // an object is anything that starts with the table's address
DAT_PROVIDER* own_object = &own_table;
DAT_HANDLE handle_seen;
std::string arguments_seen;

DAT_IA_HANDLE open_own_provider() {
    own_table.ia_open_func = [](char*, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE* ia) {
        *ia = &own_ia;
        return DAT_RETURN{DAT_SUCCESS};
    };
    own_table.ia_close_func = [](DAT_IA_HANDLE, DAT_CLOSE_FLAGS) {
        return DAT_RETURN{DAT_SUCCESS};
    };
    CHECK_EQUAL(0, dat_registry_add_provider(&own_table, &own_info));
    return must_open("own");
}

template <typename T>
constexpr size_t width = sizeof(T);  // NOLINT(bugprone-sizeof-expression): pointers are meant

template <typename... Arguments>
DAT_RETURN record(DAT_HANDLE handle, Arguments... arguments) {
    handle_seen = handle;
    arguments_seen.clear();
    (arguments_seen.append(reinterpret_cast<const char*>(&arguments), width<Arguments>), ...);
    return slot_result;
}

// The next argument, whose bytes all differ from those of the others.
template <typename T>
T next_argument(std::string& sent) {
    const std::string bytes(width<T>, static_cast<char>(1 + sent.size()));
    sent += bytes;
    T value;
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
}

template <typename... Arguments>
struct Call {
    Call(DAT_RETURN (*entry)(DAT_HANDLE, Arguments...), DAT_HANDLE handle, Arguments... arguments)
        : code(entry(handle, arguments...)) {}
    DAT_RETURN code;
};

// Only the slot under test is filled, so a call through any other crashes.
template <typename... Arguments>
void check_dispatch(DAT_IA_HANDLE ia, DAT_RETURN (*entry)(DAT_HANDLE, Arguments...),
                    DAT_RETURN (*&slot)(DAT_HANDLE, Arguments...), DAT_RETURN_SUBTYPE bad,
                    Where where = {}) {
    std::string sent;
    const auto call = [&](DAT_HANDLE handle) {
        sent.clear();
        // Braces, because they evaluate in order.
        return Call<Arguments...>{entry, handle, next_argument<Arguments>(sent)...}.code;
    };
    const DAT_RETURN refusal = DAT_CLASS_ERROR | DAT_INVALID_HANDLE | bad;
    const bool takes_ia = bad == DAT_INVALID_HANDLE_IA || bad == DAT_INVALID_HANDLE1;
    const bool takes_object = bad != DAT_INVALID_HANDLE_IA;
    slot = record<Arguments...>;
    check(call(DAT_HANDLE_NULL) == refusal, "null is refused", where);
    check(call(ia) == (takes_ia ? slot_result : refusal), "the answer to an IA", where);
    check(!takes_ia || handle_seen == &own_ia, "the provider gets its own IA", where);
    check(call(&own_object) == (takes_object ? slot_result : refusal), "the answer to an object",
          where);
    check(!takes_object || handle_seen == &own_object, "the provider gets the object", where);
    check(arguments_seen == sent, "the arguments arrive in order", where);
    slot = nullptr;
}

#define CHECK_DISPATCH(name, bad) check_dispatch(ia, dat_##name, own_table.name##_func, bad)

DAPPLE_TEST(every_entry_point_reaches_its_slot) {
    const Site site;
    DAT_IA_HANDLE ia = open_own_provider();
    CHECK_DISPATCH(ia_query, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(set_consumer_context, DAT_INVALID_HANDLE1);
    CHECK_DISPATCH(get_consumer_context, DAT_INVALID_HANDLE1);
    CHECK_DISPATCH(get_handle_type, DAT_INVALID_HANDLE1);
    CHECK_DISPATCH(pz_create, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(pz_query, DAT_INVALID_HANDLE_PZ);
    CHECK_DISPATCH(pz_free, DAT_INVALID_HANDLE_PZ);
    CHECK_DISPATCH(lmr_create, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(lmr_query, DAT_INVALID_HANDLE_LMR);
    CHECK_DISPATCH(lmr_sync_rdma_read, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(lmr_sync_rdma_write, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(lmr_free, DAT_INVALID_HANDLE_LMR);
    CHECK_DISPATCH(rmr_create, DAT_INVALID_HANDLE_PZ);
    CHECK_DISPATCH(rmr_create_for_ep, DAT_INVALID_HANDLE_PZ);
    CHECK_DISPATCH(rmr_query, DAT_INVALID_HANDLE_RMR);
    CHECK_DISPATCH(rmr_bind, DAT_INVALID_HANDLE_RMR);
    CHECK_DISPATCH(rmr_free, DAT_INVALID_HANDLE_RMR);
    CHECK_DISPATCH(evd_create, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(evd_query, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(evd_resize, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(evd_dequeue, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(evd_wait, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(evd_post_se, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(evd_modify_cno, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(evd_enable, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(evd_disable, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(evd_set_unwaitable, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(evd_clear_unwaitable, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(evd_free, DAT_INVALID_HANDLE_EVD_REQUEST);
    CHECK_DISPATCH(cno_create, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(cno_fd_create, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(cno_modify_agent, DAT_INVALID_HANDLE_CNO);
    CHECK_DISPATCH(cno_query, DAT_INVALID_HANDLE_CNO);
    CHECK_DISPATCH(cno_wait, DAT_INVALID_HANDLE_CNO);
    CHECK_DISPATCH(cno_trigger, DAT_INVALID_HANDLE_CNO);
    CHECK_DISPATCH(cno_free, DAT_INVALID_HANDLE_CNO);
    CHECK_DISPATCH(psp_create, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(psp_create_any, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(psp_query, DAT_INVALID_HANDLE_PSP);
    CHECK_DISPATCH(psp_free, DAT_INVALID_HANDLE_PSP);
    CHECK_DISPATCH(rsp_create, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(rsp_query, DAT_INVALID_HANDLE_RSP);
    CHECK_DISPATCH(rsp_free, DAT_INVALID_HANDLE_RSP);
    CHECK_DISPATCH(csp_create, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(csp_query, DAT_INVALID_HANDLE_CSP);
    CHECK_DISPATCH(csp_free, DAT_INVALID_HANDLE_CSP);
    CHECK_DISPATCH(cr_query, DAT_INVALID_HANDLE_CR);
    CHECK_DISPATCH(cr_accept, DAT_INVALID_HANDLE_CR);
    CHECK_DISPATCH(cr_reject, DAT_INVALID_HANDLE_CR);
    CHECK_DISPATCH(cr_handoff, DAT_INVALID_HANDLE_CR);
    CHECK_DISPATCH(ep_create, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(ep_create_with_srq, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(ep_query, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_modify, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_get_status, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_recv_query, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_set_watermark, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_connect, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_dup_connect, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_common_connect, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_disconnect, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_reset, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_free, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_post_send, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_post_send_with_invalidate, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_post_recv, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_post_rdma_read, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_post_rdma_read_to_rmr, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(ep_post_rdma_write, DAT_INVALID_HANDLE_EP);
    CHECK_DISPATCH(srq_create, DAT_INVALID_HANDLE_IA);
    CHECK_DISPATCH(srq_query, DAT_INVALID_HANDLE_SRQ);
    CHECK_DISPATCH(srq_post_recv, DAT_INVALID_HANDLE_SRQ);
    CHECK_DISPATCH(srq_resize, DAT_INVALID_HANDLE_SRQ);
    CHECK_DISPATCH(srq_set_lw, DAT_INVALID_HANDLE_SRQ);
    CHECK_DISPATCH(srq_free, DAT_INVALID_HANDLE_SRQ);
    CHECK_RETURNS(DAT_NOT_IMPLEMENTED, dat_extension_op(ia, 0));
}

DAPPLE_TEST(a_program_adds_and_removes_its_own_provider) {
    const Site site;
    DAT_IA_HANDLE ia = open_own_provider();
    CHECK_RETURNS(DAT_PROVIDER_ALREADY_REGISTERED,
                  dat_registry_add_provider(&own_table, &own_info));
    CHECK_RETURNS(DAT_PROVIDER_IN_USE, dat_registry_remove_provider(&own_table, &own_info));
    CHECK_EQUAL(0, close_abruptly(ia));
    CHECK_EQUAL(0, dat_registry_remove_provider(&own_table, &own_info));
    CHECK_EQUAL(not_registered, dat_registry_remove_provider(&own_table, &own_info));
    CHECK_EQUAL(not_registered, try_open("own"));
    CHECK_EQUAL(0x80060025, dat_registry_add_provider(nullptr, &own_info));
    CHECK_EQUAL(0x80060026, dat_registry_add_provider(&own_table, nullptr));
}

DAPPLE_TEST(strerror_names_every_code) {
    const auto names = [](DAT_RETURN code) {
        const char* type = nullptr;
        const char* subtype = nullptr;
        const DAT_RETURN result = dat_strerror(code, &type, &subtype);
        return text(result, "/", type, "/", subtype);
    };
    CHECK_EQUAL("0/DAT_SUCCESS/", names(0));
    CHECK_EQUAL("0/DAT_QUEUE_EMPTY/", names(DAT_QUEUE_EMPTY));
    CHECK_EQUAL("0/DAT_PROVIDER_NOT_FOUND/DAT_NAME_NOT_REGISTERED", names(not_registered));
    CHECK_EQUAL("0/DAT_CONN_QUAL_UNAVAILABLE/", names(0x80140000));
    CHECK_EQUAL("393216/unknown error/", names(0x80500000));
    CHECK_EQUAL("393216/DAT_ABORT/unknown minor error", names(0x80011000));
    for (DAT_RETURN subtype = 0; subtype <= DAT_THREAD_SAFETY_NOT_FOUND; ++subtype) {
        CHECK_EQUAL(0, dat_strerror(subtype | DAT_COMM_NOT_SUPPORTED, nullptr, nullptr));
    }
}

}  // namespace
}  // namespace dapple::test
