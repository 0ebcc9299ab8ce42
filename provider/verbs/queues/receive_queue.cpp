#include "provider/verbs/queues/receive_queue.hpp"

namespace dapple::verbs {

ReceiveQueue::ReceiveQueue(WorkQueue& work, Health& health, ProtectionDomain& domain,
                           uint32_t depth)
    : work_(work), health_(health), domain_(domain), ring_(depth) {
    context_.handler = this;
    request_.wr_id = context_.id();
}

DAT_RETURN ReceiveQueue::handle_post_error(int problem) noexcept {
    if (pad_empty_list(request_, problem)) {
        problem = ibv_post_recv(qp_, &request_, &refused_);
        if (problem == 0) return DAT_SUCCESS;
    }
    if (const DAT_RETURN code = code_of_refusal(problem); code != DAT_SUCCESS) {
        ring_.undo_push();
        return code;
    }
    ring_.stop(1);
    qp_ = nullptr;
    health_.note_halt();
    return DAT_SUCCESS;
}

void ReceiveQueue::stop() noexcept {
    qp_ = nullptr;
    ring_.stop();
}

void ReceiveQueue::complete(const ibv_wc& completion, EventQueue& held) noexcept {
    deliver(ring_.pop(), completion, held);
}

[[gnu::noinline]] void ReceiveQueue::deliver_slow_path(Cookie& cookie, const ibv_wc& completion,
                                                       EventQueue& held) noexcept {
    if (completion.status != IBV_WC_SUCCESS) {
        return work_.fail(cookie, health_.record_status(completion.status), &held);
    }
    ReceiveResult arrival{.length = completion.byte_len};
    if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
        const bool write = completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
        arrival.opcode = write ? Opcode::receive_write_immediate : Opcode::receive_immediate;
        // The value is not byte-swapped, because the sender does not swap it.
        arrival.immediate = completion.imm_data;
    } else if ((completion.wc_flags & with_invalidate) != 0) {
        arrival.opcode = Opcode::receive_invalidate;
        arrival.immediate = completion.invalidated_rkey;
        domain_.note_invalidated(completion.invalidated_rkey);
    }
    work_.complete(cookie, arrival, &held);
}

}  // namespace dapple::verbs
