// Exports the calls that the headers define as macros or inline functions, for languages that
// cannot use those. Each body is the header's own, so the two forms cannot differ.
#pragma GCC visibility push(default)

#define DAPPLE_INLINE
#include <dat2/dapple.h>
#include <dat2/dat_ib_extensions.h>

// A name in parentheses is not expanded as a macro. clang-format takes it for a call.
// clang-format off

DAT_RETURN (dat_ia_open)(const char* name, DAT_COUNT async_qlen, DAT_EVD_HANDLE* async_evd,
                         DAT_IA_HANDLE* ia) {
    return dat_ia_open(name, async_qlen, async_evd, ia);
}

DAT_RETURN (dat_ib_post_fetch_and_add)(DAT_EP_HANDLE ep, DAT_UINT64 add, DAT_LMR_TRIPLET* local,
                                       DAT_DTO_COOKIE cookie, DAT_RMR_TRIPLET* remote,
                                       DAT_COMPLETION_FLAGS flags) {
    return dat_ib_post_fetch_and_add(ep, add, local, cookie, remote, flags);
}

DAT_RETURN (dat_ib_post_cmp_and_swap)(DAT_EP_HANDLE ep, DAT_UINT64 compare, DAT_UINT64 swap,
                                      DAT_LMR_TRIPLET* local, DAT_DTO_COOKIE cookie,
                                      DAT_RMR_TRIPLET* remote, DAT_COMPLETION_FLAGS flags) {
    return dat_ib_post_cmp_and_swap(ep, compare, swap, local, cookie, remote, flags);
}

DAT_RETURN (dat_ib_post_rdma_write_immed)(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* local,
                                          DAT_DTO_COOKIE cookie, DAT_RMR_TRIPLET* remote,
                                          DAT_UINT32 immediate, DAT_COMPLETION_FLAGS flags) {
    return dat_ib_post_rdma_write_immed(ep, count, local, cookie, remote, immediate, flags);
}

DAT_RETURN (dat_ib_post_send_ud)(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* local,
                                 DAT_IB_ADDR_HANDLE* destination, DAT_DTO_COOKIE cookie,
                                 DAT_COMPLETION_FLAGS flags) {
    return dat_ib_post_send_ud(ep, count, local, destination, cookie, flags);
}

DAT_RETURN (dat_ib_ud_cm_free)(DAT_EP_HANDLE ep, DAT_CONTEXT context) {
    return dat_ib_ud_cm_free(ep, context);
}

DAT_RETURN (dat_ib_ud_ah_free)(DAT_EP_HANDLE ep, DAT_IB_ADDR_HANDLE* destination) {
    return dat_ib_ud_ah_free(ep, destination);
}

DAT_RETURN (dat_ib_open_query)(const char* name, DAT_IA_HANDLE* ia, DAT_IA_ATTR_MASK ia_mask,
                               DAT_IA_ATTR* ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
                               DAT_PROVIDER_ATTR* provider_attr) {
    return dat_ib_open_query(name, ia, ia_mask, ia_attr, provider_mask, provider_attr);
}

DAT_RETURN (dat_ib_close_query)(DAT_IA_HANDLE ia) {
    return dat_ib_close_query(ia);
}

DAT_RETURN (dat_ib_query_counters)(DAT_HANDLE handle, int counter, DAT_UINT64* values, int reset) {
    return dat_ib_query_counters(handle, counter, values, reset);
}

DAT_RETURN (dat_ib_print_counters)(DAT_HANDLE handle, int counter, int reset) {
    return dat_ib_print_counters(handle, counter, reset);
}

DAT_RETURN (dat_ib_start_counter)(DAT_IA_HANDLE ia, DAT_IA_COUNTER_TYPE type) {
    return dat_ib_start_counter(ia, type);
}

DAT_RETURN (dat_ib_stop_counter)(DAT_IA_HANDLE ia, DAT_IA_COUNTER_TYPE type) {
    return dat_ib_stop_counter(ia, type);
}

// clang-format on

// These macros are only other names.
#undef dat_ib_post_recv_ud
#undef dat_query_counters
#undef dat_print_counters

DAT_RETURN dat_ib_post_recv_ud(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* local,
                               DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
    return dat_ep_post_recv(ep, count, local, cookie, flags);
}

DAT_RETURN dat_query_counters(DAT_HANDLE handle, int counter, DAT_UINT64* values, int reset) {
    return dat_ib_query_counters(handle, counter, values, reset);
}

DAT_RETURN dat_print_counters(DAT_HANDLE handle, int counter, int reset) {
    return dat_ib_print_counters(handle, counter, reset);
}

#pragma GCC visibility pop
