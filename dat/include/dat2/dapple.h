/* What Dapple adds to DAT 2.0. */
#ifndef DAT2_DAPPLE_H
#define DAT2_DAPPLE_H

#include <dat2/udat.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Why an open failed (symbol version DAPPLE_1.0) ---- */

/* The explanation of this thread's last open, or "" if it succeeded. The text is valid until the
 * thread's next open. */
const char* dapple_open_failure(void);

/* For providers: gives the reason why the open in progress on this thread is about to fail. */
void dapple_report_open_failure(const char* reason);

/* ---- The log (symbol version DAPPLE_1.1) ---- */

/* A line's topic is its bit in DAT_DBG_TYPE or DAPL_DBG_TYPE, such as these. */
#define DAPPLE_LOG_ERROR 0x1
#define DAPPLE_LOG_WARNING 0x2

typedef void (*DAPPLE_LOG_CALLBACK)(void* context, DAT_UINT32 topic, const char* line);

/* Sends log lines to `callback`, or with null to stderr or syslog again. The callback runs on a
 * thread of its own, under none of the library's locks. */
DAT_RETURN dapple_set_log_callback(DAPPLE_LOG_CALLBACK callback, void* context);

/* For providers: queues a line for the callback. Fails if the caller is to write it instead. */
DAT_RETURN dapple_report_log_line(DAT_UINT32 topic, const char* line);

/* ---- Attributes and events ---- */

/* Provider-specific attribute: "soft" or "verbs". */
#define DAPPLE_ATTR_TRANSPORT "DAPPLE_TRANSPORT"

/* Provider-specific attribute of the software provider: the addresses that the IA listens on,
 * separated by commas. "0.0.0.0" and "::" each stand for all those of one family. */
#define DAPPLE_ATTR_ADDRESSES "DAPPLE_ADDRESSES"

/* Provider-specific attribute: the longest LMR in bytes, in decimal. max_lmr_block_size has only
 * 32 bits for it. */
#define DAPPLE_ATTR_MAX_LMR_SIZE "DAPPLE_MAX_LMR_SIZE"

/* In ep_attr.ep_transport_specific of a connected endpoint: "shm", "tcp", "flow" or "verbs". */
#define DAPPLE_ATTR_LINK "DAPPLE_LINK"

/* Event on the async EVD: an SRQ fell below its low watermark (reason DAT_SRQ_LOW_WATERMARK_EVENT)
 * or an endpoint passed its soft high one (DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT). */
#define DAPPLE_ASYNC_WATERMARK ((DAT_EVENT_NUMBER)0x08006)

/* Events on the async EVD of a flow IA: a rail has failed and the others carry its traffic, or it
 * works again. The reason is the rail's position in the IA's list, counted from 0. */
#define DAPPLE_ASYNC_RAIL_DOWN ((DAT_EVENT_NUMBER)0x08007)
#define DAPPLE_ASYNC_RAIL_UP ((DAT_EVENT_NUMBER)0x08008)

/* ---- Extension operations. Other providers answer DAT_NOT_IMPLEMENTED ---- */

typedef enum dapple_op DAT_ENUM_BASE {
    DAPPLE_OP_ALLOCATE = 0x100,
    DAPPLE_OP_RELEASE = 0x101,
    DAPPLE_OP_COUNTER_BY_NAME = 0x102,
    DAPPLE_OP_COUNTER_AT = 0x103,
    DAPPLE_OP_ABANDON = 0x104,
    DAPPLE_OP_ABANDON_MEMORY = 0x105,
    DAPPLE_OP_CONNECT_ANY = 0x108
} DAPPLE_OP;

/* Allocates memory that, once registered, a peer on this host reaches with plain loads and stores.
 */
DAPPLE_INLINE DAT_RETURN dapple_allocate(DAT_IA_HANDLE ia, DAT_VLEN size, void** memory) {
    return dat_extension_op(ia, DAPPLE_OP_ALLOCATE, size, memory);
}

/* Fails with DAT_INVALID_STATE while the memory is registered. */
DAPPLE_INLINE DAT_RETURN dapple_release(DAT_IA_HANDLE ia, void* memory) {
    return dat_extension_op(ia, DAPPLE_OP_RELEASE, memory);
}

/* Gives up an object whose free has failed because it is in use. An LMR is freed at once, and its
 * RMRs are unbound. A PZ, EVD, CNO, SRQ or EP is freed when its last user has gone. */
DAPPLE_INLINE DAT_RETURN dapple_abandon(DAT_HANDLE handle) {
    return dat_extension_op(handle, DAPPLE_OP_ABANDON);
}

/* Releases memory from dapple_allocate as soon as it is no longer registered. */
DAPPLE_INLINE DAT_RETURN dapple_abandon_memory(DAT_IA_HANDLE ia, void* memory) {
    return dat_extension_op(ia, DAPPLE_OP_ABANDON_MEMORY, memory);
}

/* As dat_ep_connect, to the first of a peer's addresses at which it listens. */
#define DAPPLE_MAX_CONNECT_ADDRESSES 16
DAPPLE_INLINE DAT_RETURN dapple_connect_any(DAT_EP_HANDLE ep,
                                            const struct sockaddr_storage* addresses,
                                            DAT_COUNT count, DAT_CONN_QUAL qualifier,
                                            DAT_TIMEOUT timeout, DAT_COUNT private_data_size,
                                            const void* private_data) {
    return dat_extension_op(ep, DAPPLE_OP_CONNECT_ANY, addresses, count, qualifier, timeout,
                            private_data_size, private_data);
}

/* Reads a counter of an IA, EP or EVD. */
DAPPLE_INLINE DAT_RETURN dapple_counter(DAT_HANDLE handle, const char* name, DAT_UINT64* value) {
    return dat_extension_op(handle, DAPPLE_OP_COUNTER_BY_NAME, name, value);
}

/* Lists an object's counters, from index 0 until DAT_INVALID_PARAMETER. */
DAPPLE_INLINE DAT_RETURN dapple_counter_at(DAT_HANDLE handle, int index, const char** name,
                                           const char** help, DAT_UINT64* value) {
    return dat_extension_op(handle, DAPPLE_OP_COUNTER_AT, index, name, help, value);
}

#ifdef __cplusplus
}
#endif

#endif
