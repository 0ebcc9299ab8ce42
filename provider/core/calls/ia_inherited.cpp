// Handles inherited through fork(). A child may query the IA and close it to no effect; any other
// call fails. The IA's call table is overwritten, so that no call has to test for a fork.
#include "dat/common/log.hpp"
#include "provider/core/ia.hpp"

namespace dapple {
namespace {

template <typename... Arguments>
DAT_RETURN refuse_inherited(Arguments... /*ignored*/) {
    static std::atomic_flag explained;
    if (!explained.test_and_set()) {
        log::error("a handle from before fork() was used in the child; open a new IA there");
    }
    return error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
}

template <typename... Arguments>
void refuse_one(DAT_RETURN (*&slot)(Arguments...)) {
    slot = refuse_inherited<Arguments...>;
}

template <typename... Slots>
void refuse(Slots&... slots) {
    (refuse_one(slots), ...);
}

}  // namespace

void Ia::disown() noexcept {
    // The thread that held this lock, if any, does not exist in the child.
    std::construct_at(&async_lock_, LockRank::async_evd);

    DAT_PROVIDER& t = table_;
    t.ia_close_func = [](DAT_IA_HANDLE, DAT_CLOSE_FLAGS) -> DAT_RETURN { return DAT_SUCCESS; };
    refuse(t.cno_create_func, t.cno_fd_create_func, t.cno_modify_agent_func, t.cno_query_func,
           t.cno_free_func, t.cno_wait_func, t.cno_trigger_func);
    refuse(t.cr_query_func, t.cr_accept_func, t.cr_reject_func, t.cr_handoff_func);
    refuse(t.evd_create_func, t.evd_query_func, t.evd_modify_cno_func, t.evd_enable_func,
           t.evd_disable_func, t.evd_wait_func, t.evd_resize_func, t.evd_post_se_func,
           t.evd_dequeue_func, t.evd_free_func, t.evd_set_unwaitable_func,
           t.evd_clear_unwaitable_func);
    refuse(t.ep_create_func, t.ep_create_with_srq_func, t.ep_query_func, t.ep_modify_func,
           t.ep_connect_func, t.ep_dup_connect_func, t.ep_common_connect_func, t.ep_disconnect_func,
           t.ep_get_status_func, t.ep_free_func, t.ep_reset_func, t.ep_recv_query_func,
           t.ep_set_watermark_func);
    refuse(t.ep_post_send_func, t.ep_post_send_with_invalidate_func, t.ep_post_recv_func,
           t.ep_post_rdma_read_func, t.ep_post_rdma_read_to_rmr_func, t.ep_post_rdma_write_func);
    refuse(t.lmr_create_func, t.lmr_query_func, t.lmr_free_func, t.lmr_sync_rdma_read_func,
           t.lmr_sync_rdma_write_func);
    refuse(t.rmr_create_func, t.rmr_create_for_ep_func, t.rmr_query_func, t.rmr_bind_func,
           t.rmr_free_func);
    refuse(t.psp_create_func, t.psp_create_any_func, t.psp_query_func, t.psp_free_func,
           t.rsp_create_func, t.rsp_query_func, t.rsp_free_func, t.csp_create_func,
           t.csp_query_func, t.csp_free_func);
    refuse(t.pz_create_func, t.pz_query_func, t.pz_free_func);
    refuse(t.srq_create_func, t.srq_free_func, t.srq_post_recv_func, t.srq_query_func,
           t.srq_resize_func, t.srq_set_lw_func);
    refuse(t.handle_extendedop_func);
}

}  // namespace dapple
