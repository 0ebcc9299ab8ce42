/* The types and constants of DAT 1.2. Programs include <dat/udat.h>, which adds the functions.
 *
 * Most are DAT 2.0's. The structures that changed are declared twice: the 2.0 form as DAT2_NAME,
 * and the 1.2 form under the name itself. */
#ifndef DAT12_DAT_H
#define DAT12_DAT_H

#ifdef DAT2_DAT_H
#error \
    "a source file is written to DAT 1.2 (<dat/udat.h>) or to DAT 2.0 (<dat2/udat.h>), not to both"
#endif

#define dat_lmr_triplet dat2_lmr_triplet
#define DAT_LMR_TRIPLET DAT2_LMR_TRIPLET
#define dat_rmr_triplet dat2_rmr_triplet
#define DAT_RMR_TRIPLET DAT2_RMR_TRIPLET
#define dat_rmr_param dat2_rmr_param
#define DAT_RMR_PARAM DAT2_RMR_PARAM
#define dat_cno_param dat2_cno_param
#define DAT_CNO_PARAM DAT2_CNO_PARAM
#define dat_ia_attr dat2_ia_attr
#define DAT_IA_ATTR DAT2_IA_ATTR
#define dat_ep_attr dat2_ep_attr
#define DAT_EP_ATTR DAT2_EP_ATTR
#define dat_ep_param dat2_ep_param
#define DAT_EP_PARAM DAT2_EP_PARAM
#define dat_dto_completion_event_data dat2_dto_completion_event_data
#define DAT_DTO_COMPLETION_EVENT_DATA DAT2_DTO_COMPLETION_EVENT_DATA
#define dat_event_data dat2_event_data
#define DAT_EVENT_DATA DAT2_EVENT_DATA
#define dat_event dat2_event
#define DAT_EVENT DAT2_EVENT
#include <dat2/udat.h>
#undef dat_lmr_triplet
#undef DAT_LMR_TRIPLET
#undef dat_rmr_triplet
#undef DAT_RMR_TRIPLET
#undef dat_rmr_param
#undef DAT_RMR_PARAM
#undef dat_cno_param
#undef DAT_CNO_PARAM
#undef dat_ia_attr
#undef DAT_IA_ATTR
#undef dat_ep_attr
#undef DAT_EP_ATTR
#undef dat_ep_param
#undef DAT_EP_PARAM
#undef dat_dto_completion_event_data
#undef DAT_DTO_COMPLETION_EVENT_DATA
#undef dat_event_data
#undef DAT_EVENT_DATA
#undef dat_event
#undef DAT_EVENT

/* Programs test these to choose between the two versions of a call. */
#undef DAT_VERSION_MAJOR
#undef DAT_VERSION_MINOR
#define DAT_VERSION_MAJOR 1
#define DAT_VERSION_MINOR 2

#define DAT_CNO_FIELD_AGENT ((DAT_CNO_PARAM_MASK)0x2)
#define DAT_PZ_SAME ((DAT_PZ_SUPPORT)2) /* never reported */

/* Solaris's flags for strongly ordered memory. All memory is strongly ordered here. */
#define DAT_MEM_TYPE_SO_VIRTUAL ((DAT_MEM_TYPE)0x3)
#define DAT_MEM_PRIV_RO_DISABLE_FLAG DAT_MEM_PRIV_NONE_FLAG
#define DAT_INVALID_RO_COOKIE ((DAT_RETURN_SUBTYPE)0xFFFF) /* never returned */

typedef struct dat_lmr_triplet {
    DAT_LMR_CONTEXT lmr_context;
    DAT_UINT32 pad;
    DAT_VADDR virtual_address;
    DAT_VLEN segment_length;
} DAT_LMR_TRIPLET;

typedef struct dat_rmr_triplet {
    DAT_RMR_CONTEXT rmr_context;
    DAT_UINT32 pad;
    DAT_VADDR target_address;
    DAT_VLEN segment_length;
} DAT_RMR_TRIPLET;

typedef struct dat_rmr_param {
    DAT_IA_HANDLE ia_handle;
    DAT_PZ_HANDLE pz_handle;
    DAT_LMR_TRIPLET lmr_triplet;
    DAT_MEM_PRIV_FLAGS mem_priv;
    DAT_RMR_CONTEXT rmr_context;
} DAT_RMR_PARAM;

typedef struct dat_cno_param {
    DAT_IA_HANDLE ia_handle;
    DAT_OS_WAIT_PROXY_AGENT agent;
} DAT_CNO_PARAM;

typedef struct dat_ia_attr {
    char adapter_name[DAT_NAME_MAX_LENGTH];
    char vendor_name[DAT_NAME_MAX_LENGTH];
    DAT_UINT32 hardware_version_major;
    DAT_UINT32 hardware_version_minor;
    DAT_UINT32 firmware_version_major;
    DAT_UINT32 firmware_version_minor;
    DAT_IA_ADDRESS_PTR ia_address_ptr;
    DAT_COUNT max_eps;
    DAT_COUNT max_dto_per_ep;
    DAT_COUNT max_rdma_read_per_ep_in;
    DAT_COUNT max_rdma_read_per_ep_out;
    DAT_COUNT max_evds;
    DAT_COUNT max_evd_qlen;
    DAT_COUNT max_iov_segments_per_dto;
    DAT_COUNT max_lmrs;
    DAT_VLEN max_lmr_block_size;
    DAT_VADDR max_lmr_virtual_address;
    DAT_COUNT max_pzs;
    DAT_VLEN max_message_size;
    DAT_VLEN max_rdma_size;
    DAT_COUNT max_rmrs;
    DAT_VADDR max_rmr_target_address;
    DAT_COUNT max_srqs;
    DAT_COUNT max_ep_per_srq;
    DAT_COUNT max_recv_per_srq;
    DAT_COUNT max_iov_segments_per_rdma_read;
    DAT_COUNT max_iov_segments_per_rdma_write;
    DAT_COUNT max_rdma_read_in;
    DAT_COUNT max_rdma_read_out;
    DAT_BOOLEAN max_rdma_read_per_ep_in_guaranteed;
    DAT_BOOLEAN max_rdma_read_per_ep_out_guaranteed;
    DAT_COUNT num_transport_attr;
    DAT_NAMED_ATTR* transport_attr;
    DAT_COUNT num_vendor_attr;
    DAT_NAMED_ATTR* vendor_attr;
} DAT_IA_ATTR;

typedef struct dat_ep_attr {
    DAT_SERVICE_TYPE service_type;
    DAT_VLEN max_message_size;
    DAT_VLEN max_rdma_size;
    DAT_QOS qos;
    DAT_COMPLETION_FLAGS recv_completion_flags;
    DAT_COMPLETION_FLAGS request_completion_flags;
    DAT_COUNT max_recv_dtos;
    DAT_COUNT max_request_dtos;
    DAT_COUNT max_recv_iov;
    DAT_COUNT max_request_iov;
    DAT_COUNT max_rdma_read_in;
    DAT_COUNT max_rdma_read_out;
    DAT_COUNT srq_soft_hw;
    DAT_COUNT max_rdma_read_iov;
    DAT_COUNT max_rdma_write_iov;
    DAT_COUNT ep_transport_specific_count;
    DAT_NAMED_ATTR* ep_transport_specific;
    DAT_COUNT ep_provider_specific_count;
    DAT_NAMED_ATTR* ep_provider_specific;
} DAT_EP_ATTR;

typedef struct dat_ep_param {
    DAT_IA_HANDLE ia_handle;
    DAT_EP_STATE ep_state;
    DAT_IA_ADDRESS_PTR local_ia_address_ptr;
    DAT_PORT_QUAL local_port_qual;
    DAT_IA_ADDRESS_PTR remote_ia_address_ptr;
    DAT_PORT_QUAL remote_port_qual;
    DAT_PZ_HANDLE pz_handle;
    DAT_EVD_HANDLE recv_evd_handle;
    DAT_EVD_HANDLE request_evd_handle;
    DAT_EVD_HANDLE connect_evd_handle;
    DAT_SRQ_HANDLE srq_handle;
    DAT_EP_ATTR ep_attr;
} DAT_EP_PARAM;

typedef struct dat_dto_completion_event_data {
    DAT_EP_HANDLE ep_handle;
    DAT_DTO_COOKIE user_cookie;
    DAT_DTO_COMPLETION_STATUS status;
    DAT_VLEN transfered_length;
} DAT_DTO_COMPLETION_EVENT_DATA;

typedef union dat_event_data {
    DAT_DTO_COMPLETION_EVENT_DATA dto_completion_event_data;
    DAT_RMR_BIND_COMPLETION_EVENT_DATA rmr_completion_event_data;
    DAT_CR_ARRIVAL_EVENT_DATA cr_arrival_event_data;
    DAT_CONNECTION_EVENT_DATA connect_event_data;
    DAT_ASYNCH_ERROR_EVENT_DATA asynch_error_event_data;
    DAT_SOFTWARE_EVENT_DATA software_event_data;
} DAT_EVENT_DATA;

typedef struct dat_event {
    DAT_EVENT_NUMBER event_number;
    DAT_EVD_HANDLE evd_handle;
    DAT_EVENT_DATA event_data;
} DAT_EVENT;

#endif
