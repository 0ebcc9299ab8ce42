#include "provider/soft/flow/ud/queue_pair.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <array>
#include <cerrno>

#include "dat/common/status.hpp"
#include "provider/verbs/status_map.hpp"

namespace dapple::soft::flow::ud {
namespace {

constexpr uint32_t greatest_depth = 1024;
constexpr uint32_t least_depth = 8;

// The rest of the memlock limit is left for other rails, other IAs and the program itself.
size_t memory_budget() noexcept {
    constexpr size_t shares = 8;
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur / shares;
}

verbs::CqHandle create_cq(ibv_context* context, uint32_t entries, ibv_comp_channel* channel) {
    verbs::CqHandle cq(ibv_create_cq(context, static_cast<int>(entries), nullptr, channel, 0));
    if (!cq) verbs::fail_to_create("create a completion queue", errno, DAT_RESOURCE_DEVICE);
    return cq;
}

void discard_completions(ibv_cq& cq) noexcept {
    std::array<ibv_wc, 32> completions;
    while (ibv_poll_cq(&cq, completions.size(), completions.data()) > 0) {
    }
}

}  // namespace

size_t QueuePair::buffer_size(const verbs::Device& device) noexcept {
    return round_up(sizeof(ibv_grh) + device.mtu(), cache_line);
}

size_t QueuePair::memory_size(const verbs::Device& device, uint32_t depth) noexcept {
    return (1 + receives_per_send) * depth * buffer_size(device);
}

// Only a trial shows how much of the limit the process has used already.
std::unique_ptr<QueuePair> QueuePair::create(const verbs::Device& device, ibv_pd& pd,
                                             ibv_comp_channel& channel) {
    for (uint32_t depth = greatest_depth; depth > least_depth; depth /= 2) {
        if (memory_size(device, depth) > memory_budget() ||
            receives_per_send * depth > device.max_queue_entries()) {
            continue;
        }
        try {
            return std::make_unique<QueuePair>(device, pd, channel, depth);
        } catch (const Failure& failure) {
            if (DAT_GET_TYPE(failure.code()) != DAT_INSUFFICIENT_RESOURCES) throw;
        }
    }
    return std::make_unique<QueuePair>(device, pd, channel, least_depth);
}

QueuePair::QueuePair(const verbs::Device& device, ibv_pd& pd, ibv_comp_channel& channel,
                     uint32_t depth)
    : port_(device.port()),
      depth_(depth),
      buffer_size_(buffer_size(device)),
      memory_(Mapping::anonymous(memory_size(device, depth))) {
    // Before Linux 5.12, a fork could leave the device with the child's copy of these pages.
    madvise(memory_.data(), memory_.size(), MADV_DONTFORK);
    constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE;
    region_.reset(ibv_reg_mr(&pd, memory_.data(), memory_.size(), access));
    if (!region_) {
        verbs::fail_to_create("register its buffers", errno, DAT_RESOURCE_MEMORY, memory_.size());
    }
    // After an error even unsignalled sends complete, so there is room for them all.
    send_cq_ = create_cq(device.context(), send_depth(), nullptr);
    receive_cq_ = create_cq(device.context(), receive_depth(), &channel);

    // No attribute tells how much a device can send inline.
    for (const uint32_t inline_size : {128, 64, 0}) {
        ibv_qp_init_attr attributes{};
        attributes.qp_type = IBV_QPT_UD;
        attributes.send_cq = send_cq_.get();
        attributes.recv_cq = receive_cq_.get();
        attributes.cap = {.max_send_wr = send_depth(),
                          .max_recv_wr = receive_depth(),
                          .max_send_sge = 1,
                          .max_recv_sge = 1,
                          .max_inline_data = inline_size};
        qp_.reset(ibv_create_qp(&pd, &attributes));
        max_inline_ = inline_size;
        if (qp_) return;
    }
    verbs::fail_to_create("create a UD queue pair", errno, DAT_RESOURCE_DEVICE);
}

int QueuePair::start() noexcept {
    if (const int problem = verbs::change_state(*qp_, IBV_QPS_RESET)) return problem;
    discard_completions(*send_cq_);
    discard_completions(*receive_cq_);
    ibv_qp_attr initial{};
    initial.qp_state = IBV_QPS_INIT;
    initial.port_num = port_;
    initial.qkey = queue_key;
    int problem = ibv_modify_qp(qp_.get(), &initial,
                                IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    if (problem == 0) problem = verbs::change_state(*qp_, IBV_QPS_RTR);
    if (problem == 0) problem = verbs::change_state(*qp_, IBV_QPS_RTS, IBV_QP_SQ_PSN);
    return problem;
}

}  // namespace dapple::soft::flow::ud
