// The target's half of direct access (direct_access.hpp). It publishes grants, and withdraws them.
#pragma once

#include <optional>

#include "provider/soft/shm/control_socket.hpp"
#include "provider/soft/shm/segment.hpp"

namespace dapple::soft::shm {

class GrantTable {
public:
    GrantTable(Side& own, Side& peers, const Peer& peer) noexcept
        : own_(own), peers_(peers), peer_(peer) {}

    void grant(const Grant& grant, int socket) noexcept;
    void grant_receive(const ReceiveGrant& grant) noexcept;
    void withdraw_receives() noexcept;
    // Withdraws the grants of a key, or of every_key. Returns false while the peer may still use
    // one.
    bool revoke(uint32_t key) noexcept;
    // Cancels the access that the peer has marked. Returns false while that may still go on.
    bool cancel_access() noexcept;

private:
    Side& own_;
    Side& peers_;
    const Peer& peer_;
    std::array<uint32_t, grant_count> keys_{};
    uint32_t serial_ = 0;
    uint32_t misses_ = 0;
    Clock::time_point last_attempt_;
    Clock::time_point next_suspension_check_;
    std::optional<Clock::time_point> found_dead_at_;
};

}  // namespace dapple::soft::shm
