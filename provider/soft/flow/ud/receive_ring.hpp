// The receiving half of a UD queue pair. The caller serialises all calls.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "provider/soft/flow/ud/queue_pair.hpp"

namespace dapple::soft::flow::ud {

class ReceiveRing : NonCopyable {
public:
    enum class Outcome { empty, more, flushed };

    explicit ReceiveRing(const QueuePair& qp);

    // Gives every buffer to a queue pair that has just been started. Returns an errno.
    int fill() noexcept;

    // Calls `deliver(completion, header, packet)` for at most one batch of packets.
    template <typename Deliver>
    Outcome poll(Deliver&& deliver) noexcept {
        std::array<ibv_wc, max_batch> completions;
        const int count = ibv_poll_cq(&qp_.receive_cq(), max_batch, completions.data());
        for (const ibv_wc& completion : std::span(completions).first(std::max(count, 0))) {
            if (completion.status == IBV_WC_WR_FLUSH_ERR) return Outcome::flushed;
            if (holds_packet(completion)) {
                const Bytes buffer =
                    qp_.receive_buffer(completion.wr_id).first(completion.byte_len);
                deliver(completion, *reinterpret_cast<const ibv_grh*>(buffer.data()),
                        buffer.subspan(sizeof(ibv_grh)));
            }
            set_aside(completion.wr_id);
        }
        if (idle_count_ >= repost_batch_) repost();
        return count == max_batch ? Outcome::more : Outcome::empty;
    }

private:
    static constexpr int max_batch = 32;

    static bool holds_packet(const ibv_wc& completion) noexcept {
        return completion.status == IBV_WC_SUCCESS && completion.byte_len > sizeof(ibv_grh);
    }
    void set_aside(size_t index) noexcept {
        requests_[index].next = std::exchange(idle_, &requests_[index]);
        ++idle_count_;
    }
    int repost() noexcept;

    const QueuePair& qp_;
    const uint32_t repost_batch_;
    std::vector<ibv_sge> segments_;
    std::vector<ibv_recv_wr> requests_;
    // The chain of requests that are not posted.
    ibv_recv_wr* idle_ = nullptr;
    uint32_t idle_count_ = 0;
};

}  // namespace dapple::soft::flow::ud
