#include "provider/soft/flow/ud/send_ring.hpp"

#include <algorithm>

#include "dat/common/uncancellable.hpp"

namespace dapple::soft::flow::ud {

// A full ring always holds several signalled sends, so it empties with no further post.
SendRing::SendRing(const verbs::Device& device, const QueuePair& qp)
    : qp_(qp),
      post_send_(device.send_function()),
      signal_interval_(std::min(64U, qp.send_depth() / 4)),
      handles_(qp.send_depth()) {}

void SendRing::send(const Target& to, Bytes packets, size_t packet_size) noexcept {
    while (!packets.empty()) {
        if (room() < max_chain) reap();
        const size_t most = std::min(room(), max_chain);
        size_t count = 0;
        for (; count < most && !packets.empty(); ++count) {
            const Bytes packet = packets.first(std::min(packets.size(), packet_size));
            packets = packets.subspan(packet.size());
            prepare(count, to, packet);
        }
        if (count == 0 || !post(count, to)) break;
    }
    // Here this delays no packet.
    reap();
}

void SendRing::drain(const Target& self) noexcept {
    constexpr std::chrono::milliseconds patience(250);
    const Clock::time_point deadline = Clock::now() + patience;
    const auto reap_until = [&](auto is_done) {
        for (Backoff backoff; !is_done() && Clock::now() < deadline; backoff.pause()) reap();
        return is_done();
    };
    if (retired_ == posted_ || !reap_until([this] { return room() != 0; })) return;
    prepare(0, self, {});
    chain_[0].num_sge = 0;
    chain_[0].send_flags = IBV_SEND_SIGNALED;
    if (post(1, self)) reap_until([this] { return retired_ == posted_; });
}

void SendRing::prepare(size_t position, const Target& to, Bytes packet) noexcept {
    const uint64_t number = posted_ + position;
    ibv_send_wr& request = chain_[position];
    request.send_flags = ((number + 1) & (signal_interval_ - 1)) == 0 ? IBV_SEND_SIGNALED : 0;
    if (packet.size() <= qp_.max_inline()) {
        request.send_flags |= IBV_SEND_INLINE;
    } else {
        const std::span<std::byte> copy = qp_.send_buffer(index_of(number)).first(packet.size());
        std::ranges::copy(packet, copy.begin());
        packet = copy;
    }
    segments_[position] = qp_.segment_of(packet);
    request.wr_id = number;
    request.next = &request + 1;
    request.sg_list = &segments_[position];
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    request.wr.ud = {to.handle.get(), to.queue_pair, to.queue_key};
}

// Returns false if the device refused any of the chain.
bool SendRing::post(size_t count, const Target& to) noexcept {
    chain_[count - 1].next = nullptr;
    ibv_send_wr* refused = nullptr;
    const bool is_whole = post_send_(&qp_.get(), chain_.data(), &refused) == 0;
    // A driver names no request if it queued them all, and then failed to ring the doorbell.
    if (!is_whole && refused != nullptr) count = refused - chain_.data();
    posted_ += count;
    if (count != 0) handles_[index_of(posted_ - 1)] = to.handle;
    return is_whole;
}

void SendRing::reap() noexcept {
    std::array<ibv_wc, max_chain> completions;
    bool has_failed = false;
    for (int count = completions.size(); count == std::ssize(completions);) {
        count = ibv_poll_cq(&qp_.send_cq(), completions.size(), completions.data());
        for (const ibv_wc& completion : std::span(completions).first(std::max(count, 0))) {
            has_failed |= completion.status != IBV_WC_SUCCESS;
            retire(completion.wr_id + 1);
        }
    }
    if (!has_failed) return;
    // A failed send stops the send queue. If it stopped the whole queue pair instead, the flushed
    // receives make the port start that again.
    const Uncancellable uncancellable;
    if (verbs::state_of(qp_.get()) == IBV_QPS_SQE) verbs::change_state(qp_.get(), IBV_QPS_RTS);
}

// Sends complete in order, so a completion speaks for the unsignalled ones before it.
void SendRing::retire(uint64_t end) noexcept {
    for (; retired_ < end; ++retired_) handles_[index_of(retired_)].reset();
}

}  // namespace dapple::soft::flow::ud
