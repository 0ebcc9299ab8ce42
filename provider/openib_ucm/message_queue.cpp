#include "provider/openib_ucm/message_queue.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <climits>
#include <thread>

#include "dat/common/status.hpp"
#include "provider/core/spi/datagram.hpp"
#include "provider/verbs/status_map.hpp"

namespace dapple::verbs::ucm {
namespace {

using namespace std::chrono_literals;

constexpr int batch = 16;

uint32_t queue_depth(const Device& device) {
    const uint64_t wanted = settings::read_number(settings::ucm_qp_size);
    return static_cast<uint32_t>(std::min<uint64_t>(wanted, device.max_queue_entries()));
}

// On RoCE a path to a GID that does not exist takes a second to fail, so an answer goes to the GID
// in the routing header, and not to the one that the message claims.
void take_sender_from(Bytes routing_header, cm::Message& message) noexcept {
    constexpr std::byte ipv6{6};
    if ((routing_header[0] >> 4) != ipv6) return;
    cm::Gid& gid = message.source.gid;
    std::ranges::copy(routing_header.subspan(offsetof(ibv_grh, sgid), gid.size()), gid.begin());
}

[[noreturn]] void fail_to_start(int problem, uint64_t bytes = 0) {
    fail_to_create("start ucm's queue pair for connection messages", problem, DAT_RESOURCE_DEVICE,
                   bytes);
}

}  // namespace

MessageQueue::MessageQueue(cm::Port& port, Receiver receiver)
    : port_(port),
      receiver_(std::move(receiver)),
      depth_(queue_depth(port.device)),
      memory_(Mapping::anonymous(2 * size_t{depth_} * slot_size + overflow_size)),
      sending_to_(depth_),
      watch_(port.owner.reactor, [this](uint32_t) { receive(); }),
      receive_more_(port.owner.reactor, [this] { receive(); }) {
    static_assert(slot_size ==
                  routing_header_size + cm::Message::header_size + cm::PrivateData::capacity);
    ibv_context* const context = port.device.context();
    pd_.reset(ibv_alloc_pd(context));
    if (!pd_) fail_to_start(errno);
    constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE;
    region_.reset(ibv_reg_mr(pd_.get(), memory_.data(), memory_.size(), access));
    if (!region_) fail_to_start(errno, memory_.size());
    if (!channel_.open([&] { return ibv_create_comp_channel(context); })) {
        fail_errno("create a completion channel");
    }
    send_cq_ = create_cq(nullptr);
    receive_cq_ = create_cq(channel_.get());
    create_queue_pair();
    if (!watch_.set(channel_.events_descriptor(), EPOLLIN)) fail_errno("watch an RDMA device");
}

MessageQueue::~MessageQueue() {
    const Clock::time_point deadline = Clock::now() + 100ms;
    for (retire_sends(); sends_retired_ != sends_posted_ && Clock::now() < deadline;
         retire_sends()) {
        std::this_thread::sleep_for(100us);
    }
}

std::byte* MessageQueue::slot(size_t index) const noexcept {
    return memory_.data() + index * slot_size;
}

ibv_sge MessageQueue::segment(const std::byte* start, size_t size) const noexcept {
    return {reinterpret_cast<uintptr_t>(start), static_cast<uint32_t>(size), region_->lkey};
}

CqHandle MessageQueue::create_cq(ibv_comp_channel* channel) {
    CqHandle cq(ibv_create_cq(port_.device.context(), static_cast<int>(depth_),
                              static_cast<AsyncEventHandler*>(this), channel, 0));
    if (!cq) fail_to_start(errno);
    return cq;
}

void MessageQueue::create_queue_pair() {
    ibv_qp_init_attr wanted{};
    wanted.qp_context = static_cast<AsyncEventHandler*>(this);
    wanted.qp_type = IBV_QPT_UD;
    wanted.send_cq = send_cq_.get();
    wanted.recv_cq = receive_cq_.get();
    wanted.cap.max_send_wr = wanted.cap.max_recv_wr = depth_;
    wanted.cap.max_send_sge = 1;
    wanted.cap.max_recv_sge = 2;
    qp_.reset(ibv_create_qp(pd_.get(), &wanted));
    if (!qp_) fail_to_start(errno);

    int problem = start_datagram_qp(*qp_, port_.init_attributes(cm::QpType::ud));
    for (size_t index = 0; problem == 0 && index < depth_; ++index) problem = post_receive(index);
    if (problem == 0) problem = ibv_req_notify_cq(receive_cq_.get(), 0);
    if (problem != 0) fail_to_start(problem);
}

// A datagram that is longer than its receive may fail the queue pair, so every receive ends in the
// one overflow area, which is never read.
int MessageQueue::post_receive(size_t index) noexcept {
    std::array segments{segment(slot(index), slot_size),
                        segment(slot(2 * size_t{depth_}), overflow_size)};
    ibv_recv_wr request{index, nullptr, segments.data(), static_cast<int>(segments.size())};
    ibv_recv_wr* refused = nullptr;
    return ibv_post_recv(qp_.get(), &request, &refused);
}

void MessageQueue::receive() noexcept {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(channel_.get(), &cq, &context) == 0) {
        ibv_ack_cq_events(cq, 1);
        ibv_req_notify_cq(cq, 0);
    } else if (errno != EAGAIN && errno != EINTR) {
        // The descriptor of a removed device stays readable.
        return watch_.clear();
    }
    // One call takes all that was waiting when it began, and little more, so that consumers get the
    // control lock during a flood.
    std::array<ibv_wc, batch> completions;
    for (uint32_t taken = 0; taken < depth_; taken += batch) {
        const int count = ibv_poll_cq(receive_cq_.get(), batch, completions.data());
        for (int i = 0; i < count; ++i) deliver(completions[i]);
        if (count < batch) return;
    }
    receive_more_.start();
}

void MessageQueue::deliver(const ibv_wc& completion) noexcept {
    if (completion.status == IBV_WC_WR_FLUSH_ERR) return;
    std::optional<cm::Message> message;
    if (completion.status == IBV_WC_SUCCESS && completion.byte_len >= routing_header_size) {
        const Bytes received(slot(completion.wr_id),
                             std::min<size_t>(completion.byte_len, slot_size));
        message = cm::decode_datagram(received.subspan(routing_header_size));
        if (message && (completion.wc_flags & IBV_WC_GRH) != 0)
            take_sender_from(received, *message);
    }
    post_receive(completion.wr_id);
    // Answers go to the queue pair that a message names, which must therefore be its sender.
    if (!message || message->source_qpn != completion.src_qp) {
        return port_.owner.traffic.add(TrafficCounter::malformed_frames);
    }
    guarded("connection message", [&] { receiver_(*message); });
}

void MessageQueue::await_arrival(Clock::duration at_most) const noexcept {
    pollfd readable{channel_.events_descriptor(), POLLIN, 0};
    const int64_t timeout = std::chrono::ceil<std::chrono::milliseconds>(at_most).count();
    poll(&readable, 1, static_cast<int>(std::clamp<int64_t>(timeout, 0, INT_MAX)));
}

const MessageQueue::AddressHandle& MessageQueue::handle_for(const cm::QpAddress& to) {
    const std::pair key(to.lid, to.gid);
    if (const auto known = handles_.find(key); known != handles_.end()) return known->second;
    constexpr size_t max_handles = 4096;
    if (handles_.size() == max_handles) handles_.clear();
    ibv_ah_attr path = port_.path_to(to);
    ibv_ah* const made = ibv_create_ah(pd_.get(), &path);
    if (made == nullptr) {
        fail(bare(DAT_INVALID_ADDRESS), "%s has no path to LID %u, GID %s: %s", port_.device.name(),
             to.lid, to.ia_address().numeric().data(), errno_text(errno).c_str());
    }
    return handles_.emplace(key, AddressHandle(made, Deleter<ibv_destroy_ah>())).first->second;
}

void MessageQueue::send(const cm::QpAddress& to, const cm::Message& message) noexcept {
    retire_sends();
    if (sends_posted_ - sends_retired_ == depth_) return;
    const size_t index = sends_posted_ % depth_;
    try {
        sending_to_[index] = handle_for(to);
    } catch (const std::exception& failure) {
        if (!std::exchange(failure_logged_, true)) log::warning("ucm: %s", failure.what());
        return;
    }
    cm::Message::Buffer buffer;
    const Bytes bytes = message.encode(buffer);
    std::byte* const start = slot(depth_ + index);
    std::ranges::copy(bytes, start);
    ibv_sge gather = segment(start, bytes.size());

    ibv_send_wr request{};
    request.sg_list = &gather;
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    request.send_flags = IBV_SEND_SIGNALED;
    request.wr.ud = {sending_to_[index].get(), to.qpn, cm::queue_key};
    ibv_send_wr* refused = nullptr;
    if (ibv_post_send(qp_.get(), &request, &refused) == 0) ++sends_posted_;
}

void MessageQueue::retire_sends() noexcept {
    bool failed = false;
    ibv_wc completion{};
    while (sends_retired_ != sends_posted_ && ibv_poll_cq(send_cq_.get(), 1, &completion) == 1) {
        sending_to_[sends_retired_++ % depth_].reset();
        failed = failed || completion.status != IBV_WC_SUCCESS;
    }
    // A failed send stops the send queue (the SQE state) until it is restarted.
    if (failed && state_of(*qp_) == IBV_QPS_SQE) change_state(*qp_, IBV_QPS_RTS);
}

void MessageQueue::on_async_event(ibv_event_type type) noexcept {
    if (type != IBV_EVENT_QP_FATAL && type != IBV_EVENT_CQ_ERR) return;
    log::error("ucm's queue pair on %s has failed (%s); close the IA and open it again",
               port_.device.name(), ibv_event_type_str(type));
    port_.owner.report(DAT_ASYNC_ERROR_IA_CATASTROPHIC, nullptr, DAT_IA_OTHER_ERROR);
}

}  // namespace dapple::verbs::ucm
