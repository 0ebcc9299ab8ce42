/* Conversions between the DAT 1.2 and 2.0 structures, for <dat/udat.h> alone. */
#ifndef DAT12_DAT_CONVERT_H
#define DAT12_DAT_CONVERT_H

#include <dat/dat.h>
#include <string.h>

/* A post's segments are converted on the stack. */
#define DAT12_MAX_SEGMENTS 64
#define DAT12_MAX_LENGTH 0xFFFFFFFFu

#define DAT12_ERROR(type, subtype) (DAT_CLASS_ERROR | (DAT_RETURN)(type) | (DAT_RETURN)(subtype))

static __inline__ DAT_SEG_LENGTH dat12_cap_length(DAT_VLEN length) {
    return length < DAT12_MAX_LENGTH ? (DAT_SEG_LENGTH)length : DAT12_MAX_LENGTH;
}

static __inline__ DAT_COUNT dat12_cap_segments(DAT_COUNT count) {
    return count < DAT12_MAX_SEGMENTS ? count : DAT12_MAX_SEGMENTS;
}

static __inline__ DAT_RETURN dat12_pass_segments(DAT2_LMR_TRIPLET* to, const DAT_LMR_TRIPLET* from,
                                                 DAT_COUNT count) {
    DAT_COUNT i;
    if (count < 0 || count > DAT12_MAX_SEGMENTS) {
        return DAT12_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
    }
    if (count > 0 && from == NULL) return DAT12_ERROR(DAT_INVALID_PARAMETER, DAT_INVALID_ARG3);
    for (i = 0; i < count; ++i) {
        if (from[i].segment_length > DAT12_MAX_LENGTH) {
            return DAT12_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE);
        }
        to[i].virtual_address = from[i].virtual_address;
        to[i].segment_length = (DAT_SEG_LENGTH)from[i].segment_length;
        to[i].lmr_context = from[i].lmr_context;
    }
    return DAT_SUCCESS;
}

/* The remote length is only an upper bound on the transfer, so capping it changes nothing. */
static __inline__ const DAT2_RMR_TRIPLET* dat12_pass_remote(DAT2_RMR_TRIPLET* to,
                                                            const DAT_RMR_TRIPLET* from) {
    if (from == NULL) return NULL;
    to->virtual_address = from->target_address;
    to->segment_length = dat12_cap_length(from->segment_length);
    to->rmr_context = from->rmr_context;
    return to;
}

static __inline__ void dat12_return_event(DAT_EVENT* to, const DAT2_EVENT* from) {
    to->event_number = from->event_number;
    to->evd_handle = from->evd_handle;
    memcpy(&to->event_data, &from->event_data, sizeof to->event_data);
    if (from->event_number == DAT_DTO_COMPLETION_EVENT) {
        to->event_data.dto_completion_event_data.transfered_length =
            from->event_data.dto_completion_event_data.transfered_length;
    }
}

/* The members that have the same type in both versions. */
#define DAT12_COPY_EP_ATTR(to, from)                                             \
    do {                                                                         \
        (to)->service_type = (from)->service_type;                               \
        (to)->qos = (from)->qos;                                                 \
        (to)->recv_completion_flags = (from)->recv_completion_flags;             \
        (to)->request_completion_flags = (from)->request_completion_flags;       \
        (to)->max_recv_dtos = (from)->max_recv_dtos;                             \
        (to)->max_request_dtos = (from)->max_request_dtos;                       \
        (to)->max_recv_iov = (from)->max_recv_iov;                               \
        (to)->max_request_iov = (from)->max_request_iov;                         \
        (to)->max_rdma_read_in = (from)->max_rdma_read_in;                       \
        (to)->max_rdma_read_out = (from)->max_rdma_read_out;                     \
        (to)->srq_soft_hw = (from)->srq_soft_hw;                                 \
        (to)->max_rdma_read_iov = (from)->max_rdma_read_iov;                     \
        (to)->max_rdma_write_iov = (from)->max_rdma_write_iov;                   \
        (to)->ep_transport_specific_count = (from)->ep_transport_specific_count; \
        (to)->ep_transport_specific = (from)->ep_transport_specific;             \
        (to)->ep_provider_specific_count = (from)->ep_provider_specific_count;   \
        (to)->ep_provider_specific = (from)->ep_provider_specific;               \
    } while (0)

#define DAT12_COPY_EP_PARAM(to, from)                                \
    do {                                                             \
        (to)->ia_handle = (from)->ia_handle;                         \
        (to)->ep_state = (from)->ep_state;                           \
        (to)->local_ia_address_ptr = (from)->local_ia_address_ptr;   \
        (to)->local_port_qual = (from)->local_port_qual;             \
        (to)->remote_ia_address_ptr = (from)->remote_ia_address_ptr; \
        (to)->remote_port_qual = (from)->remote_port_qual;           \
        (to)->pz_handle = (from)->pz_handle;                         \
        (to)->recv_evd_handle = (from)->recv_evd_handle;             \
        (to)->request_evd_handle = (from)->request_evd_handle;       \
        (to)->connect_evd_handle = (from)->connect_evd_handle;       \
        (to)->srq_handle = (from)->srq_handle;                       \
    } while (0)

static __inline__ const DAT2_EP_ATTR* dat12_pass_ep_attr(DAT2_EP_ATTR* to,
                                                         const DAT_EP_ATTR* from) {
    if (from == NULL) return NULL;
    DAT12_COPY_EP_ATTR(to, from);
    to->max_message_size = dat12_cap_length(from->max_message_size);
    to->max_rdma_size = dat12_cap_length(from->max_rdma_size);
    return to;
}

static __inline__ const DAT2_EP_PARAM* dat12_pass_ep_param(DAT2_EP_PARAM* to,
                                                           const DAT_EP_PARAM* from) {
    if (from == NULL) return NULL;
    memset(to, 0, sizeof *to);
    DAT12_COPY_EP_PARAM(to, from);
    dat12_pass_ep_attr(&to->ep_attr, &from->ep_attr);
    return to;
}

static __inline__ void dat12_return_ep_param(DAT_EP_PARAM* to, const DAT2_EP_PARAM* from) {
    DAT12_COPY_EP_PARAM(to, from);
    DAT12_COPY_EP_ATTR(&to->ep_attr, &from->ep_attr);
    to->ep_attr.max_message_size = from->ep_attr.max_message_size;
    to->ep_attr.max_rdma_size = from->ep_attr.max_rdma_size;
}

static __inline__ void dat12_return_ia_attr(DAT_IA_ATTR* to, const DAT2_IA_ATTR* from) {
    memcpy(to->adapter_name, from->adapter_name, sizeof to->adapter_name);
    memcpy(to->vendor_name, from->vendor_name, sizeof to->vendor_name);
    to->hardware_version_major = from->hardware_version_major;
    to->hardware_version_minor = from->hardware_version_minor;
    to->firmware_version_major = from->firmware_version_major;
    to->firmware_version_minor = from->firmware_version_minor;
    to->ia_address_ptr = from->ia_address_ptr;
    to->max_eps = from->max_eps;
    to->max_dto_per_ep = from->max_dto_per_ep;
    to->max_rdma_read_per_ep_in = from->max_rdma_read_per_ep_in;
    to->max_rdma_read_per_ep_out = from->max_rdma_read_per_ep_out;
    to->max_evds = from->max_evds;
    to->max_evd_qlen = from->max_evd_qlen;
    to->max_iov_segments_per_dto = dat12_cap_segments(from->max_iov_segments_per_dto);
    to->max_lmrs = from->max_lmrs;
    /* DAT 2.0's field has 32 bits, and its largest value is no limit. */
    to->max_lmr_block_size =
        from->max_lmr_block_size == 0xFFFFFFFFU ? ~(DAT_VLEN)0 : from->max_lmr_block_size;
    to->max_lmr_virtual_address = from->max_lmr_virtual_address;
    to->max_pzs = from->max_pzs;
    to->max_message_size = from->max_message_size;
    to->max_rdma_size = from->max_rdma_size;
    to->max_rmrs = from->max_rmrs;
    to->max_rmr_target_address = from->max_rmr_target_address;
    to->max_srqs = from->max_srqs;
    to->max_ep_per_srq = from->max_ep_per_srq;
    to->max_recv_per_srq = from->max_recv_per_srq;
    to->max_iov_segments_per_rdma_read = dat12_cap_segments(from->max_iov_segments_per_rdma_read);
    to->max_iov_segments_per_rdma_write = dat12_cap_segments(from->max_iov_segments_per_rdma_write);
    to->max_rdma_read_in = from->max_rdma_read_in;
    to->max_rdma_read_out = from->max_rdma_read_out;
    to->max_rdma_read_per_ep_in_guaranteed = from->max_rdma_read_per_ep_in_guaranteed;
    to->max_rdma_read_per_ep_out_guaranteed = from->max_rdma_read_per_ep_out_guaranteed;
    to->num_transport_attr = from->num_transport_attr;
    to->transport_attr = from->transport_attr;
    to->num_vendor_attr = from->num_vendor_attr;
    to->vendor_attr = from->vendor_attr;
}

#endif
