// Tells a dead peer from a slow one (guarantee 7). Keepalive covers an idle connection, but does
// not run while output waits, so TCP_INFO is read instead. TCP_USER_TIMEOUT would cover both cases,
// but also drops a live peer that advertises a zero window for long.
#pragma once

#include <chrono>
#include <cstdint>

namespace dapple::soft::iwarp {

class Liveness {
public:
    enum class PeerState : uint8_t { idle, busy, silent };

    explicit Liveness(std::chrono::milliseconds timeout) noexcept;

    // Sets the socket's keepalive and retransmission timers.
    void prepare(int socket) const noexcept;
    // How often to examine() a socket, from a write until it is idle.
    std::chrono::milliseconds period() const noexcept { return timeout_ / 16; }
    PeerState examine(int socket) const noexcept;

private:
    std::chrono::milliseconds timeout_;
};

}  // namespace dapple::soft::iwarp
