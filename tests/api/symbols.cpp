// The exported forms of the calls that the headers define as macros or inline functions.
#include <dlfcn.h>

#include <cstring>

#include "tests/api/fixtures.hpp"
#include "tests/support/conditions.hpp"

// Gives the library's function, with the type that the header declares.
#define EXPORTED(name) exported<decltype(name)>(#name)

namespace dapple::test {
namespace {

template <typename Function>
Function* exported(const char* name) {
    void* const symbol = dlvsym(RTLD_DEFAULT, name, "DAPPLE_1.1");
    const Context context(name);
    CHECK(symbol != nullptr);
    return reinterpret_cast<Function*>(symbol);
}

constexpr auto no_flags = DAT_COMPLETION_DEFAULT_FLAG;

}  // namespace

DAPPLE_IA_TEST(exported_calls_open_and_query_an_ia) {
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    CHECK_OK(EXPORTED(dat_ia_open)(ia_name().c_str(), 8, &async, &ia));
    CHECK(async != DAT_HANDLE_NULL);
    CHECK_OK(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG));

    DAT_IA_ATTR limits{};
    DAT_PROVIDER_ATTR provider{};
    CHECK_OK(EXPORTED(dat_ib_open_query)(ia_name().c_str(), &ia, DAT_IA_FIELD_ALL, &limits,
                                         DAT_PROVIDER_FIELD_ALL, &provider));
    CHECK_EQUAL(DAT_IB_EXTENSION_VERSION, limits.extension_version);
    CHECK_EQUAL(ia_name(), provider.provider_name);
    CHECK_OK(EXPORTED(dat_ib_close_query)(ia));

    const char* message = nullptr;
    CHECK_OK(EXPORTED(dat_strerror_extension)(DAT_IB_ERR, &message));
    CHECK_EQUAL("DAT_IB_ERR", message);
}

DAPPLE_IA_TEST(exported_posts_carry_all_their_arguments, has_atomics, has_immediate_data) {
    Pair pair;
    const Buffer here = pair.a.buffer(8);
    const Buffer there = pair.b.buffer(8);
    DAT_LMR_TRIPLET local = here.local();
    DAT_RMR_TRIPLET remote = there.remote();
    DAT_EP_HANDLE ep = pair.client.handle;
    constexpr uint64_t high = uint64_t{1} << 40;

    here.set_word(2);
    pair.server.receive({});
    CHECK_OK(EXPORTED(dat_ib_post_rdma_write_immed)(ep, 1, &local, {.as_64 = high + 1}, &remote,
                                                    0xfeedf00d, no_flags));
    pair.client.requests.expect_completion(high + 1);
    DAT_IB_EXTENSION_EVENT_DATA arrival{};
    const DAT_EVENT event = pair.server.receives.expect_completion(0);
    std::memcpy(&arrival, event.event_extension_data, sizeof arrival);
    CHECK_EQUAL(0xfeedf00d, arrival.val.immed.data);

    CHECK_OK(EXPORTED(dat_ib_post_fetch_and_add)(ep, high, &local, {}, &remote,
                                                 DAT_COMPLETION_SUPPRESS_FLAG));
    CHECK_OK(EXPORTED(dat_ib_post_cmp_and_swap)(ep, high + 2, high + 3, &local, {.as_64 = 4},
                                                &remote, no_flags));
    pair.client.requests.expect_completion(4);
    CHECK_EQUAL(high + 2, here.word());
    CHECK_EQUAL(high + 3, there.word());
}

DAPPLE_IA_TEST(exported_datagram_calls_answer_as_the_macros_do) {
    const Adapter adapter;
    const Endpoint endpoint = adapter.endpoint();
    DAT_EP_HANDLE ep = endpoint.handle;
    DAT_IB_ADDR_HANDLE address{};
    const DAT_CONTEXT none{};
    CHECK_CODE(dat_ib_post_send_ud(ep, 0, nullptr, &address, none, no_flags),
               EXPORTED(dat_ib_post_send_ud)(ep, 0, nullptr, &address, none, no_flags));
    CHECK_CODE(dat_ib_ud_ah_free(ep, &address), EXPORTED(dat_ib_ud_ah_free)(ep, &address));
    CHECK_CODE(dat_ib_ud_cm_free(ep, none), EXPORTED(dat_ib_ud_cm_free)(ep, none));
    CHECK_OK(EXPORTED(dat_ib_post_recv_ud)(ep, 0, nullptr, none, no_flags));
    DAT_COUNT held = 0;
    CHECK_OK(dat_ep_recv_query(ep, &held, nullptr));
    CHECK_EQUAL(1, held);
}

DAPPLE_IA_TEST(exported_calls_read_counters_and_allocate) {
    const Adapter adapter;
    for (const auto query : {EXPORTED(dat_ib_query_counters), EXPORTED(dat_query_counters)}) {
        DAT_UINT64 zones = 0;
        CHECK_OK(query(adapter.ia, DCNT_IA_PZ_CREATE, &zones, 0));
        CHECK_EQUAL(1, zones);
    }
    for (const auto print : {EXPORTED(dat_ib_print_counters), EXPORTED(dat_print_counters)}) {
        CHECK_CODE(dat_ib_print_counters(adapter.ia, -1, 0), print(adapter.ia, -1, 0));
    }
    CHECK_OK(EXPORTED(dat_ib_start_counter)(adapter.ia, DCNT_IA_CM));
    CHECK_OK(EXPORTED(dat_ib_stop_counter)(adapter.ia, DCNT_IA_CM));

    DAT_UINT64 strays = 1;
    CHECK_OK(EXPORTED(dapple_counter)(adapter.ia, "stray_connections", &strays));
    CHECK_EQUAL(0, strays);
    void* memory = nullptr;
    CHECK_OK(EXPORTED(dapple_allocate)(adapter.ia, 4096, &memory));
    CHECK_OK(EXPORTED(dapple_release)(adapter.ia, memory));
}

}  // namespace dapple::test
