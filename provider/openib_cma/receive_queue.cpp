#include "provider/openib_cma/receive_queue.hpp"

namespace dapple::verbs {

ReceiveQueue::ReceiveQueue(WorkQueue& work, Health& health, Domain& domain, uint32_t depth)
    : work_(work), health_(health), domain_(domain), ring_(depth) {
    ticket_.sink = this;
    request_.wr_id = ticket_.id();
}

DAT_RETURN ReceiveQueue::resolve(int problem) noexcept {
    if (pad_empty_list(request_, problem)) {
        problem = ibv_post_recv(qp_, &request_, &refused_);
        if (problem == 0) return DAT_SUCCESS;
    }
    if (const DAT_RETURN code = code_of_refusal(problem); code != DAT_SUCCESS) {
        ring_.undo_push();
        return code;
    }
    ring_.seal(1);
    qp_ = nullptr;
    health_.note_halt();
    return DAT_SUCCESS;
}

void ReceiveQueue::stop() noexcept {
    qp_ = nullptr;
    ring_.seal();
}

void ReceiveQueue::complete(const ibv_wc& completion, EventQueue& held) noexcept {
    deliver(ring_.pop(), completion, held);
}

[[gnu::noinline]] void ReceiveQueue::deliver_other(Cookie& cookie, const ibv_wc& completion,
                                                   EventQueue& held) noexcept {
    if (completion.status != IBV_WC_SUCCESS) {
        return work_.fail(cookie, health_.judge(completion.status), &held);
    }
    ReceiveResult arrival{.length = completion.byte_len};
    if ((completion.wc_flags & IBV_WC_WITH_IMM) != 0) {
        const bool write = completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
        arrival.opcode = write ? Opcode::receive_write_immediate : Opcode::receive_immediate;
        arrival.immediate = completion.imm_data;  // as it was sent: not swapped
    } else if ((completion.wc_flags & with_invalidate) != 0) {
        arrival.opcode = Opcode::receive_invalidate;
        arrival.immediate = completion.invalidated_rkey;
        domain_.note_invalidated(completion.invalidated_rkey);
    }
    work_.complete(cookie, arrival, &held);
}

}  // namespace dapple::verbs
