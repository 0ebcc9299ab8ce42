/* The functions of user-level DAT 1.2, for source written to that version. Link with -ldat.
 *
 * Those that changed in DAT 2.0 are adapted here, and the result is an ordinary DAT 2.0 program. */
#ifndef DAT12_UDAT_H
#define DAT12_UDAT_H

#include <dat/dat.h>
#include <dat/dat_convert.h>

/* Marks a wrapper that fills a structure only on success. Inlined, it would draw warnings of
 * uninitialised use from programs that compile cleanly against a DAT 1.2 library. */
#define DAT12_OPAQUE static __attribute__((noinline, unused))

static __inline__ DAT_RETURN dat12_registry_list_providers(DAT_COUNT capacity, DAT_COUNT* count,
                                                           DAT_PROVIDER_INFO* list[]) {
    DAT_COUNT i;
    DAT_COUNT kept = 0;
    const DAT_RETURN code = dat_registry_list_providers(capacity, count, list);
    if (code != DAT_SUCCESS) return code;
    /* Programs built with this header open the DAT 2.0 entries of dat.conf. */
    for (i = 0; i < *count; ++i) {
        if (list[i]->dapl_version_major != 2) continue;
        *list[kept] = *list[i];
        list[kept]->dapl_version_major = DAT_VERSION_MAJOR;
        list[kept++]->dapl_version_minor = DAT_VERSION_MINOR;
    }
    *count = kept;
    return DAT_SUCCESS;
}

static __inline__ DAT_RETURN dat12_ia_openv(const char* name, DAT_COUNT async_qlen,
                                            DAT_EVD_HANDLE* async_evd, DAT_IA_HANDLE* ia,
                                            DAT_UINT32 major, DAT_UINT32 minor,
                                            DAT_BOOLEAN thread_safe) {
    /* On Solaris, this prefix says that the program copes with relaxed ordering. */
    static const char prefix[] = "RO_AWARE_";
    if (name != NULL && strncmp(name, prefix, sizeof prefix - 1) == 0) name += sizeof prefix - 1;
    if (major != 1) return dat_ia_openv(name, async_qlen, async_evd, ia, major, minor, thread_safe);
    return dat_ia_openv(name, async_qlen, async_evd, ia, 2, 0, thread_safe);
}

DAT12_OPAQUE DAT_RETURN dat12_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd,
                                       DAT_IA_ATTR_MASK ia_mask, DAT_IA_ATTR* ia_attr,
                                       DAT_PROVIDER_ATTR_MASK provider_mask,
                                       DAT_PROVIDER_ATTR* provider_attr) {
    DAT2_IA_ATTR attr;
    DAT_RETURN code;
    memset(&attr, 0, sizeof attr);
    code = dat_ia_query(ia, async_evd, ia_mask, ia_attr != NULL ? &attr : NULL, provider_mask,
                        provider_attr);
    if (code != DAT_SUCCESS) return code;
    if (ia_attr != NULL && ia_mask != 0) dat12_return_ia_attr(ia_attr, &attr);
    if (provider_attr != NULL && provider_mask != 0) {
        provider_attr->dapl_version_major = DAT_VERSION_MAJOR;
        provider_attr->dapl_version_minor = DAT_VERSION_MINOR;
    }
    return DAT_SUCCESS;
}

static __inline__ DAT_RETURN dat12_lmr_create(DAT_IA_HANDLE ia, DAT_MEM_TYPE type,
                                              DAT_REGION_DESCRIPTION region, DAT_VLEN length,
                                              DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS privileges,
                                              DAT_LMR_HANDLE* lmr, DAT_LMR_CONTEXT* lmr_context,
                                              DAT_RMR_CONTEXT* rmr_context,
                                              DAT_VLEN* registered_size,
                                              DAT_VADDR* registered_address) {
    return dat_lmr_create(ia, type == DAT_MEM_TYPE_SO_VIRTUAL ? DAT_MEM_TYPE_VIRTUAL : type, region,
                          length, pz, privileges, DAT_VA_TYPE_VA, lmr, lmr_context, rmr_context,
                          registered_size, registered_address);
}

static __inline__ DAT_RETURN dat12_lmr_sync(__typeof__(dat_lmr_sync_rdma_read)* call,
                                            DAT_IA_HANDLE ia, const DAT_LMR_TRIPLET* segments,
                                            DAT_VLEN count) {
    DAT2_LMR_TRIPLET one;
    DAT_VLEN i;
    DAT_RETURN code = DAT_SUCCESS;
    if (segments == NULL || count == 0) return call(ia, NULL, count);
    for (i = 0; i < count && code == DAT_SUCCESS; ++i) {
        code = dat12_pass_segments(&one, &segments[i], 1);
        if (code == DAT_SUCCESS) code = call(ia, &one, 1);
    }
    return code;
}

static __inline__ DAT_RETURN dat12_lmr_sync_rdma_read(DAT_IA_HANDLE ia,
                                                      const DAT_LMR_TRIPLET* segments,
                                                      DAT_VLEN count) {
    return dat12_lmr_sync(dat_lmr_sync_rdma_read, ia, segments, count);
}

static __inline__ DAT_RETURN dat12_lmr_sync_rdma_write(DAT_IA_HANDLE ia,
                                                       const DAT_LMR_TRIPLET* segments,
                                                       DAT_VLEN count) {
    return dat12_lmr_sync(dat_lmr_sync_rdma_write, ia, segments, count);
}

DAT12_OPAQUE DAT_RETURN dat12_rmr_query(DAT_RMR_HANDLE rmr, DAT_RMR_PARAM_MASK mask,
                                        DAT_RMR_PARAM* param) {
    DAT2_RMR_PARAM result;
    DAT_RETURN code;
    if (param == NULL) return dat_rmr_query(rmr, mask, NULL);
    memset(&result, 0, sizeof result);
    code = dat_rmr_query(rmr, mask, &result);
    if (code != DAT_SUCCESS) return code;
    param->ia_handle = result.ia_handle;
    param->pz_handle = result.pz_handle;
    param->lmr_triplet.lmr_context = result.lmr_triplet.lmr_context;
    param->lmr_triplet.pad = 0;
    param->lmr_triplet.virtual_address = result.lmr_triplet.virtual_address;
    param->lmr_triplet.segment_length = result.lmr_triplet.segment_length;
    param->mem_priv = result.mem_priv;
    param->rmr_context = result.rmr_context;
    return DAT_SUCCESS;
}

/* Given no LMR handle, Dapple's providers find the LMR by the triplet's context. */
static __inline__ DAT_RETURN dat12_rmr_bind(DAT_RMR_HANDLE rmr, const DAT_LMR_TRIPLET* range,
                                            DAT_MEM_PRIV_FLAGS privileges, DAT_EP_HANDLE ep,
                                            DAT_RMR_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
                                            DAT_RMR_CONTEXT* rmr_context) {
    DAT2_LMR_TRIPLET window;
    DAT_RETURN code;
    if (range == NULL) return DAT12_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
    code = dat12_pass_segments(&window, range, 1);
    if (code != DAT_SUCCESS) return code;
    return dat_rmr_bind(rmr, DAT_HANDLE_NULL, &window, privileges, DAT_VA_TYPE_VA, ep, cookie,
                        flags, rmr_context);
}

DAT12_OPAQUE DAT_RETURN dat12_evd_dequeue(DAT_EVD_HANDLE evd, DAT_EVENT* event) {
    DAT2_EVENT result;
    DAT_RETURN code;
    if (event == NULL) return dat_evd_dequeue(evd, NULL);
    code = dat_evd_dequeue(evd, &result);
    if (code == DAT_SUCCESS) dat12_return_event(event, &result);
    return code;
}

DAT12_OPAQUE DAT_RETURN dat12_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
                                       DAT_EVENT* event, DAT_COUNT* remaining) {
    DAT2_EVENT result;
    DAT_RETURN code;
    if (event == NULL) return dat_evd_wait(evd, timeout, threshold, NULL, remaining);
    code = dat_evd_wait(evd, timeout, threshold, &result, remaining);
    if (code == DAT_SUCCESS) dat12_return_event(event, &result);
    return code;
}

static __inline__ DAT_RETURN dat12_evd_post_se(DAT_EVD_HANDLE evd, const DAT_EVENT* event) {
    DAT2_EVENT posted;
    if (event == NULL) return dat_evd_post_se(evd, NULL);
    memset(&posted, 0, sizeof posted);
    posted.event_number = event->event_number;
    posted.event_data.software_event_data = event->event_data.software_event_data;
    return dat_evd_post_se(evd, &posted);
}

DAT12_OPAQUE DAT_RETURN dat12_cno_query(DAT_CNO_HANDLE cno, DAT_CNO_PARAM_MASK mask,
                                        DAT_CNO_PARAM* param) {
    DAT2_CNO_PARAM result;
    DAT_RETURN code;
    if (param == NULL) return dat_cno_query(cno, mask, NULL);
    memset(&result, 0, sizeof result);
    code = dat_cno_query(cno, DAT_CNO_FIELD_ALL, &result);
    if (code != DAT_SUCCESS) return code;
    param->ia_handle = result.ia_handle;
    param->agent = result.proxy.agent;
    return DAT_SUCCESS;
}

static __inline__ DAT_RETURN dat12_cr_reject(DAT_CR_HANDLE cr) {
    return dat_cr_reject(cr, 0, NULL);
}

static __inline__ DAT_RETURN dat12_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz,
                                             DAT_EVD_HANDLE recv_evd, DAT_EVD_HANDLE request_evd,
                                             DAT_EVD_HANDLE connect_evd, const DAT_EP_ATTR* attr,
                                             DAT_EP_HANDLE* ep) {
    DAT2_EP_ATTR converted;
    return dat_ep_create(ia, pz, recv_evd, request_evd, connect_evd,
                         dat12_pass_ep_attr(&converted, attr), ep);
}

static __inline__ DAT_RETURN dat12_ep_create_with_srq(
    DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd, DAT_EVD_HANDLE request_evd,
    DAT_EVD_HANDLE connect_evd, DAT_SRQ_HANDLE srq, const DAT_EP_ATTR* attr, DAT_EP_HANDLE* ep) {
    DAT2_EP_ATTR converted;
    return dat_ep_create_with_srq(ia, pz, recv_evd, request_evd, connect_evd, srq,
                                  dat12_pass_ep_attr(&converted, attr), ep);
}

DAT12_OPAQUE DAT_RETURN dat12_ep_query(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask,
                                       DAT_EP_PARAM* param) {
    DAT2_EP_PARAM result;
    DAT_RETURN code;
    if (param == NULL) return dat_ep_query(ep, mask, NULL);
    memset(&result, 0, sizeof result);
    code = dat_ep_query(ep, mask, &result);
    if (code == DAT_SUCCESS) dat12_return_ep_param(param, &result);
    return code;
}

static __inline__ DAT_RETURN dat12_ep_modify(DAT_EP_HANDLE ep, DAT_EP_PARAM_MASK mask,
                                             const DAT_EP_PARAM* param) {
    DAT2_EP_PARAM converted;
    return dat_ep_modify(ep, mask, dat12_pass_ep_param(&converted, param));
}

static __inline__ DAT_RETURN dat12_post_message(__typeof__(dat_ep_post_send)* post,
                                                DAT_EP_HANDLE ep, DAT_COUNT count,
                                                const DAT_LMR_TRIPLET* segments,
                                                DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
    DAT2_LMR_TRIPLET local[DAT12_MAX_SEGMENTS];
    const DAT_RETURN code = dat12_pass_segments(local, segments, count);
    if (code != DAT_SUCCESS) return code;
    return post(ep, count, local, cookie, flags);
}

static __inline__ DAT_RETURN dat12_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count,
                                                const DAT_LMR_TRIPLET* segments,
                                                DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
    return dat12_post_message(dat_ep_post_send, ep, count, segments, cookie, flags);
}

static __inline__ DAT_RETURN dat12_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT count,
                                                const DAT_LMR_TRIPLET* segments,
                                                DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
    return dat12_post_message(dat_ep_post_recv, ep, count, segments, cookie, flags);
}

static __inline__ DAT_RETURN dat12_post_rdma(__typeof__(dat_ep_post_rdma_read)* post,
                                             DAT_EP_HANDLE ep, DAT_COUNT count,
                                             const DAT_LMR_TRIPLET* segments, DAT_DTO_COOKIE cookie,
                                             const DAT_RMR_TRIPLET* remote,
                                             DAT_COMPLETION_FLAGS flags) {
    DAT2_LMR_TRIPLET local[DAT12_MAX_SEGMENTS];
    DAT2_RMR_TRIPLET target;
    const DAT_RETURN code = dat12_pass_segments(local, segments, count);
    if (code != DAT_SUCCESS) return code;
    return post(ep, count, local, cookie, dat12_pass_remote(&target, remote), flags);
}

static __inline__ DAT_RETURN dat12_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count,
                                                     const DAT_LMR_TRIPLET* segments,
                                                     DAT_DTO_COOKIE cookie,
                                                     const DAT_RMR_TRIPLET* remote,
                                                     DAT_COMPLETION_FLAGS flags) {
    return dat12_post_rdma(dat_ep_post_rdma_read, ep, count, segments, cookie, remote, flags);
}

static __inline__ DAT_RETURN dat12_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count,
                                                      const DAT_LMR_TRIPLET* segments,
                                                      DAT_DTO_COOKIE cookie,
                                                      const DAT_RMR_TRIPLET* remote,
                                                      DAT_COMPLETION_FLAGS flags) {
    return dat12_post_rdma(dat_ep_post_rdma_write, ep, count, segments, cookie, remote, flags);
}

static __inline__ DAT_RETURN dat12_srq_post_recv(DAT_SRQ_HANDLE srq, DAT_COUNT count,
                                                 const DAT_LMR_TRIPLET* segments,
                                                 DAT_DTO_COOKIE cookie) {
    DAT2_LMR_TRIPLET local[DAT12_MAX_SEGMENTS];
    const DAT_RETURN code = dat12_pass_segments(local, segments, count);
    if (code != DAT_SUCCESS) return code;
    return dat_srq_post_recv(srq, count, local, cookie);
}

#define dat_registry_list_providers dat12_registry_list_providers
#define dat_ia_openv dat12_ia_openv
#define dat_ia_query dat12_ia_query
#define dat_lmr_create dat12_lmr_create
#define dat_lmr_sync_rdma_read dat12_lmr_sync_rdma_read
#define dat_lmr_sync_rdma_write dat12_lmr_sync_rdma_write
#define dat_rmr_query dat12_rmr_query
#define dat_rmr_bind dat12_rmr_bind
#define dat_evd_dequeue dat12_evd_dequeue
#define dat_evd_wait dat12_evd_wait
#define dat_evd_post_se dat12_evd_post_se
#define dat_cno_query dat12_cno_query
#define dat_cr_reject dat12_cr_reject
#define dat_ep_create dat12_ep_create
#define dat_ep_create_with_srq dat12_ep_create_with_srq
#define dat_ep_query dat12_ep_query
#define dat_ep_modify dat12_ep_modify
#define dat_ep_post_send dat12_ep_post_send
#define dat_ep_post_recv dat12_ep_post_recv
#define dat_ep_post_rdma_read dat12_ep_post_rdma_read
#define dat_ep_post_rdma_write dat12_ep_post_rdma_write
#define dat_srq_post_recv dat12_srq_post_recv

#endif
