// A link over a flow. It copies frames into and out of the flow's streams, as records.
#pragma once

#include "provider/soft/flow/stack.hpp"
#include "provider/soft/progress/nudge.hpp"

namespace dapple::soft::flow {

class FlowLink final : public Link {
public:
    // Nudges go by `nudges`, to `peer_nudges` at the peer's host. Throws Failure.
    FlowLink(Stack& stack, LinkOwner& owner, const SocketSpec& spec,
             const NudgeSockets::Registration& nudges, NudgeAddress peer_nudges);
    ~FlowLink() override;

    // The flow takes packets from here on.
    void open() noexcept;
    // Follows open(), and gives the link to its owner.
    void establish(const Address& local, Bytes private_data) noexcept;
    void close(const Termination& termination) noexcept override;

    Pushed push(const Frame& message, const Sgl& payload, uint32_t& offset,
                Ack ack) noexcept override;
    bool push_status(Ack ack, ControlState control) noexcept override;
    bool flush() noexcept override;
    uint64_t progress() const noexcept override { return socket_.acknowledged(); }

    Input receive(FrameSink& sink) noexcept override;
    // Follows Stack::poll(), and needs no lock. Returns whether receive() would find anything.
    bool poll() noexcept;

    bool watch(const Interest& interest) noexcept override;

    PeerState probe(FrameSink& /*sink*/) noexcept override { return {.progress = progress()}; }
    Clock::duration reaction_time() const noexcept override;
    void nudge() noexcept override;
    void on_nudged() noexcept override { stack_.forget_polls(); }
    // Any other link of the peer's IA may have taken its rails from the progress threads.
    bool peer_is_polling() const noexcept override { return true; }
    bool peer_is_blocked() const noexcept override { return peer_is_blocked_; }

    void describe_rails(std::vector<RailReport>& rails) const override { socket_.describe(rails); }
    PeerReport describe_peer() const override;

private:
    enum class Delivered : uint8_t { all, some, link_closed };

    bool make_room() noexcept;
    std::span<std::byte> room() const noexcept { return block_.subspan(written_); }
    Delivered deliver(Bytes bytes, size_t& consumed, FrameSink& sink) noexcept;
    void report_end(Flow::State end, FrameSink& sink) noexcept;
    void set_polled(bool polled) noexcept;

    Stack& stack_;
    LinkOwner& owner_;
    FlowSocket& socket_;
    const NudgeSockets::Registration& nudges_;
    const NudgeAddress peer_nudges_;
    const Address remote_;

    // This is room in the flow's output, of which the first `written_` bytes hold records.
    std::span<std::byte> block_;
    size_t written_ = 0;
    bool needs_flush_ = false;

    uint64_t input_offset_ = 0;
    uint64_t resends_counted_ = 0;
    Relaxed<bool> has_leftover_{false};  // the last receive() stopped short
    Relaxed<bool> rails_were_read_{false};
    Relaxed<bool> peer_is_blocked_{false};  // as of the last receive()
    bool is_polled_ = false;
    bool is_closed_ = false;
};

}  // namespace dapple::soft::flow
