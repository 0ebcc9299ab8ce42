#include "provider/soft/flow/ud/receive_ring.hpp"

namespace dapple::soft::flow::ud {

ReceiveRing::ReceiveRing(const QueuePair& qp)
    : qp_(qp),
      repost_batch_(std::min<uint32_t>(max_batch, qp.receive_depth() / 4)),
      segments_(qp.receive_depth()),
      requests_(qp.receive_depth()) {
    for (size_t index = 0; index < requests_.size(); ++index) {
        segments_[index] = qp.segment_of(qp.receive_buffer(index));
        requests_[index] = {
            .wr_id = index, .next = nullptr, .sg_list = &segments_[index], .num_sge = 1};
    }
}

int ReceiveRing::fill() noexcept {
    idle_ = nullptr;
    for (size_t index = 0; index < requests_.size(); ++index) set_aside(index);
    return repost();
}

// Whatever the device refuses stays in the chain, for the next poll.
int ReceiveRing::repost() noexcept {
    ibv_recv_wr* refused = nullptr;
    const int problem = ibv_post_recv(&qp_.get(), idle_, &refused);
    idle_ = problem != 0 ? refused : nullptr;
    if (idle_ == nullptr) idle_count_ = 0;
    return problem;
}

}  // namespace dapple::soft::flow::ud
