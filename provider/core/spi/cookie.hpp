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
#include "provider/core/sys/fifo.hpp"
#include "provider/core/sys/relaxed.hpp"

namespace dapple {

class CookiePool;

using Segments = std::span<const DAT_LMR_TRIPLET>;

// A posted receive is `receive`; its completion says which kind arrived. The first four have the
// values of their DAT_DTOS.
// clang-format off
#define DAPPLE_OPCODES(X)                                                                \
    X(send) X(write) X(read) X(receive) X(send_invalidate) X(receive_invalidate) X(bind) \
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
struct EventNode {
    // A shared cookie is one of an SRQ.
    enum class Kind : uint8_t { cookie, shared_cookie, control_event };

    EventNode* next;
    Kind kind;
    bool notifies;  // whether its arrival wakes a waiter or triggers a CNO
};

struct Cookie : EventNode {
    Opcode opcode;
    uint8_t status;  // DAT_DTO_COMPLETION_STATUS
    uint8_t segment_count;
    uint8_t flags;       // DAT_COMPLETION_FLAGS
    uint32_t length;     // the posted total; for a completed receive, what arrived
    uint32_t immediate;  // or the key that a Send invalidates
    DAT_CONTEXT context;
    DAT_HANDLE subject;  // what the event names: a bind's RMR, or the endpoint that completed it
    CookiePool* pool;

    void prepare(Opcode kind_of_work, int completion_flags, bool notifying, uint32_t total,
                 const DAT_CONTEXT& user_context) noexcept {
        notifies = notifying;
        opcode = kind_of_work;
        status = DAT_DTO_SUCCESS;
        flags = static_cast<uint8_t>(completion_flags);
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

    // Has room for as many segments as the queue allows.
    DAT_LMR_TRIPLET* segment_space() noexcept {
        return reinterpret_cast<DAT_LMR_TRIPLET*>(this + 1);
    }

    // Copies the segments into the cookie for later use, since the consumer may reuse its array as
    // soon as the post returns. `segments` may be in segment_space() already.
    void keep(Segments segments) noexcept {
        DAT_LMR_TRIPLET* const kept = segment_space();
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

}  // namespace dapple
