#include "provider/core/event_queue.hpp"

#include "provider/core/transport.hpp"

namespace dapple {

EventQueue::EventQueue() = default;
EventQueue::~EventQueue() = default;

void EventQueue::set_source(std::unique_ptr<CompletionSource> source) noexcept {
    source_ = std::move(source);
}

void EventQueue::absorb_arrivals() noexcept {
    Fifo<Notice> in_order;
    for (Notice* notice = inbox_.exchange(nullptr); notice != nullptr;) {
        in_order.push_front(*std::exchange(notice, notice->next));
    }
    while (!in_order.empty()) admit(in_order.pop());
}

}  // namespace dapple
