#include "provider/core/spi/event_queue.hpp"

#include "provider/core/spi/transport.hpp"

namespace dapple {

EventQueue::EventQueue() = default;
EventQueue::~EventQueue() = default;

void EventQueue::set_source(std::unique_ptr<CompletionSource> source) noexcept {
    source_ = std::move(source);
}

void EventQueue::merge_pushed_slow() noexcept {
    Fifo<EventNode> in_order;
    for (EventNode* node = pushed_.exchange(nullptr); node != nullptr;) {
        in_order.push_front(*std::exchange(node, node->next));
    }
    while (!in_order.empty()) add_ready(in_order.pop());
}

}  // namespace dapple
