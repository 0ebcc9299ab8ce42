// A cookie is one posted operation from its post until its event is dequeued. It is its own node
// in the EVD's list, so a completion needs no room there and cannot be lost.
#pragma once

#include <dat2/udat.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <vector>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/relaxed.hpp"
#include "provider/core/sys/spin_lock.hpp"

namespace dapple {

class CookiePool;

using Segments = std::span<const DAT_LMR_TRIPLET>;

// A posted receive is `receive`; its completion says which kind arrived.
// clang-format off
#define DAPPLE_OPCODES(X)                                                            \
    X(send) X(send_invalidate) X(write) X(read) X(receive) X(receive_invalidate) X(bind) \
    X(write_immediate) X(fetch_add) X(compare_swap) X(send_datagram)                     \
    X(receive_immediate) X(receive_write_immediate) X(receive_datagram)
// clang-format on

#define DAPPLE_ENUMERATOR(name) name,
enum class Opcode : uint8_t { DAPPLE_OPCODES(DAPPLE_ENUMERATOR) count };
#undef DAPPLE_ENUMERATOR

// Whether DAT itself has an event for this opcode; the others take the extension path.
constexpr bool is_standard(Opcode opcode) { return opcode <= Opcode::bind; }

const char* name_of(Opcode opcode) noexcept;
const char* name_of(DAT_DTO_COMPLETION_STATUS status) noexcept;

// Anything that waits in an EVD.
struct Notice {
    enum class Kind : uint8_t { cookie, announcement };

    Notice* next;
    Kind kind;
    bool notifies;  // whether its arrival wakes a waiter or triggers a CNO
};

struct Cookie : Notice {
    Opcode opcode;
    uint8_t flags;   // DAT_COMPLETION_FLAGS
    uint8_t status;  // DAT_DTO_COMPLETION_STATUS
    uint8_t segment_count;
    uint32_t length;     // the posted total; for a completed receive, what arrived
    uint32_t immediate;  // or the key that a Send invalidates
    DAT_CONTEXT context;
    DAT_HANDLE subject;  // what the event names: a bind's RMR, or the endpoint that completed it
    CookiePool* pool;

    void prepare(Opcode kind_of_work, int completion_flags, bool notifying, uint32_t total,
                 DAT_CONTEXT user_context) noexcept {
        notifies = notifying;
        opcode = kind_of_work;
        flags = static_cast<uint8_t>(completion_flags);
        status = DAT_DTO_SUCCESS;
        length = total;
        context.as_64 = user_context.as_64;
    }

    bool has(DAT_COMPLETION_FLAGS flag) const noexcept { return (flags & flag) != 0; }

    // From its post to its completion, `next` and the scratch space belong to the transport.
    // The space lies in front of the cookie and its segments behind, both at fixed offsets.
    template <typename T>
    T& scratch() noexcept {
        static_assert(sizeof(T) % alignof(Cookie) == 0 && std::is_trivial_v<T>);
        return *std::launder(reinterpret_cast<T*>(this) - 1);
    }

    // The caller may reuse its array on return, so whoever needs it later keeps a copy.
    void keep(Segments segments) noexcept {
        auto* kept = reinterpret_cast<DAT_LMR_TRIPLET*>(this + 1);
        segment_count = static_cast<uint8_t>(segments.size());
        if (segments.size() == 1) [[likely]] {
            kept[0] = segments[0];
        } else {
            for (size_t i = 0; i < segments.size(); ++i) kept[i] = segments[i];
        }
    }
    Segments kept() const noexcept {
        return {reinterpret_cast<const DAT_LMR_TRIPLET*>(this + 1), segment_count};
    }
};

// First in, first out, through Notice::next.
template <typename Node>
class Fifo {
public:
    bool empty() const noexcept { return first_ == nullptr; }
    Node* front() const noexcept { return first_; }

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
    Node& pop() noexcept { return *std::exchange(first_, static_cast<Node*>(first_->next)); }

private:
    Node* first_ = nullptr;
    Node* last_ = nullptr;
};

// The cookies of one queue. Room for the whole depth is reserved at once, but a cookie's memory is
// first touched when all earlier ones are in use.
//
// Posters take cookies under the queue's lock. Consumers give them back under their EVD's lock,
// through a single-producer list, so that neither takes the other's lock.
class CookiePool : Pinned {
public:
    struct Shape {
        uint32_t depth;
        uint32_t segments;
        size_t scratch;
        bool shared;  // by the EVDs of several endpoints
    };

    explicit CookiePool(const Shape& shape);

    // These need the queue's lock. take() gives null when the queue is full.
    Cookie* take() noexcept;
    // Null if it would have to touch new memory. It does not heed a depth that has been lowered.
    Cookie* take_used() noexcept {
        Cookie* cookie = nullptr;
        // Pairs with the release in give_back(), whose list links it makes visible.
        if (returned_.load(std::memory_order_acquire) != reused_) [[likely]] {
            ++reused_;
            cookie = std::exchange(oldest_, static_cast<Cookie*>(oldest_->next));
        } else if (spare_ != nullptr) {
            ++taken_otherwise_;
            cookie = std::exchange(spare_, static_cast<Cookie*>(spare_->next));
        }
        return cookie;
    }
    void put_back(Cookie& cookie) noexcept {
        cookie.next = std::exchange(spare_, &cookie);
        taken_otherwise_ -= 1;
    }
    // Cookies that will never complete.
    void forget(uint32_t count) noexcept { taken_otherwise_ -= count; }
    void set_depth(uint32_t depth) noexcept { depth_ = depth; }

    // Needs the EVD's lock. Its last act lets the pool be destroyed.
    void give_back(Cookie& cookie) noexcept {
        if (shape_.shared) [[unlikely]]
            return give_back_shared(cookie);
        give_back_unshared(cookie);
    }
    bool is_shared() const noexcept { return shape_.shared; }
    void give_back_unshared(Cookie& cookie) noexcept {
        std::exchange(newest_, &cookie)->next = &cookie;
        returned_.store(returned_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    }

    // Makes room for a later set_depth(). Takes `queue_lock` only once it has the memory.
    void reserve(uint32_t depth, SpinLock& queue_lock);

    uint32_t depth() const noexcept { return depth_; }
    uint32_t segments() const noexcept { return shape_.segments; }
    // Posted, and not yet dequeued. Needs the queue's lock while anything can be posted.
    uint32_t in_use() const noexcept;

private:
    struct Block {
        std::unique_ptr<std::byte[]> memory;
        std::unique_ptr<Block> earlier;
        size_t untouched;
    };

    uint32_t count_in_use() const noexcept {
        return reused_ + taken_otherwise_ - returned_.load(std::memory_order_acquire);
    }
    [[gnu::noinline]] void give_back_shared(Cookie& cookie) noexcept;
    Cookie* fresh() noexcept;
    size_t stride() const noexcept;
    std::unique_ptr<Block> make_block(size_t cookies) const;

    const Shape shape_;
    uint32_t depth_;
    uint32_t capacity_;
    uint32_t reused_ = 0;  // from the returned list; all three counts wrap
    uint32_t taken_otherwise_ = 0;
    Cookie* spare_ = nullptr;
    Cookie* oldest_;  // the returned list always keeps its newest node
    std::unique_ptr<Block> blocks_;

    mutable SpinLock return_lock_;  // only when shared
    Cookie* newest_;
    std::atomic<uint32_t> returned_{0};
};

}  // namespace dapple
