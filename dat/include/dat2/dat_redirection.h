/* For provider authors: the type of each slot of the provider table, and macros to call one. */
#ifndef DAT2_DAT_REDIRECTION_H
#define DAT2_DAT_REDIRECTION_H

#include <dat2/udat.h>
#include <stdarg.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dat_provider DAT_PROVIDER;

typedef DAT_RETURN (*DAT_IA_OPEN_FUNC)(DAT_NAME_PTR, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE*);
typedef DAT_RETURN (*DAT_IA_OPENV_FUNC)(const char*, DAT_COUNT, DAT_EVD_HANDLE*, DAT_IA_HANDLE*,
                                        DAT_UINT32, DAT_UINT32, DAT_BOOLEAN);
typedef DAT_RETURN (*DAT_IA_HA_RELATED_FUNC)(DAT_IA_HANDLE, DAT_NAME_PTR, DAT_BOOLEAN*);
typedef DAT_RETURN (*DAT_IA_QUERY_FUNC)(DAT_IA_HANDLE, DAT_EVD_HANDLE*, DAT_IA_ATTR_MASK,
                                        DAT_IA_ATTR*, DAT_PROVIDER_ATTR_MASK, DAT_PROVIDER_ATTR*);
typedef DAT_RETURN (*DAT_IA_CLOSE_FUNC)(DAT_IA_HANDLE, DAT_CLOSE_FLAGS);
typedef DAT_RETURN (*DAT_SET_CONSUMER_CONTEXT_FUNC)(DAT_HANDLE, DAT_CONTEXT);
typedef DAT_RETURN (*DAT_GET_CONSUMER_CONTEXT_FUNC)(DAT_HANDLE, DAT_CONTEXT*);
typedef DAT_RETURN (*DAT_GET_HANDLE_TYPE_FUNC)(DAT_HANDLE, DAT_HANDLE_TYPE*);
typedef DAT_RETURN (*DAT_PZ_CREATE_FUNC)(DAT_IA_HANDLE, DAT_PZ_HANDLE*);
typedef DAT_RETURN (*DAT_PZ_QUERY_FUNC)(DAT_PZ_HANDLE, DAT_PZ_PARAM_MASK, DAT_PZ_PARAM*);
typedef DAT_RETURN (*DAT_PZ_FREE_FUNC)(DAT_PZ_HANDLE);
typedef DAT_RETURN (*DAT_LMR_CREATE_FUNC)(DAT_IA_HANDLE, DAT_MEM_TYPE, DAT_REGION_DESCRIPTION,
                                          DAT_VLEN, DAT_PZ_HANDLE, DAT_MEM_PRIV_FLAGS, DAT_VA_TYPE,
                                          DAT_LMR_HANDLE*, DAT_LMR_CONTEXT*, DAT_RMR_CONTEXT*,
                                          DAT_VLEN*, DAT_VADDR*);
typedef DAT_RETURN (*DAT_LMR_QUERY_FUNC)(DAT_LMR_HANDLE, DAT_LMR_PARAM_MASK, DAT_LMR_PARAM*);
typedef DAT_RETURN (*DAT_LMR_SYNC_RDMA_READ_FUNC)(DAT_IA_HANDLE, const DAT_LMR_TRIPLET*, DAT_VLEN);
typedef DAT_RETURN (*DAT_LMR_SYNC_RDMA_WRITE_FUNC)(DAT_IA_HANDLE, const DAT_LMR_TRIPLET*, DAT_VLEN);
typedef DAT_RETURN (*DAT_LMR_FREE_FUNC)(DAT_LMR_HANDLE);
typedef DAT_RETURN (*DAT_RMR_CREATE_FUNC)(DAT_PZ_HANDLE, DAT_RMR_HANDLE*);
typedef DAT_RETURN (*DAT_RMR_CREATE_FOR_EP_FUNC)(DAT_PZ_HANDLE, DAT_RMR_HANDLE*);
typedef DAT_RETURN (*DAT_RMR_QUERY_FUNC)(DAT_RMR_HANDLE, DAT_RMR_PARAM_MASK, DAT_RMR_PARAM*);
typedef DAT_RETURN (*DAT_RMR_BIND_FUNC)(DAT_RMR_HANDLE, DAT_LMR_HANDLE, const DAT_LMR_TRIPLET*,
                                        DAT_MEM_PRIV_FLAGS, DAT_VA_TYPE, DAT_EP_HANDLE,
                                        DAT_RMR_COOKIE, DAT_COMPLETION_FLAGS, DAT_RMR_CONTEXT*);
typedef DAT_RETURN (*DAT_RMR_FREE_FUNC)(DAT_RMR_HANDLE);
typedef DAT_RETURN (*DAT_EVD_CREATE_FUNC)(DAT_IA_HANDLE, DAT_COUNT, DAT_CNO_HANDLE, DAT_EVD_FLAGS,
                                          DAT_EVD_HANDLE*);
typedef DAT_RETURN (*DAT_EVD_QUERY_FUNC)(DAT_EVD_HANDLE, DAT_EVD_PARAM_MASK, DAT_EVD_PARAM*);
typedef DAT_RETURN (*DAT_EVD_RESIZE_FUNC)(DAT_EVD_HANDLE, DAT_COUNT);
typedef DAT_RETURN (*DAT_EVD_DEQUEUE_FUNC)(DAT_EVD_HANDLE, DAT_EVENT*);
typedef DAT_RETURN (*DAT_EVD_WAIT_FUNC)(DAT_EVD_HANDLE, DAT_TIMEOUT, DAT_COUNT, DAT_EVENT*,
                                        DAT_COUNT*);
typedef DAT_RETURN (*DAT_EVD_POST_SE_FUNC)(DAT_EVD_HANDLE, const DAT_EVENT*);
typedef DAT_RETURN (*DAT_EVD_MODIFY_CNO_FUNC)(DAT_EVD_HANDLE, DAT_CNO_HANDLE);
typedef DAT_RETURN (*DAT_EVD_ENABLE_FUNC)(DAT_EVD_HANDLE);
typedef DAT_RETURN (*DAT_EVD_DISABLE_FUNC)(DAT_EVD_HANDLE);
typedef DAT_RETURN (*DAT_EVD_SET_UNWAITABLE_FUNC)(DAT_EVD_HANDLE);
typedef DAT_RETURN (*DAT_EVD_CLEAR_UNWAITABLE_FUNC)(DAT_EVD_HANDLE);
typedef DAT_RETURN (*DAT_EVD_FREE_FUNC)(DAT_EVD_HANDLE);
typedef DAT_RETURN (*DAT_CNO_CREATE_FUNC)(DAT_IA_HANDLE, DAT_OS_WAIT_PROXY_AGENT, DAT_CNO_HANDLE*);
typedef DAT_RETURN (*DAT_CNO_FD_CREATE_FUNC)(DAT_IA_HANDLE, DAT_FD*, DAT_CNO_HANDLE*);
typedef DAT_RETURN (*DAT_CNO_MODIFY_AGENT_FUNC)(DAT_CNO_HANDLE, DAT_OS_WAIT_PROXY_AGENT);
typedef DAT_RETURN (*DAT_CNO_QUERY_FUNC)(DAT_CNO_HANDLE, DAT_CNO_PARAM_MASK, DAT_CNO_PARAM*);
typedef DAT_RETURN (*DAT_CNO_WAIT_FUNC)(DAT_CNO_HANDLE, DAT_TIMEOUT, DAT_EVD_HANDLE*);
typedef DAT_RETURN (*DAT_CNO_TRIGGER_FUNC)(DAT_CNO_HANDLE, DAT_EVD_HANDLE*);
typedef DAT_RETURN (*DAT_CNO_FREE_FUNC)(DAT_CNO_HANDLE);
typedef DAT_RETURN (*DAT_PSP_CREATE_FUNC)(DAT_IA_HANDLE, DAT_CONN_QUAL, DAT_EVD_HANDLE,
                                          DAT_PSP_FLAGS, DAT_PSP_HANDLE*);
typedef DAT_RETURN (*DAT_PSP_CREATE_ANY_FUNC)(DAT_IA_HANDLE, DAT_CONN_QUAL*, DAT_EVD_HANDLE,
                                              DAT_PSP_FLAGS, DAT_PSP_HANDLE*);
typedef DAT_RETURN (*DAT_PSP_QUERY_FUNC)(DAT_PSP_HANDLE, DAT_PSP_PARAM_MASK, DAT_PSP_PARAM*);
typedef DAT_RETURN (*DAT_PSP_FREE_FUNC)(DAT_PSP_HANDLE);
typedef DAT_RETURN (*DAT_RSP_CREATE_FUNC)(DAT_IA_HANDLE, DAT_CONN_QUAL, DAT_EP_HANDLE,
                                          DAT_EVD_HANDLE, DAT_RSP_HANDLE*);
typedef DAT_RETURN (*DAT_RSP_QUERY_FUNC)(DAT_RSP_HANDLE, DAT_RSP_PARAM_MASK, DAT_RSP_PARAM*);
typedef DAT_RETURN (*DAT_RSP_FREE_FUNC)(DAT_RSP_HANDLE);
typedef DAT_RETURN (*DAT_CSP_CREATE_FUNC)(DAT_IA_HANDLE, DAT_COMM*, DAT_IA_ADDRESS_PTR,
                                          DAT_EVD_HANDLE, DAT_CSP_HANDLE*);
typedef DAT_RETURN (*DAT_CSP_QUERY_FUNC)(DAT_CSP_HANDLE, DAT_CSP_PARAM_MASK, DAT_CSP_PARAM*);
typedef DAT_RETURN (*DAT_CSP_FREE_FUNC)(DAT_CSP_HANDLE);
typedef DAT_RETURN (*DAT_CR_QUERY_FUNC)(DAT_CR_HANDLE, DAT_CR_PARAM_MASK, DAT_CR_PARAM*);
typedef DAT_RETURN (*DAT_CR_ACCEPT_FUNC)(DAT_CR_HANDLE, DAT_EP_HANDLE, DAT_COUNT, DAT_PVOID);
typedef DAT_RETURN (*DAT_CR_REJECT_FUNC)(DAT_CR_HANDLE, DAT_COUNT, DAT_PVOID);
typedef DAT_RETURN (*DAT_CR_HANDOFF_FUNC)(DAT_CR_HANDLE, DAT_CONN_QUAL);
typedef DAT_RETURN (*DAT_EP_CREATE_FUNC)(DAT_IA_HANDLE, DAT_PZ_HANDLE, DAT_EVD_HANDLE,
                                         DAT_EVD_HANDLE, DAT_EVD_HANDLE, const DAT_EP_ATTR*,
                                         DAT_EP_HANDLE*);
typedef DAT_RETURN (*DAT_EP_CREATE_WITH_SRQ_FUNC)(DAT_IA_HANDLE, DAT_PZ_HANDLE, DAT_EVD_HANDLE,
                                                  DAT_EVD_HANDLE, DAT_EVD_HANDLE, DAT_SRQ_HANDLE,
                                                  const DAT_EP_ATTR*, DAT_EP_HANDLE*);
typedef DAT_RETURN (*DAT_EP_QUERY_FUNC)(DAT_EP_HANDLE, DAT_EP_PARAM_MASK, DAT_EP_PARAM*);
typedef DAT_RETURN (*DAT_EP_MODIFY_FUNC)(DAT_EP_HANDLE, DAT_EP_PARAM_MASK, const DAT_EP_PARAM*);
typedef DAT_RETURN (*DAT_EP_GET_STATUS_FUNC)(DAT_EP_HANDLE, DAT_EP_STATE*, DAT_BOOLEAN*,
                                             DAT_BOOLEAN*);
typedef DAT_RETURN (*DAT_EP_RECV_QUERY_FUNC)(DAT_EP_HANDLE, DAT_COUNT*, DAT_COUNT*);
typedef DAT_RETURN (*DAT_EP_SET_WATERMARK_FUNC)(DAT_EP_HANDLE, DAT_COUNT, DAT_COUNT);
typedef DAT_RETURN (*DAT_EP_CONNECT_FUNC)(DAT_EP_HANDLE, DAT_IA_ADDRESS_PTR, DAT_CONN_QUAL,
                                          DAT_TIMEOUT, DAT_COUNT, DAT_PVOID, DAT_QOS,
                                          DAT_CONNECT_FLAGS);
typedef DAT_RETURN (*DAT_EP_DUP_CONNECT_FUNC)(DAT_EP_HANDLE, DAT_EP_HANDLE, DAT_TIMEOUT, DAT_COUNT,
                                              DAT_PVOID, DAT_QOS);
typedef DAT_RETURN (*DAT_EP_COMMON_CONNECT_FUNC)(DAT_EP_HANDLE, DAT_IA_ADDRESS_PTR, DAT_TIMEOUT,
                                                 DAT_COUNT, DAT_PVOID);
typedef DAT_RETURN (*DAT_EP_DISCONNECT_FUNC)(DAT_EP_HANDLE, DAT_CLOSE_FLAGS);
typedef DAT_RETURN (*DAT_EP_RESET_FUNC)(DAT_EP_HANDLE);
typedef DAT_RETURN (*DAT_EP_FREE_FUNC)(DAT_EP_HANDLE);
typedef DAT_RETURN (*DAT_EP_POST_SEND_FUNC)(DAT_EP_HANDLE, DAT_COUNT, DAT_LMR_TRIPLET*,
                                            DAT_DTO_COOKIE, DAT_COMPLETION_FLAGS);
typedef DAT_RETURN (*DAT_EP_POST_SEND_WITH_INVALIDATE_FUNC)(DAT_EP_HANDLE, DAT_COUNT,
                                                            DAT_LMR_TRIPLET*, DAT_DTO_COOKIE,
                                                            DAT_COMPLETION_FLAGS, DAT_BOOLEAN,
                                                            DAT_RMR_CONTEXT);
typedef DAT_RETURN (*DAT_EP_POST_RECV_FUNC)(DAT_EP_HANDLE, DAT_COUNT, DAT_LMR_TRIPLET*,
                                            DAT_DTO_COOKIE, DAT_COMPLETION_FLAGS);
typedef DAT_RETURN (*DAT_EP_POST_RDMA_READ_FUNC)(DAT_EP_HANDLE, DAT_COUNT, DAT_LMR_TRIPLET*,
                                                 DAT_DTO_COOKIE, const DAT_RMR_TRIPLET*,
                                                 DAT_COMPLETION_FLAGS);
typedef DAT_RETURN (*DAT_EP_POST_RDMA_READ_TO_RMR_FUNC)(DAT_EP_HANDLE, const DAT_RMR_TRIPLET*,
                                                        DAT_DTO_COOKIE, const DAT_RMR_TRIPLET*,
                                                        DAT_COMPLETION_FLAGS);
typedef DAT_RETURN (*DAT_EP_POST_RDMA_WRITE_FUNC)(DAT_EP_HANDLE, DAT_COUNT, DAT_LMR_TRIPLET*,
                                                  DAT_DTO_COOKIE, const DAT_RMR_TRIPLET*,
                                                  DAT_COMPLETION_FLAGS);
typedef DAT_RETURN (*DAT_SRQ_CREATE_FUNC)(DAT_IA_HANDLE, DAT_PZ_HANDLE, DAT_SRQ_ATTR*,
                                          DAT_SRQ_HANDLE*);
typedef DAT_RETURN (*DAT_SRQ_QUERY_FUNC)(DAT_SRQ_HANDLE, DAT_SRQ_PARAM_MASK, DAT_SRQ_PARAM*);
typedef DAT_RETURN (*DAT_SRQ_POST_RECV_FUNC)(DAT_SRQ_HANDLE, DAT_COUNT, DAT_LMR_TRIPLET*,
                                             DAT_DTO_COOKIE);
typedef DAT_RETURN (*DAT_SRQ_RESIZE_FUNC)(DAT_SRQ_HANDLE, DAT_COUNT);
typedef DAT_RETURN (*DAT_SRQ_SET_LW_FUNC)(DAT_SRQ_HANDLE, DAT_COUNT);
typedef DAT_RETURN (*DAT_SRQ_FREE_FUNC)(DAT_SRQ_HANDLE);
typedef DAT_RETURN (*DAT_HANDLE_EXTENDEDOP_FUNC)(DAT_HANDLE, DAT_EXTENDED_OP, va_list);

/* Every object that a provider creates starts with a pointer to its table. The IA handle that a
 * program holds is not such an object, but the one that the provider receives is. */
#ifndef DAT_HANDLE_TO_PROVIDER
#define DAT_HANDLE_TO_PROVIDER(handle) (*(DAT_PROVIDER**)(handle))
#endif

#define DAT_CALL_SLOT(slot, handle, ...) \
    DAT_HANDLE_TO_PROVIDER(handle)->slot##_func(handle, __VA_ARGS__)

#define DAT_IA_HA_RELATED(ia, ...) DAT_CALL_SLOT(ia_ha_related, ia, __VA_ARGS__)
#define DAT_IA_QUERY(ia, ...) DAT_CALL_SLOT(ia_query, ia, __VA_ARGS__)
#define DAT_SET_CONSUMER_CONTEXT(handle, ...) \
    DAT_CALL_SLOT(set_consumer_context, handle, __VA_ARGS__)
#define DAT_GET_CONSUMER_CONTEXT(handle, ...) \
    DAT_CALL_SLOT(get_consumer_context, handle, __VA_ARGS__)
#define DAT_GET_HANDLE_TYPE(handle, ...) DAT_CALL_SLOT(get_handle_type, handle, __VA_ARGS__)
#define DAT_PZ_CREATE(ia, ...) DAT_CALL_SLOT(pz_create, ia, __VA_ARGS__)
#define DAT_PZ_QUERY(pz, ...) DAT_CALL_SLOT(pz_query, pz, __VA_ARGS__)
#define DAT_PZ_FREE(pz) DAT_HANDLE_TO_PROVIDER(pz)->pz_free_func(pz)
#define DAT_LMR_CREATE(ia, ...) DAT_CALL_SLOT(lmr_create, ia, __VA_ARGS__)
#define DAT_LMR_QUERY(lmr, ...) DAT_CALL_SLOT(lmr_query, lmr, __VA_ARGS__)
#define DAT_LMR_SYNC_RDMA_READ(ia, ...) DAT_CALL_SLOT(lmr_sync_rdma_read, ia, __VA_ARGS__)
#define DAT_LMR_SYNC_RDMA_WRITE(ia, ...) DAT_CALL_SLOT(lmr_sync_rdma_write, ia, __VA_ARGS__)
#define DAT_LMR_FREE(lmr) DAT_HANDLE_TO_PROVIDER(lmr)->lmr_free_func(lmr)
#define DAT_RMR_CREATE(pz, ...) DAT_CALL_SLOT(rmr_create, pz, __VA_ARGS__)
#define DAT_RMR_CREATE_FOR_EP(pz, ...) DAT_CALL_SLOT(rmr_create_for_ep, pz, __VA_ARGS__)
#define DAT_RMR_QUERY(rmr, ...) DAT_CALL_SLOT(rmr_query, rmr, __VA_ARGS__)
#define DAT_RMR_BIND(rmr, ...) DAT_CALL_SLOT(rmr_bind, rmr, __VA_ARGS__)
#define DAT_RMR_FREE(rmr) DAT_HANDLE_TO_PROVIDER(rmr)->rmr_free_func(rmr)
#define DAT_EVD_CREATE(ia, ...) DAT_CALL_SLOT(evd_create, ia, __VA_ARGS__)
#define DAT_EVD_QUERY(evd, ...) DAT_CALL_SLOT(evd_query, evd, __VA_ARGS__)
#define DAT_EVD_RESIZE(evd, ...) DAT_CALL_SLOT(evd_resize, evd, __VA_ARGS__)
#define DAT_EVD_DEQUEUE(evd, ...) DAT_CALL_SLOT(evd_dequeue, evd, __VA_ARGS__)
#define DAT_EVD_WAIT(evd, ...) DAT_CALL_SLOT(evd_wait, evd, __VA_ARGS__)
#define DAT_EVD_POST_SE(evd, ...) DAT_CALL_SLOT(evd_post_se, evd, __VA_ARGS__)
#define DAT_EVD_MODIFY_CNO(evd, ...) DAT_CALL_SLOT(evd_modify_cno, evd, __VA_ARGS__)
#define DAT_EVD_ENABLE(evd) DAT_HANDLE_TO_PROVIDER(evd)->evd_enable_func(evd)
#define DAT_EVD_DISABLE(evd) DAT_HANDLE_TO_PROVIDER(evd)->evd_disable_func(evd)
#define DAT_EVD_SET_UNWAITABLE(evd) DAT_HANDLE_TO_PROVIDER(evd)->evd_set_unwaitable_func(evd)
#define DAT_EVD_CLEAR_UNWAITABLE(evd) DAT_HANDLE_TO_PROVIDER(evd)->evd_clear_unwaitable_func(evd)
#define DAT_EVD_FREE(evd) DAT_HANDLE_TO_PROVIDER(evd)->evd_free_func(evd)
#define DAT_CNO_CREATE(ia, ...) DAT_CALL_SLOT(cno_create, ia, __VA_ARGS__)
#define DAT_CNO_FD_CREATE(ia, ...) DAT_CALL_SLOT(cno_fd_create, ia, __VA_ARGS__)
#define DAT_CNO_MODIFY_AGENT(cno, ...) DAT_CALL_SLOT(cno_modify_agent, cno, __VA_ARGS__)
#define DAT_CNO_QUERY(cno, ...) DAT_CALL_SLOT(cno_query, cno, __VA_ARGS__)
#define DAT_CNO_WAIT(cno, ...) DAT_CALL_SLOT(cno_wait, cno, __VA_ARGS__)
#define DAT_CNO_TRIGGER(cno, ...) DAT_CALL_SLOT(cno_trigger, cno, __VA_ARGS__)
#define DAT_CNO_FREE(cno) DAT_HANDLE_TO_PROVIDER(cno)->cno_free_func(cno)
#define DAT_PSP_CREATE(ia, ...) DAT_CALL_SLOT(psp_create, ia, __VA_ARGS__)
#define DAT_PSP_CREATE_ANY(ia, ...) DAT_CALL_SLOT(psp_create_any, ia, __VA_ARGS__)
#define DAT_PSP_QUERY(psp, ...) DAT_CALL_SLOT(psp_query, psp, __VA_ARGS__)
#define DAT_PSP_FREE(psp) DAT_HANDLE_TO_PROVIDER(psp)->psp_free_func(psp)
#define DAT_RSP_CREATE(ia, ...) DAT_CALL_SLOT(rsp_create, ia, __VA_ARGS__)
#define DAT_RSP_QUERY(rsp, ...) DAT_CALL_SLOT(rsp_query, rsp, __VA_ARGS__)
#define DAT_RSP_FREE(rsp) DAT_HANDLE_TO_PROVIDER(rsp)->rsp_free_func(rsp)
#define DAT_CSP_CREATE(ia, ...) DAT_CALL_SLOT(csp_create, ia, __VA_ARGS__)
#define DAT_CSP_QUERY(csp, ...) DAT_CALL_SLOT(csp_query, csp, __VA_ARGS__)
#define DAT_CSP_FREE(csp) DAT_HANDLE_TO_PROVIDER(csp)->csp_free_func(csp)
#define DAT_CR_QUERY(cr, ...) DAT_CALL_SLOT(cr_query, cr, __VA_ARGS__)
#define DAT_CR_ACCEPT(cr, ...) DAT_CALL_SLOT(cr_accept, cr, __VA_ARGS__)
#define DAT_CR_REJECT(cr, ...) DAT_CALL_SLOT(cr_reject, cr, __VA_ARGS__)
#define DAT_CR_HANDOFF(cr, ...) DAT_CALL_SLOT(cr_handoff, cr, __VA_ARGS__)
#define DAT_EP_CREATE(ia, ...) DAT_CALL_SLOT(ep_create, ia, __VA_ARGS__)
#define DAT_EP_CREATE_WITH_SRQ(ia, ...) DAT_CALL_SLOT(ep_create_with_srq, ia, __VA_ARGS__)
#define DAT_EP_QUERY(ep, ...) DAT_CALL_SLOT(ep_query, ep, __VA_ARGS__)
#define DAT_EP_MODIFY(ep, ...) DAT_CALL_SLOT(ep_modify, ep, __VA_ARGS__)
#define DAT_EP_GET_STATUS(ep, ...) DAT_CALL_SLOT(ep_get_status, ep, __VA_ARGS__)
#define DAT_EP_RECV_QUERY(ep, ...) DAT_CALL_SLOT(ep_recv_query, ep, __VA_ARGS__)
#define DAT_EP_SET_WATERMARK(ep, ...) DAT_CALL_SLOT(ep_set_watermark, ep, __VA_ARGS__)
#define DAT_EP_CONNECT(ep, ...) DAT_CALL_SLOT(ep_connect, ep, __VA_ARGS__)
#define DAT_EP_DUP_CONNECT(ep, ...) DAT_CALL_SLOT(ep_dup_connect, ep, __VA_ARGS__)
#define DAT_EP_COMMON_CONNECT(ep, ...) DAT_CALL_SLOT(ep_common_connect, ep, __VA_ARGS__)
#define DAT_EP_DISCONNECT(ep, ...) DAT_CALL_SLOT(ep_disconnect, ep, __VA_ARGS__)
#define DAT_EP_RESET(ep) DAT_HANDLE_TO_PROVIDER(ep)->ep_reset_func(ep)
#define DAT_EP_FREE(ep) DAT_HANDLE_TO_PROVIDER(ep)->ep_free_func(ep)
#define DAT_EP_POST_SEND(ep, ...) DAT_CALL_SLOT(ep_post_send, ep, __VA_ARGS__)
#define DAT_EP_POST_SEND_WITH_INVALIDATE(ep, ...) \
    DAT_CALL_SLOT(ep_post_send_with_invalidate, ep, __VA_ARGS__)
#define DAT_EP_POST_RECV(ep, ...) DAT_CALL_SLOT(ep_post_recv, ep, __VA_ARGS__)
#define DAT_EP_POST_RDMA_READ(ep, ...) DAT_CALL_SLOT(ep_post_rdma_read, ep, __VA_ARGS__)
#define DAT_EP_POST_RDMA_READ_TO_RMR(ep, ...) \
    DAT_CALL_SLOT(ep_post_rdma_read_to_rmr, ep, __VA_ARGS__)
#define DAT_EP_POST_RDMA_WRITE(ep, ...) DAT_CALL_SLOT(ep_post_rdma_write, ep, __VA_ARGS__)
#define DAT_SRQ_CREATE(ia, ...) DAT_CALL_SLOT(srq_create, ia, __VA_ARGS__)
#define DAT_SRQ_QUERY(srq, ...) DAT_CALL_SLOT(srq_query, srq, __VA_ARGS__)
#define DAT_SRQ_POST_RECV(srq, ...) DAT_CALL_SLOT(srq_post_recv, srq, __VA_ARGS__)
#define DAT_SRQ_RESIZE(srq, ...) DAT_CALL_SLOT(srq_resize, srq, __VA_ARGS__)
#define DAT_SRQ_SET_LW(srq, ...) DAT_CALL_SLOT(srq_set_lw, srq, __VA_ARGS__)
#define DAT_SRQ_FREE(srq) DAT_HANDLE_TO_PROVIDER(srq)->srq_free_func(srq)
#define DAT_HANDLE_EXTENDEDOP(handle, ...) DAT_CALL_SLOT(handle_extendedop, handle, __VA_ARGS__)

#ifdef __cplusplus
}
#endif

#endif
