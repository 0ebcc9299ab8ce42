// The UD queue pair on which a ucm IA sends and receives its messages. Everything runs under the
// control lock.
#pragma once

#include <map>

#include "provider/openib_common/port.hpp"

namespace dapple::verbs::ucm {

class MessageQueue final : AsyncEventHandler, NonCopyable {
public:
    using Receiver = std::function<void(const cm::Message&)>;

    // `receiver` may throw, which loses that message.
    MessageQueue(cm::Port& port, Receiver receiver);
    // Gives the device a moment to finish the sends.
    ~MessageQueue();

    cm::QpAddress address() const noexcept { return port_.address_of(qp_->qp_num, cm::QpType::ud); }

    // A message that cannot be sent is dropped.
    void send(const cm::QpAddress& to, const cm::Message& message) noexcept;
    // Hands what has arrived to the receiver. The reactor does this unasked.
    void receive() noexcept;
    // Sleeps until something may have arrived. This is for an IA whose reactor has stopped.
    void await_arrival(Clock::duration at_most) const noexcept;

private:
    using AddressHandle = std::shared_ptr<ibv_ah>;

    static constexpr size_t slot_size = 256;
    static constexpr size_t overflow_size = 4096;

    std::byte* slot(size_t index) const noexcept;
    ibv_sge segment(const std::byte* start, size_t size) const noexcept;
    CqHandle create_cq(ibv_comp_channel* channel);
    void create_queue_pair();
    int post_receive(size_t index) noexcept;
    void deliver(const ibv_wc& completion) noexcept;
    const AddressHandle& handle_for(const cm::QpAddress& to);
    void retire_sends() noexcept;
    void on_async_event(ibv_event_type type) noexcept override;

    cm::Port& port_;
    const Receiver receiver_;
    const uint32_t depth_;  // of each queue
    // This holds the slots of the receives, those of the sends, and the overflow.
    const Mapping memory_;
    PdHandle pd_;
    MrHandle region_;
    ForkSafeHandle<ibv_comp_channel, close_completion_channel> channel_;
    CqHandle send_cq_;
    CqHandle receive_cq_;
    std::map<std::pair<uint16_t, cm::Gid>, AddressHandle> handles_;
    // The device may read an address handle until the send completes. Sends complete in order.
    std::vector<AddressHandle> sending_to_;
    uint64_t sends_posted_ = 0;
    uint64_t sends_retired_ = 0;
    bool failure_logged_ = false;
    QpHandle qp_;
    Watch watch_;
    Timer receive_more_;
};

}  // namespace dapple::verbs::ucm
