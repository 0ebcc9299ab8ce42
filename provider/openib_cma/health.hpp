// What has gone wrong with a queue pair. Pollers, posters and the reactor all note it here, under
// whatever lock they hold, and its owner then reviews it under the control lock.
#pragma once

#include <atomic>

#include "provider/core/sys/reactor.hpp"
#include "provider/openib_cma/status_map.hpp"

namespace dapple::verbs {

class Health : NonCopyable {
public:
    explicit Health(Timer& review) noexcept : review_(review) {}

    // Notes a completion's status, and gives the one to report.
    DAT_DTO_COMPLETION_STATUS judge(ibv_wc_status status) noexcept {
        if (status == IBV_WC_SUCCESS) return DAT_DTO_SUCCESS;
        if (status == IBV_WC_WR_FLUSH_ERR || (status == IBV_WC_RETRY_EXC_ERR && peer_left_)) {
            note_halt();
            return DAT_DTO_ERR_FLUSHED;
        }
        note_fault(ibv_wc_status_str(status));
        return to_dat(status);
    }

    // The queue pair does no more work, which is also how an orderly end looks.
    void note_halt() noexcept {
        if (!halted_.exchange(true)) request_review();
    }
    // The first `cause`, a static string, is kept.
    void note_fault(const char* cause) noexcept {
        const char* none = nullptr;
        halted_ = true;
        if (fault_.compare_exchange_strong(none, cause)) request_review();
    }
    // The peer has disconnected, so its silence is no fault.
    void note_peer_left() noexcept { peer_left_ = true; }
    void request_review() noexcept { review_.start(); }

    bool halted() const noexcept { return halted_; }
    const char* fault() const noexcept { return fault_; }
    bool peer_left() const noexcept { return peer_left_; }

private:
    Timer& review_;
    std::atomic<const char*> fault_{nullptr};
    std::atomic<bool> halted_{false};
    std::atomic<bool> peer_left_{false};
};

}  // namespace dapple::verbs
