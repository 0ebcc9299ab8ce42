// Preloaded into a tool, spoils what DAPPLE_SPOIL names, to show that the tool's checks notice.
#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>

#include <cstdlib>
#include <string_view>

#include "tests/support/os/interpose.hpp"

namespace {

bool spoils(std::string_view what) {
    const char* chosen = std::getenv("DAPPLE_SPOIL");
    return chosen != nullptr && chosen == what;
}

// Byte 500 of a payload that is long enough not to be a tool's own message, or the
// last byte of every 8-byte payload.
void spoil_payload(std::string_view what, DAT_COUNT count, const DAT_LMR_TRIPLET* segments) {
    if (spoils(what) && count == 1 && segments->segment_length >= 1000) {
        reinterpret_cast<char*>(segments->virtual_address)[500] = 2;
    }
    if (spoils("word") && count == 1 && segments->segment_length == 8) {
        reinterpret_cast<char*>(segments->virtual_address)[7] = 2;
    }
}

}  // namespace

INTERPOSED dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* from,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
    if (spoils("suppressed") && (flags & DAT_COMPLETION_SUPPRESS_FLAG) != 0) {
        return DAT_INVALID_PARAMETER;
    }
    spoil_payload("send", count, from);
    return REAL(dat_ep_post_send)(ep, count, from, cookie, flags);
}

INTERPOSED dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* from,
                                  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* to,
                                  DAT_COMPLETION_FLAGS flags) {
    spoil_payload("write", count, from);
    return REAL(dat_ep_post_rdma_write)(ep, count, from, cookie, to, flags);
}

INTERPOSED dat_evd_wait(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout, DAT_COUNT threshold,
                        DAT_EVENT* event, DAT_COUNT* more) {
    const DAT_RETURN code = REAL(dat_evd_wait)(evd, timeout, threshold, event, more);
    if (code == DAT_SUCCESS && spoils("immediate")) {
        ++reinterpret_cast<DAT_IB_EXTENSION_EVENT_DATA*>(event->event_extension_data)
              ->val.immed.data;
    }
    return code;
}

INTERPOSED dat_ia_query(DAT_IA_HANDLE ia, DAT_EVD_HANDLE* async_evd, DAT_IA_ATTR_MASK ia_mask,
                        DAT_IA_ATTR* ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
                        DAT_PROVIDER_ATTR* provider) {
    const DAT_RETURN code =
        REAL(dat_ia_query)(ia, async_evd, ia_mask, ia_attr, provider_mask, provider);
    if (code == DAT_SUCCESS && provider != nullptr && spoils("attributes")) {
        static DAT_NAMED_ATTR only{DAT_IB_ATTR_IMMED_DATA, "TRUE"};
        provider->provider_specific_attr = &only;
        provider->num_provider_specific_attr = 1;
    }
    return code;
}
