// What the two halves of a connection share. All of it is under the endpoint's lock.
#pragma once

#include <array>
#include <optional>

#include "provider/soft/keys.hpp"

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define DAPPLE_THREAD_SANITIZER
#endif
#endif
#if defined(__SANITIZE_THREAD__) || defined(DAPPLE_THREAD_SANITIZER)
#include <sanitizer/tsan_interface.h>
#endif

namespace dapple::soft {

// What requests may use without a credit, each counting its payload and an overhead (guarantee 4).
inline constexpr uint32_t window_size = 16 * 1024;
inline constexpr uint32_t window_overhead = 64;

// For counts that wrap.
constexpr bool is_ahead(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b) > 0; }

// ThreadSanitizer cannot see that a link orders its two ends, which may be in one process.
#if defined(__SANITIZE_THREAD__) || defined(DAPPLE_THREAD_SANITIZER)
inline char wire;
inline void note_departure() noexcept { __tsan_release(&wire); }
inline void note_arrival() noexcept { __tsan_acquire(&wire); }
#else
inline void note_departure() noexcept {}
inline void note_arrival() noexcept {}
#endif

// A cookie's segments as memory.
class LocalSpans {
public:
    operator Spans() const noexcept { return {spans_.data(), static_cast<size_t>(count_)}; }

private:
    friend struct Context;

    int count_;
    std::array<iovec, most_segments> spans_;
};

// How far one attempt to send got.
enum class Step : uint8_t {
    idle,     // nothing can go until something arrives or is posted
    sent,     // one whole message
    blocked,  // in the middle of one, so nothing else may go
    failed,   // the connection must end
};

struct Context {
    [[nodiscard]] bool resolve(const Cookie& cookie, const Zone& in_zone, uint32_t access,
                               LocalSpans& out) const noexcept {
        out.count_ = keys.resolve(cookie.kept(), in_zone, access, user, out.spans_.data());
        return out.count_ >= 0;
    }

    bool push(const Frame& message, Spans payload, uint32_t& offset) noexcept {
        note_departure();
        const uint32_t before = offset;
        const bool whole = link->push(message, payload, offset, flow);
        if (whole || offset != before) told = flow;
        unflushed = true;
        bytes_moved += offset - before;
        return whole;
    }

    void count(TrafficCounter counter) const noexcept { endpoint.counters.add(counter); }

    ChannelOwner& endpoint;
    KeyTable& keys;
    KeyUser& user;
    const Zone& zone;
    uint64_t serial;  // unique in its IA, and not 0

    Link* link = nullptr;
    LinkTraits traits{};
    EventQueue* held = nullptr;  // the EVD whose consumer is doing this work
    Flow flow{};
    Flow told{};  // what the peer has been sent of it
    bool unflushed = false;
    uint64_t bytes_moved = 0;
};

}  // namespace dapple::soft
