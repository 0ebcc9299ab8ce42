#include "extensions/counters/numbered.hpp"

namespace dapple::ib {
namespace {

// clang-format off
#define DAPPLE_FROM(name, sources) {DCNT_##name, "DCNT_" #name, sources}
// clang-format on

constexpr NumberedCounter adapter_counters[] = {
    DAPPLE_FROM(IA_PZ_CREATE, "pzs_created"),
    DAPPLE_FROM(IA_PZ_FREE, "pzs_freed"),
    DAPPLE_FROM(IA_LMR_CREATE, "lmrs_created"),
    DAPPLE_FROM(IA_LMR_FREE, "lmrs_freed"),
    DAPPLE_FROM(IA_RMR_CREATE, "rmrs_created"),
    DAPPLE_FROM(IA_RMR_FREE, "rmrs_freed"),
    DAPPLE_FROM(IA_PSP_CREATE, "psps_created"),
    DAPPLE_FROM(IA_PSP_CREATE_ANY, "qualifiers_chosen"),
    DAPPLE_FROM(IA_PSP_FREE, "psps_freed"),
    DAPPLE_FROM(IA_RSP_CREATE, "rsps_created"),
    DAPPLE_FROM(IA_RSP_FREE, "rsps_freed"),
    DAPPLE_FROM(IA_EVD_CREATE, "evds_created"),
    DAPPLE_FROM(IA_EVD_FREE, "evds_freed"),
    DAPPLE_FROM(IA_EP_CREATE, "eps_created"),
    DAPPLE_FROM(IA_EP_FREE, "eps_freed"),
    DAPPLE_FROM(IA_SRQ_CREATE, "srqs_created"),
    DAPPLE_FROM(IA_SRQ_FREE, "srqs_freed"),
    DAPPLE_FROM(IA_SP_CR, "requests_received"),
    DAPPLE_FROM(IA_SP_CR_ACCEPTED, "requests_accepted"),
    DAPPLE_FROM(IA_SP_CR_REJECTED, "requests_rejected"),
    DAPPLE_FROM(IA_MEM_ALLOC, ""),
    DAPPLE_FROM(IA_MEM_ALLOC_DATA, ""),
    DAPPLE_FROM(IA_MEM_FREE, ""),
    DAPPLE_FROM(IA_ASYNC_ERROR, "async_events"),
    DAPPLE_FROM(IA_ASYNC_QP_ERROR, "async_endpoint_events"),
    DAPPLE_FROM(IA_ASYNC_CQ_ERROR, "async_overflow_events"),
    DAPPLE_FROM(IA_CM_LISTEN, "psps_created rsps_created csps_created"),
    DAPPLE_FROM(IA_CM_REQ_TX, "connects address_requests"),
    DAPPLE_FROM(IA_CM_REQ_RX, "requests_received"),
    DAPPLE_FROM(IA_CM_REP_TX, "requests_accepted"),
    DAPPLE_FROM(IA_CM_REP_RX, "established_active"),
    DAPPLE_FROM(IA_CM_RTU_TX, ""),
    DAPPLE_FROM(IA_CM_RTU_RX, ""),
    DAPPLE_FROM(IA_CM_USER_REJ_TX, "requests_rejected"),
    DAPPLE_FROM(IA_CM_USER_REJ_RX, "rejects_received"),
    DAPPLE_FROM(IA_CM_ACTIVE_EST, "established_active"),
    DAPPLE_FROM(IA_CM_PASSIVE_EST, "established_passive"),
    DAPPLE_FROM(IA_CM_AH_REQ_TX, "address_requests"),
    DAPPLE_FROM(IA_CM_AH_REQ_RX, "address_requests_received"),
    DAPPLE_FROM(IA_CM_AH_RESOLVED, "addresses_resolved"),
    DAPPLE_FROM(IA_CM_DREQ_TX, "disconnects"),
    DAPPLE_FROM(IA_CM_DREQ_RX, ""),
    DAPPLE_FROM(IA_CM_DREP_TX, ""),
    DAPPLE_FROM(IA_CM_DREP_RX, ""),
    DAPPLE_FROM(IA_CM_MRA_TX, ""),
    DAPPLE_FROM(IA_CM_MRA_RX, ""),
    DAPPLE_FROM(IA_CM_REQ_FULLQ_POLL, ""),
    DAPPLE_FROM(IA_CM_ERR, "connections_broken"),
    DAPPLE_FROM(IA_CM_ERR_REQ_FULLQ, "requests_overflowed"),
    DAPPLE_FROM(IA_CM_ERR_REQ_DUP, "duplicate_requests"),
    DAPPLE_FROM(IA_CM_ERR_REQ_RETRY, "retransmissions"),
    DAPPLE_FROM(IA_CM_ERR_REP_DUP, ""),
    DAPPLE_FROM(IA_CM_ERR_REP_RETRY, ""),
    DAPPLE_FROM(IA_CM_ERR_RTU_DUP, ""),
    DAPPLE_FROM(IA_CM_ERR_RTU_RETRY, ""),
    DAPPLE_FROM(IA_CM_ERR_REFUSED, "connects_refused"),
    DAPPLE_FROM(IA_CM_ERR_RESET, ""),
    DAPPLE_FROM(IA_CM_ERR_TIMEOUT, "connects_timed_out"),
    DAPPLE_FROM(IA_CM_ERR_REJ_TX, ""),
    DAPPLE_FROM(IA_CM_ERR_REJ_RX, ""),
    DAPPLE_FROM(IA_CM_ERR_DREQ_DUP, ""),
    DAPPLE_FROM(IA_CM_ERR_DREQ_RETRY, ""),
    DAPPLE_FROM(IA_CM_ERR_DREP_DUP, ""),
    DAPPLE_FROM(IA_CM_ERR_DREP_RETRY, ""),
    DAPPLE_FROM(IA_CM_ERR_MRA_DUP, ""),
    DAPPLE_FROM(IA_CM_ERR_MRA_RETRY, ""),
    DAPPLE_FROM(IA_CM_ERR_UNEXPECTED, "stray_connections stray_packets"),
    DAPPLE_FROM(IA_LNK_ERR_RCV, "port_rcv_errors"),
    DAPPLE_FROM(IA_LNK_ERR_RCV_REM_PHYS, "port_rcv_remote_physical_errors"),
    DAPPLE_FROM(IA_LNK_ERR_RCV_CONSTRAINT, "port_rcv_constraint_errors"),
    DAPPLE_FROM(IA_LNK_ERR_XMT_DISCARDS, "port_xmit_discards"),
    DAPPLE_FROM(IA_LNK_ERR_XMT_CONTRAINT, "port_xmit_constraint_errors"),
    DAPPLE_FROM(IA_LNK_ERR_INTEGRITY, "local_link_integrity_errors"),
    DAPPLE_FROM(IA_LNK_ERR_EXC_BUF_OVERRUN, "excessive_buffer_overrun_errors"),
    DAPPLE_FROM(IA_LNK_WARN_RCV_SW_RELAY, "port_rcv_switch_relay_errors"),
    DAPPLE_FROM(IA_LNK_WARN_XMT_WAIT, "port_xmit_wait"),
    DAPPLE_FROM(IA_DIAG_ERR_RQ_RAE, "rq_num_rae resp_remote_access_errors"),
    DAPPLE_FROM(IA_DIAG_ERR_RQ_OOS, "rq_num_oos out_of_sequence out_of_seq_request"),
    DAPPLE_FROM(IA_DIAG_ERR_RQ_RIRE, "rq_num_rire"),
    DAPPLE_FROM(IA_DIAG_ERR_RQ_UDSDPRD, "rq_num_udsdprd"),
    DAPPLE_FROM(IA_DIAG_ERR_SQ_RAE, "sq_num_rae req_remote_access_errors"),
    DAPPLE_FROM(IA_DIAG_ERR_SQ_OOS, "sq_num_oos packet_seq_err rcvd_seq_err"),
    DAPPLE_FROM(IA_DIAG_ERR_SQ_RIRE, "sq_num_rire req_remote_invalid_request"),
    DAPPLE_FROM(IA_DIAG_ERR_SQ_RREE, "sq_num_rree req_rnr_retries_exceeded retry_rnr_exceeded_err"),
    DAPPLE_FROM(IA_DIAG_ERR_SQ_TREE,
                "sq_num_tree req_transport_retries_exceeded retry_exceeded_err"),
};

constexpr NumberedCounter endpoint_counters[] = {
    DAPPLE_FROM(EP_CONNECT, "connects address_requests"),
    DAPPLE_FROM(EP_DISCONNECT, "disconnects"),
    DAPPLE_FROM(EP_POST_SEND, "sends invalidating_sends"),
    DAPPLE_FROM(EP_POST_SEND_DATA, "send_bytes invalidating_send_bytes"),
    DAPPLE_FROM(EP_POST_SEND_UD, "datagram_sends"),
    DAPPLE_FROM(EP_POST_SEND_UD_DATA, "datagram_send_bytes"),
    DAPPLE_FROM(EP_POST_RECV, "posted_receives"),
    DAPPLE_FROM(EP_POST_RECV_DATA, "posted_receive_bytes"),
    DAPPLE_FROM(EP_POST_WRITE, "writes"),
    DAPPLE_FROM(EP_POST_WRITE_DATA, "write_bytes"),
    DAPPLE_FROM(EP_POST_WRITE_IMM, "immediate_writes"),
    DAPPLE_FROM(EP_POST_WRITE_IMM_DATA, "immediate_write_bytes"),
    DAPPLE_FROM(EP_POST_READ, "reads"),
    DAPPLE_FROM(EP_POST_READ_DATA, "read_bytes"),
    DAPPLE_FROM(EP_POST_CMP_SWAP, "compare_swaps"),
    DAPPLE_FROM(EP_POST_FETCH_ADD, "fetch_adds"),
    DAPPLE_FROM(EP_RECV, "receives invalidating_receives"),
    DAPPLE_FROM(EP_RECV_DATA, "receive_bytes invalidating_receive_bytes"),
    DAPPLE_FROM(EP_RECV_UD, "datagram_receives"),
    DAPPLE_FROM(EP_RECV_UD_DATA, "datagram_receive_bytes"),
    DAPPLE_FROM(EP_RECV_IMM, "immediate_receives"),
    DAPPLE_FROM(EP_RECV_IMM_DATA, "immediate_receive_bytes"),
    DAPPLE_FROM(EP_RECV_RDMA_IMM, "immediate_write_receives"),
    DAPPLE_FROM(EP_RECV_RDMA_IMM_DATA, "immediate_write_receive_bytes"),
};

constexpr NumberedCounter dispatcher_counters[] = {
    DAPPLE_FROM(EVD_WAIT, "waits"),
    DAPPLE_FROM(EVD_WAIT_BLOCKED, "waits_blocked"),
    DAPPLE_FROM(EVD_WAIT_NOTIFY, "waits_woken"),
    DAPPLE_FROM(EVD_DEQUEUE, "dequeues_found dequeues_empty"),
    DAPPLE_FROM(EVD_DEQUEUE_FOUND, "dequeues_found"),
    DAPPLE_FROM(EVD_DEQUEUE_NOT_FOUND, "dequeues_empty"),
    DAPPLE_FROM(EVD_DEQUEUE_POLL, "dequeues_polled dequeues_empty"),
    DAPPLE_FROM(EVD_DEQUEUE_POLL_FOUND, "dequeues_polled"),
    DAPPLE_FROM(EVD_CONN_CALLBACK, ""),
    DAPPLE_FROM(EVD_DTO_CALLBACK, ""),
};

#undef DAPPLE_FROM

constexpr bool is_whole_and_in_order(std::span<const NumberedCounter> counters, int length) {
    int next = 0;
    for (const NumberedCounter& counter : counters) {
        if (counter.number != next++) return false;
    }
    return next == length;
}
static_assert(is_whole_and_in_order(adapter_counters, DCNT_IA_ALL_COUNTERS));
static_assert(is_whole_and_in_order(endpoint_counters, DCNT_EP_ALL_COUNTERS));
static_assert(is_whole_and_in_order(dispatcher_counters, DCNT_EVD_ALL_COUNTERS));

}  // namespace

std::span<const NumberedCounter> numbered_counters(DAT_HANDLE_TYPE type) noexcept {
    switch (type) {
        case DAT_HANDLE_TYPE_IA: return adapter_counters;
        case DAT_HANDLE_TYPE_EP: return endpoint_counters;
        default: return dispatcher_counters;
    }
}

std::optional<DAT_IA_COUNTER_TYPE> group_of(int number) noexcept {
    if (number >= DCNT_IA_DIAG_ERR_RQ_RAE) return DCNT_IA_DIAG;
    if (number >= DCNT_IA_LNK_ERR_RCV) return DCNT_IA_LNK;
    if (number >= DCNT_IA_CM_LISTEN) return DCNT_IA_CM;
    return std::nullopt;
}

}  // namespace dapple::ib
