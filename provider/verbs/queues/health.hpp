// Records what has gone wrong with a queue pair. Pollers, posters and the reactor all write here,
// under whatever lock they hold. Each change starts the connection's state check, a timer that acts
// on it under the control lock.
#pragma once

#include <atomic>

#include "provider/core/sys/reactor.hpp"
#include "provider/verbs/status_map.hpp"

namespace dapple::verbs {

class Health : NonCopyable {
public:
    explicit Health(Timer& state_check) noexcept : state_check_(state_check) {}

    // Records a completion's status, and returns the DAT status to report for it.
    DAT_DTO_COMPLETION_STATUS record_status(ibv_wc_status status) noexcept {
        if (status == IBV_WC_SUCCESS) return DAT_DTO_SUCCESS;
        if (status == IBV_WC_WR_FLUSH_ERR || (status == IBV_WC_RETRY_EXC_ERR && peer_left_)) {
            note_halt();
            return DAT_DTO_ERR_FLUSHED;
        }
        note_fault(ibv_wc_status_str(status));
        return to_dat(status);
    }

    // Records that the queue pair has stopped working. An orderly disconnect stops it too, so this
    // alone is not a fault.
    void note_halt() noexcept {
        if (!halted_.exchange(true)) schedule_check();
    }
    // Records an error. `cause` must be a static string, and only the first one is kept.
    void note_fault(const char* cause) noexcept {
        const char* none = nullptr;
        halted_ = true;
        if (fault_.compare_exchange_strong(none, cause)) schedule_check();
    }
    // Records that the peer has disconnected, after which exhausted retries are not a fault.
    void note_peer_left() noexcept { peer_left_ = true; }
    void note_established() noexcept { established_ = true; }
    void schedule_check() noexcept { state_check_.start(); }

    bool halted() const noexcept { return halted_; }
    const char* fault() const noexcept { return fault_; }
    bool peer_left() const noexcept { return peer_left_; }
    bool established() const noexcept { return established_; }

private:
    Timer& state_check_;
    std::atomic<const char*> fault_{nullptr};
    std::atomic<bool> halted_{false};
    std::atomic<bool> peer_left_{false};
    std::atomic<bool> established_{false};
};

}  // namespace dapple::verbs
