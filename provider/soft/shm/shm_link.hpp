// A link over shared memory: a ring each way, and a socket for wake-ups.
//
// Wake-ups follow one rule. A reader sets its wake bit and then looks at the ring; a writer
// publishes and then looks at the bit. A full fence lies between the two steps on each side, so at
// least one of them sees the other.
#pragma once

#include "provider/soft/shm/direct_access.hpp"
#include "provider/soft/shm/grant_table.hpp"
#include "provider/soft/shm/ring.hpp"
#include "provider/soft/shm/split_copy.hpp"

namespace dapple::soft::shm {

// The fast path takes messages of up to this length.
inline constexpr uint32_t short_size = 4096;

struct CopyPolicy {
    bool direct;                     // whether process_vm_writev and _readv may be used
    Clock::duration split_patience;  // as in SplitCopy
};

// What a handshake yields.
struct Attachment {
    enum class End : uint8_t { connecting, accepting };

    Descriptor socket;
    Mapping segment;
    std::shared_ptr<Peer> peer;
    End end;
    CopyPolicy policy;
    uint32_t identity;                    // as in LinkTraits
    const Relaxed<uint32_t>& peer_count;  // of the IA, which outlives the link
};

// The methods that have an overload for Contiguous, or are templates, are in records.hpp.
class ShmLink final : public Link {
public:
    ShmLink(LinkOwner& owner, Attachment&& attachment) noexcept;

    LinkTraits traits() const noexcept { return {.shares_placement = true, .identity = identity_}; }

    void close(const Termination& termination) noexcept override;

    Pushed push(const Frame& message, const Sgl& payload, uint32_t& offset,
                Ack ack) noexcept override;
    Pushed push(const Frame& message, Contiguous payload, uint32_t& offset, Ack ack) noexcept;
    bool push_status(Ack ack, ControlState control) noexcept override;
    bool flush() noexcept override;
    uint64_t progress() const noexcept override {
        return uint64_t{peers_.long_accesses} + peers_.kernel_copies + peers_.consumed;
    }

    // This needs no lock.
    bool has_input() const noexcept {
        reader_.expect_payload();
        return reader_.peek() != nullptr;
    }
    Input receive(FrameSink& sink) noexcept override;
    // Passes up one short Send, Write or status, or a stream's batch of them. Returns false if the
    // next record is of another kind.
    template <typename Sink>
    bool receive_short(Sink& sink) noexcept;

    bool watch(const Interest& interest) noexcept override;
    pollfd sleep_descriptor(const Interest& /*interest*/) const noexcept override {
        return {socket_.get(), POLLIN, 0};
    }
    void on_woken(uint32_t /*events*/) noexcept override { drain_socket(); }

    PeerState probe(FrameSink& sink) noexcept override;
    Clock::duration reaction_time() const noexcept override;
    void nudge() noexcept override;
    bool peer_is_polling() const noexcept override { return peer_has(wake::polling); }
    bool can_see_pickup() const noexcept override;
    bool peer_is_streaming() const noexcept override {
        return (last_flags_ & flag::streaming) != 0;
    }
    // Spins for about a round trip. Returns true if a record arrives that follows all of this
    // end's.
    bool await_reply() noexcept;
    void publish(Ack ack) noexcept override { own_.ack.store(ack, std::memory_order_release); }
    void set_blocked(bool blocked) noexcept override {
        if (std::exchange(is_blocked_, blocked) != blocked) own_.blocked = blocked ? 1 : 0;
    }
    bool peer_is_blocked() const noexcept override { return peers_.blocked != 0; }
    // The store is a fence, and pairs with the one in watch().
    void set_waiting(bool waiting) noexcept override { own_.waiting = waiting ? 1 : 0; }
    bool peer_is_waiting() const noexcept override { return peers_.waiting != 0; }

    Reach reach(const Frame& request, uint32_t credit) noexcept override;
    Placed place(const Frame& request, const Sgl& local, uint32_t& offset,
                 Ack ack) noexcept override;
    template <typename Local>
    Placed place(const Frame& request, const Local& local, uint32_t& offset, Ack ack) noexcept;
    bool can_retract(const Frame& request) noexcept override;
    bool retract(uint32_t count) noexcept override;

    void grant(const Grant& grant) noexcept override;
    uint32_t max_receive_grants() const noexcept override {
        return peer_->has_liveness_lock() ? receive_grant_count : 0;
    }
    void grant_receive(const ReceiveGrant& grant) noexcept override {
        grants_.grant_receive(grant);
    }
    void take_placed_sends(FrameSink& sink) noexcept override;
    bool revoke(uint32_t key) noexcept override;

    PeerReport describe_peer() const override {
        if (peer_->process() == 0) return {};  // it is in another PID namespace
        return {.process = peer_->process(), .stopped = peer_->is_suspended()};
    }

    uint32_t placements_by_peer() const noexcept override {
        return peers_.kernel_copies.load(std::memory_order_relaxed);
    }
    bool peer_gave_up() const noexcept override {
        return (own_.wake_state.load(std::memory_order_relaxed) & wake::polling) == 0;
    }

private:
    enum class Delivered : uint8_t { yes, not_short, closed };

    Segment& segment() const noexcept { return *reinterpret_cast<Segment*>(mapping_.data()); }
    bool peer_has(uint32_t bit) const noexcept {
        return (peers_.wake_state.load(std::memory_order_relaxed) & bit) != 0;
    }

    template <typename Local>
    Pushed push_fragment(const Frame& message, const Local& payload, uint32_t offset, uint32_t size,
                         Ack ack) noexcept;
    Pushed push_fragments(const Frame& message, const Sgl& payload, uint32_t& offset,
                          Ack ack) noexcept;
    bool push_split(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept;
    void publish(Slot& slot, uint8_t kind, uint8_t flags, Ack ack) noexcept;
    void publish(Slot& slot, const Frame& message, uint32_t offset, uint32_t size, uint8_t flags,
                 Ack ack) noexcept;
    Placed place_send(Frame send, const Sgl& payload, Ack ack) noexcept;
    bool select_after_files(uint32_t key) noexcept;
    bool may_split() noexcept;
    uint32_t update_span() noexcept;

    template <typename Sink>
    Delivered deliver_short(const Slot& slot, Sink& sink) noexcept;
    template <typename Sink>
    Delivered deliver_payload(const Slot& slot, const Frame& frame, Sink& sink) noexcept;
    bool deliver_other(const Slot& slot, FrameSink& sink) noexcept;
    bool deliver_split(const Slot& slot, const Frame& frame, FrameSink& sink) noexcept;
    void consume(uint32_t payload_size) noexcept;
    [[gnu::cold]] bool reject_record() noexcept;
    [[gnu::cold]] void report_end(FrameSink& sink) noexcept;

    void wake_if_asked(uint32_t reason) noexcept;
    [[gnu::cold]] void wake_if_first(uint32_t reason) noexcept;
    void send_wake_up() noexcept;
    bool give_up_on_polls(uint32_t new_state) noexcept;
    void drain_socket() noexcept;

    LinkOwner& owner_;
    Mapping mapping_;  // outlives close(), for has_input() and revoke()
    Side& own_;
    Side& peers_;
    RingReader reader_;
    Ack peer_ack_;
    uint32_t room_wanted_ = 0;
    uint32_t last_batch_ = 0;
    uint8_t last_flags_ = 0;  // of the last record taken
    bool pushed_since_receive_ = false;
    bool hung_up_ = false;
    bool was_polling_ = false;
    bool has_backlog_ = false;  // watch() found records for which the peer will not escalate
    bool is_blocked_ = false;
    bool grants_receives_ = false;
    bool looked_for_liveness_lock_ = false;
    const std::shared_ptr<Peer> peer_;
    DirectAccess direct_;
    RingWriter writer_;
    Descriptor socket_;
    GrantTable grants_;
    SplitCopy split_;
    const Relaxed<uint32_t>& peer_count_;
    const uint32_t identity_;
    const bool peer_is_this_process_;
};

}  // namespace dapple::soft::shm
