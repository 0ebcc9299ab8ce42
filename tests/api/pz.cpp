// Protection zones.
#include "tests/api/fixtures.hpp"

namespace dapple::test {

DAPPLE_IA_TEST(a_pz_is_not_freed_while_in_use) {
    Adapter adapter;
    const auto refused_until_freed = [&](DAT_RETURN (*free_user)(DAT_HANDLE), DAT_HANDLE user) {
        CHECK_CODE(error(DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE), dat_pz_free(adapter.pz));
        CHECK_OK(free_user(user));
    };
    refused_until_freed(dat_lmr_free, adapter.buffer(64).lmr);
    refused_until_freed(dat_ep_free, adapter.endpoint().handle);
    refused_until_freed(dat_srq_free, adapter.srq(8));
    if (adapter.limits.max_rmrs > 0) {
        DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
        CHECK_OK(dat_rmr_create_for_ep(adapter.pz, &rmr));
        refused_until_freed(dat_rmr_free, rmr);
    }
    CHECK_OK(dat_pz_free(adapter.pz));
}

DAPPLE_IA_TEST(pz_create_needs_an_output) {
    const Adapter adapter;
    CHECK_CODE(bad_argument(2), dat_pz_create(adapter.ia, nullptr));
}

DAPPLE_IA_TEST(memory_of_another_pz_is_out_of_reach) {
    Pair pair;
    const Buffer target =
        pair.b.register_memory(pair.b.buffer(64), DAT_MEM_PRIV_ALL_FLAG, make_pz(pair.b));
    expect_access_refused(pair, {Op::write, pair.a.buffer(64).fill(1), target.remote()});
    target.expect_clear();
}

}  // namespace dapple::test
