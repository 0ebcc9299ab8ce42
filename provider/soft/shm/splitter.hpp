// A large piece of a message, copied once and by both ends at the same time: the receiver fetches
// its front with process_vm_readv while the sender places the rest with process_vm_writev.
//
// The two meet for it, each within one call, so nothing is left for a wake-up to finish. Either may
// call it off, as when the other is slow to come, and the piece then goes through the ring. A copy
// that is called off may still be in the kernel. So each end marks its access and then checks the
// stage, and one that has called it off looks for the mark before it gives up any memory.
#pragma once

#include "provider/soft/shm/peer.hpp"
#include "provider/soft/shm/segment.hpp"

namespace dapple::soft::shm {

class Splitter {
public:
    // The sizes of a piece. Below the first, the ring is quicker than two system calls.
    static constexpr uint32_t shortest = 128 * 1024;
    static constexpr uint32_t longest = 1024 * 1024;

    Splitter(Side& own, Side& peers) noexcept;
    // Once the peer has made its own. A sender waits `patience` for a receiver that is not working
    // through the ring.
    void open(Clock::duration patience) noexcept;
    bool is_enabled() const noexcept { return patience_ != Clock::duration::zero(); }

    // -- The sender. `record` is the sequence number of the slot that announces the piece.

    // False for some time after a piece that was called off.
    bool is_worth_trying() const noexcept { return rest_ == 0; }
    void note_ring_traffic(uint32_t bytes) noexcept { rest_ -= std::min(rest_, bytes); }
    // Before the slot is published.
    void offer(uint32_t record) noexcept;
    // After it. True if the receiver has all of `source`.
    bool send(uint32_t record, Bytes source, Peer& peer) noexcept;

    // -- The receiver

    bool was_offered(uint32_t record) const noexcept;
    bool is_on_offer(uint32_t record) const noexcept;
    void decline(uint32_t record) noexcept;
    // True if `room`, of `size` bytes, is filled from the sender's address `source`.
    bool receive(uint32_t record, uint64_t source, Spans room, uint32_t size, Peer& peer) noexcept;

    // -- Either

    // Whether the peer may still be at a copy that was called off.
    bool peer_may_be_copying() const noexcept {
        return called_off_ && peers_.access == split_access;
    }
    void note_peer_has_let_go() noexcept { called_off_ = false; }

private:
    class Meeting;
    enum class Direction : uint8_t { fetch, place };

    Clock::duration longest_lag(size_t share) const noexcept;
    bool await_receiver(Meeting& meeting) const noexcept;
    bool copy(const Meeting& meeting, Direction direction, Spans local, uint64_t remote,
              uint32_t size, Peer& peer) noexcept;

    Side& own_;
    Side& peers_;
    Clock::duration patience_{};
    uint64_t peers_zero_at_ = 0;
    uint64_t own_access_at_ = 0;  // in the peer's address space, as is the last
    bool called_off_ = false;     // the last piece that the receiver came to
    uint32_t rest_ = 0;           // bytes to go through the ring before the next offer
    uint32_t last_rest_ = 0;
};

}  // namespace dapple::soft::shm
