// The target's half of direct access (placer.hpp): it publishes grants, and takes them back.
#pragma once

#include <optional>

#include "provider/soft/shm/control_socket.hpp"
#include "provider/soft/shm/segment.hpp"

namespace dapple::soft::shm {

class Granter {
public:
    Granter(Side& own, Side& peers) noexcept : own_(own), peers_(peers) {}

    void grant(const Grant& grant, int socket) noexcept;
    // False while the peer may still be using it.
    bool revoke(uint32_t key, const Peer& peer) noexcept;
    // Cancels the access that the peer has marked. False while it may still go on.
    bool try_end_access(const Peer& peer) noexcept;

private:
    Side& own_;
    Side& peers_;
    std::array<uint32_t, grant_count> keys_{};
    uint32_t misses_ = 0;
    std::optional<Clock::time_point> found_dead_at_;
};

}  // namespace dapple::soft::shm
