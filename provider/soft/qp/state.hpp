// The state that a queue pair's requester and responder share. It is under the endpoint's lock.
#pragma once

#include "provider/core/spi/report.hpp"
#include "provider/soft/memory/region_cache.hpp"
#include "provider/soft/sanitizer.hpp"

namespace dapple::soft {

// Requests that have no credit may use this many bytes of the peer's unexpected queue. Each counts
// its payload and an overhead (guarantee 4).
inline constexpr uint32_t eager_limit = 16 * 1024;
inline constexpr uint32_t eager_overhead = 64;

// How far one attempt to send a message got.
enum class Step : uint8_t {
    idle,       // nothing can go until something arrives or is posted
    no_credit,  // the same, and the peer must be asked for a credit
    sent,       // the whole message was pushed
    placed,     // the request was carried out directly, and is complete
    blocked,    // the link took part of the message or none, and nothing else may go
    failed,     // the connection must end
};

// The access, request or receive for which a connection is ending. It is kept for the log.
struct Culprit {
    const char* name;  // a static string
    uint64_t length;
    std::optional<KeyedAddress> memory;
};

// Needs a cookie whose segments have been kept.
inline Culprit first_segment_of(const Cookie& cookie, const char* name) noexcept {
    if (cookie.kept().empty()) return {name, 0, std::nullopt};
    const DAT_LMR_TRIPLET& first = cookie.kept().front();
    return {name, first.segment_length, KeyedAddress{first.lmr_context, first.virtual_address}};
}

struct QueuePairState {
    template <typename LinkT, typename Local>
    Link::Pushed push(LinkT& to, const Frame& message, const Local& payload,
                      uint32_t& offset) noexcept {
        order.note_departure();
        const uint32_t before = offset;
        const Ack present = ack;
        const Link::Pushed pushed = to.push(message, payload, offset, present);
        if (pushed == Link::Pushed::wholly || offset != before) sent_ack = present;
        unflushed = true;
        bytes_sent += offset - before;
        return pushed;
    }

    void count(TrafficCounter counter) const noexcept { endpoint.counters.add(counter); }

    ChannelOwner& endpoint;
    RegionCache memory;
    uint64_t serial;  // unique in its IA, and not 0

    Link* link = nullptr;
    LinkTraits traits{};
    Ack ack{};
    Ack sent_ack{};
    bool unflushed = false;
    // Input has left work for QueuePair::transmit() or flush_output(), besides an acknowledgement.
    bool has_new_work = false;
    [[no_unique_address]] WireOrder order{};
    uint64_t bytes_sent = 0;
    uint64_t bytes_received = 0;
};

}  // namespace dapple::soft
