// A UD queue pair, with its CQs and a registered buffer for each of its work requests.
#pragma once

#include <memory>

#include "provider/core/sys/mapping.hpp"
#include "provider/verbs/device.hpp"

namespace dapple::soft::flow::ud {

// Every rail has this key. A reset must carry that of the sender, which a completion does not give.
inline constexpr uint32_t queue_key = 0x44464c57;  // "DFLW"

class QueuePair : NonCopyable {
public:
    // Returns the deepest one that the device and the memlock limit allow. It is not yet started.
    // Throws Failure.
    static std::unique_ptr<QueuePair> create(const verbs::Device& device, ibv_pd& pd,
                                             ibv_comp_channel& channel);

    QueuePair(const verbs::Device& device, ibv_pd& pd, ibv_comp_channel& channel, uint32_t depth);

    // Discards every work request and completion, and makes the queue pair ready to send, whatever
    // its state was. Its number stays the same. Returns an errno.
    int start() noexcept;

    ibv_qp& get() const noexcept { return *qp_; }
    ibv_cq& send_cq() const noexcept { return *send_cq_; }
    ibv_cq& receive_cq() const noexcept { return *receive_cq_; }

    // Both are powers of two. Acknowledgements take receives too, so there are more of those.
    uint32_t send_depth() const noexcept { return depth_; }
    uint32_t receive_depth() const noexcept { return receives_per_send * depth_; }
    uint32_t max_inline() const noexcept { return max_inline_; }

    // Each holds a GRH and one MTU.
    std::span<std::byte> send_buffer(size_t index) const noexcept {
        return {memory_.data() + index * buffer_size_, buffer_size_};
    }
    std::span<std::byte> receive_buffer(size_t index) const noexcept {
        return send_buffer(depth_ + index);
    }
    ibv_sge segment_of(Bytes bytes) const noexcept {
        return {reinterpret_cast<uintptr_t>(bytes.data()), static_cast<uint32_t>(bytes.size()),
                region_->lkey};
    }

private:
    static constexpr uint32_t receives_per_send = 2;

    static size_t buffer_size(const verbs::Device& device) noexcept;
    static size_t memory_size(const verbs::Device& device, uint32_t depth) noexcept;

    const uint8_t port_;
    const uint32_t depth_;
    const size_t buffer_size_;
    uint32_t max_inline_ = 0;
    const Mapping memory_;
    verbs::MrHandle region_;
    verbs::CqHandle send_cq_;
    verbs::CqHandle receive_cq_;
    verbs::QpHandle qp_;
};

}  // namespace dapple::soft::flow::ud
