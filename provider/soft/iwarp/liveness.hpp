// Telling a silent peer from a slow one (guarantee 7). Keepalive covers an idle connection; while
// output waits it does not run, and TCP_INFO is consulted instead. TCP_USER_TIMEOUT would do both,
// but also drops a live peer that keeps its window shut.
#pragma once

#include <chrono>
#include <cstdint>

namespace dapple::soft::iwarp {

class Liveness {
public:
    enum class Verdict : uint8_t { idle, busy, silent };

    explicit Liveness(std::chrono::milliseconds timeout) noexcept;

    // Sets the socket's own timers.
    void prepare(int socket) const noexcept;
    // How often to examine() a socket, from a write until it is idle.
    std::chrono::milliseconds period() const noexcept { return timeout_ / 16; }
    Verdict examine(int socket) const noexcept;

private:
    std::chrono::milliseconds timeout_;
};

}  // namespace dapple::soft::iwarp
