// A link over shared memory: a ring each way, and a socket for wake-ups.
//
// Wake-ups follow one rule. A sleeper sets its wake bit and then looks at the ring; a writer
// publishes and then looks at the bit. A full fence lies between the two steps on each side, so at
// least one of them sees the other.
#pragma once

#include "provider/soft/shm/granter.hpp"
#include "provider/soft/shm/placer.hpp"
#include "provider/soft/shm/ring.hpp"
#include "provider/soft/shm/splitter.hpp"

namespace dapple::soft::shm {

struct CopyPolicy {
    bool direct;                     // whether process_vm_writev and _readv may be used
    Clock::duration split_patience;  // as in Splitter
};

// The open link. Its subclasses make the handshake.
class ShmLink : public Link {
public:
    void close(const Termination& termination) noexcept override;

    bool push(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept override;
    bool push_short(const Frame& message, const std::byte* payload, Ack ack) noexcept final;
    bool push_status(Ack ack, ControlState control) noexcept override;
    bool flush() noexcept override;

    bool may_have_input() const noexcept final {
        reader_.expect_payload();
        return reader_.peek() != nullptr;
    }
    bool receive() noexcept override;
    // A cheaper receive(), of Sends and Writes in one piece: one, or a stream's batch. on_ack()
    // answers as in LinkOwner. on_frame() may decline: the record then stays, with its ack taken.
    template <typename OnFlow, typename OnFrame>
    bool receive_short(OnFlow&& on_ack, OnFrame&& on_frame) noexcept;

    int descriptor() const noexcept override { return socket_.get(); }
    uint32_t events(bool blocked) const noexcept override;
    void on_ready(uint32_t epoll_events) noexcept override;
    bool arm(bool blocked) noexcept override;
    void disarm() noexcept override;

    Reach reach(const Frame& request) const noexcept final;
    Placed place(const Frame& request, Spans local, uint32_t& offset) noexcept override;
    bool place_short(const Frame& request, std::byte* local) noexcept final;
    uint32_t peer_placements() const noexcept override { return peers_.placements; }
    void grant(const Grant& grant) noexcept override;
    bool revoke(uint32_t key) noexcept override;

protected:
    enum class End : uint8_t { connecting, accepting };

    // Takes over the socket and the segment.
    ShmLink(LinkOwner& owner, Descriptor& socket, Mapping& segment, End end) noexcept;

    LinkOwner& owner() const noexcept { return owner_; }
    bool is_open() const noexcept { return peer_ != nullptr; }
    void open(std::shared_ptr<Peer> peer, const CopyPolicy& policy, const Path& path,
              Bytes private_data) noexcept;

private:
    Segment& segment() const noexcept { return *reinterpret_cast<Segment*>(mapping_.data()); }

    void publish(Slot& slot, uint8_t kind, uint8_t flags, Ack ack) noexcept;
    void publish(Slot& slot, const Frame& message, uint32_t offset, uint32_t length, uint8_t flags,
                 Ack ack) noexcept;
    void consume(uint32_t payload_size) noexcept;
    bool push_bulk(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept;
    bool may_split() noexcept;
    bool push_split(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept;
    void wake_if_asked(uint32_t reason, std::memory_order order) noexcept;
    [[gnu::cold]] void wake(uint32_t reason) noexcept;
    bool deliver(const Slot& slot, uint32_t& payload_size) noexcept;
    [[gnu::noinline]] bool deliver_split(const Slot& slot, const Frame& frame) noexcept;
    template <typename OnFlow, typename OnFrame>
    bool deliver_short(const Slot& slot, OnFlow& on_ack, OnFrame& on_frame) noexcept;
    [[gnu::cold]] bool reject_record() noexcept;
    void drain_socket(int most_messages) noexcept;
    [[gnu::cold]] void report_end() noexcept;

    LinkOwner& owner_;
    Mapping mapping_;  // outlives close(), for may_have_input() and revoke()
    Side& own_;
    Side& peers_;
    RingReader reader_;
    Ack peer_ack_;
    uint32_t room_wanted_ = 0;
    uint32_t last_batch_ = 0;
    bool spoke_ = false;  // since the last receive()
    bool hung_up_ = false;
    bool may_copy_ = false;
    RingWriter writer_;
    Descriptor socket_;
    std::shared_ptr<Peer> peer_;
    Placer placer_;
    Granter granter_;
    Splitter splitter_;
};

}  // namespace dapple::soft::shm
