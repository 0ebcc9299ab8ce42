#include "provider/verbs/queues/receive_queue.hpp"

namespace dapple::verbs {

ReceiveQueue::ReceiveQueue(WorkQueue& work, Health& health, ProtectionDomain& domain,
                           uint32_t depth)
    : work_(work), health_(health), domain_(domain), queue_(depth, health) {
    context_.handler = this;
}

void ReceiveQueue::attach(ibv_qp& qp, uint32_t device_depth) {
    queue_.attach(qp, domain_.device().receive_function(), device_depth);
    queue_.request().num_sge = 1;
    queue_.request().wr_id =
        queue_.can_overflow() ? context_.id() : reinterpret_cast<uintptr_t>(this) + tag;
}

DAT_RETURN ReceiveQueue::post(Cookie& cookie, Segments segments) noexcept {
    const int problem = try_post(cookie, segments);
    DAT_RETURN code = DAT_SUCCESS;
    if (problem != 0) code = handle_post_error(problem);
    queue_.request().num_sge = 1;
    return code;
}

DAT_RETURN ReceiveQueue::handle_post_error(int problem) noexcept {
    if (pad_empty_list(queue_.request(), problem)) problem = queue_.post();
    return queue_.result_of(problem);
}

void ReceiveQueue::complete(const ibv_wc& completion, EventQueue& held) noexcept {
    deliver(queue_.ring.pop(), completion, held);
    queue_.note_completions();
}

[[gnu::noinline]] void ReceiveQueue::deliver_slow_path(Cookie& cookie, const ibv_wc& completion,
                                                       EventQueue& held) noexcept {
    // A queue pair that was never connected has only failures, so they all come this way.
    if (abandoned_) return;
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
