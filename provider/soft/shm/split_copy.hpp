// Copies a long fragment once, with both ends working at the same time: the receiver fetches
// its front with process_vm_readv while the sender places the rest with process_vm_writev.
//
// Each end does its part within one call, so nothing is left for a wake-up to finish. Either may
// cancel, as when the other is slow to start, and the fragment then goes through the ring. A share
// that is cancelled may still be in the kernel. So each end marks its access and then checks the
// stage, and one that has cancelled looks for the mark before it gives up any memory.
#pragma once

#include "provider/soft/shm/kernel_copy.hpp"

namespace dapple::soft::shm {

class SplitCopy {
public:
    // The sizes of a fragment. Below the first, the ring is quicker than two system calls.
    static constexpr uint32_t shortest = 128 * 1024;
    static constexpr uint32_t longest = 1024 * 1024;

    SplitCopy(Side& own, Side& peers) noexcept;
    // A sender waits `patience` for a receiver that is not working through the ring.
    void open(Clock::duration patience) noexcept;
    bool is_enabled() const noexcept { return patience_ != Clock::duration::zero(); }

    // -- The sender. `record` is the index of the record that announces the fragment.

    // This is false for some time after a fragment was cancelled.
    bool is_worth_trying() const noexcept { return backoff_ == 0; }
    void note_ring_traffic(uint32_t bytes) noexcept { backoff_ -= std::min(backoff_, bytes); }
    // This precedes the record's publication.
    void offer(uint32_t record) noexcept;
    // This follows it, and returns true if the receiver has all of `source`.
    bool send(uint32_t record, Bytes source, Peer& peer) noexcept;

    // -- The receiver

    bool was_offered(uint32_t record) const noexcept;
    bool is_on_offer(uint32_t record) const noexcept;
    void decline(uint32_t record) noexcept;
    // Returns true if `room`, of `size` bytes, is filled from the sender's address `source`.
    bool receive(uint32_t record, uint64_t source, Spans room, uint32_t size, Peer& peer) noexcept;

    // -- Either

    // Whether the peer may still be in a copy that was cancelled.
    bool peer_may_be_copying() const noexcept { return cancelled_ && peers_.access == tag::split; }
    void note_peer_has_let_go() noexcept { cancelled_ = false; }

private:
    class Stages;

    Clock::duration longest_lag(size_t share) const noexcept;
    bool await_receiver(Stages& stages) const noexcept;
    bool copy(const Stages& stages, Direction direction, Spans local, uint64_t remote,
              uint32_t size, Peer& peer) noexcept;

    Side& own_;
    Side& peers_;
    Clock::duration patience_{};
    bool cancelled_ = false;  // the last fragment that the receiver took
    uint32_t backoff_ = 0;    // bytes to go through the ring before the next offer
    uint32_t last_backoff_ = 0;
};

}  // namespace dapple::soft::shm
