// A doubly linked list through its elements' own nodes, so that no operation allocates.
#pragma once

#include <cstddef>
#include <utility>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/relaxed.hpp"

namespace dapple::soft {

struct ListNode {
    ListNode* next = nullptr;
    ListNode* previous = nullptr;
};

// `T` derives from ListNode. Only size() may be called without the lock that guards the list.
template <typename T>
class IntrusiveList : NonCopyable {
public:
    bool empty() const noexcept { return first_ == nullptr; }
    size_t size() const noexcept { return size_; }
    T& front() const noexcept { return static_cast<T&>(*first_); }

    void push_back(T& element) noexcept {
        ListNode& node = element;
        node = {nullptr, last_};
        (last_ != nullptr ? last_->next : first_) = &node;
        last_ = &node;
        size_ += 1;
    }
    void remove(T& element) noexcept {
        const ListNode& node = element;
        (node.previous != nullptr ? node.previous->next : first_) = node.next;
        (node.next != nullptr ? node.next->previous : last_) = node.previous;
        size_ -= 1;
    }

    // `visit` may remove the element that it is given.
    template <typename Visit>
    void for_each(Visit&& visit) {
        for (ListNode* node = first_; node != nullptr;) {
            visit(static_cast<T&>(*std::exchange(node, node->next)));
        }
    }

private:
    ListNode* first_ = nullptr;
    ListNode* last_ = nullptr;
    Relaxed<uint32_t> size_{0};
};

}  // namespace dapple::soft
