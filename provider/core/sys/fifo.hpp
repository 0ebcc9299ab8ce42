// An intrusive FIFO queue, linked through each node's `next`.
#pragma once

#include <utility>

namespace dapple {

template <typename Node>
class Fifo {
public:
    bool empty() const noexcept { return first_ == nullptr; }
    Node* front() const noexcept { return first_; }
    Node& back() const noexcept { return *last_; }

    void push(Node& node) noexcept {
        node.next = nullptr;
        if (first_ == nullptr) {
            first_ = &node;
        } else {
            last_->next = &node;
        }
        last_ = &node;
    }
    void push_front(Node& node) noexcept {
        if (first_ == nullptr) last_ = &node;
        node.next = std::exchange(first_, &node);
    }
    // Moves all the nodes of `earlier` in front of this queue's.
    void prepend(Fifo& earlier) noexcept {
        if (earlier.empty()) return;
        if (empty()) last_ = earlier.last_;
        earlier.last_->next = std::exchange(first_, std::exchange(earlier.first_, nullptr));
    }
    Node& pop() noexcept { return *std::exchange(first_, static_cast<Node*>(first_->next)); }

private:
    Node* first_ = nullptr;
    Node* last_ = nullptr;
};

}  // namespace dapple
