// What an endpoint says of itself when `datinfo --pid` asks. Nothing here is kept up to date: it is
// read from the queues at that moment.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "provider/core/spi/transport.hpp"

namespace dapple {

// No lock is awaited for longer than this for a report, since its holder may be in a page fault.
inline constexpr Clock::duration report_lock_wait = std::chrono::milliseconds(1);

// Why a request, or a message from the peer, is not complete. The names are part of datinfo's JSON.
// clang-format off
#define DAPPLE_WAIT_CAUSES(X)                                                                      \
    X(transport, "the transport has not completed it")                                             \
    X(lock_held, "a thread is holding the queues' lock, as in a page fault or a long copy")        \
    X(peer_receive, "the peer has posted no receive")                                              \
    X(peer_receive_or_stopped, "the peer has posted no receive, or is stopped")                    \
    X(peer_stopped, "the peer's process is stopped")                                               \
    X(peer_silent, "the peer has it but does not answer, as if stopped or in a page fault")        \
    X(socket_full, "the socket is full, because the peer is not reading")                          \
    X(link_full, "the link has no room, because the peer or the network is behind")                \
    X(network, "the peer's host has not acknowledged the data")                                    \
    X(device, "the device has not completed it")                                                   \
    X(device_or_peer_receive,                                                                      \
      "the device has not completed it; the peer has probably posted no receive")                  \
    X(suppressed, "it may be complete, since the device does not report suppressed requests")      \
    X(receive, "this endpoint has no receive posted")                                              \
    X(shared_receive, "the SRQ is empty")
// clang-format on

#define DAPPLE_ENUMERATOR(name, text) name,
enum class WaitCause : uint8_t { DAPPLE_WAIT_CAUSES(DAPPLE_ENUMERATOR) };
#undef DAPPLE_ENUMERATOR

// One of the paths that a link's packets take.
struct RailReport {
    struct Counter {
        const char* name;  // a static string
        uint64_t value;    // a count, or a level such as a round-trip time
    };

    std::string name;
    const char* state;  // a static string, such as "up"
    std::vector<Counter> counters;
};

// An address, and the local or remote key that goes with it.
struct KeyedAddress {
    uint32_t key;
    uint64_t address;
};

struct RequestReport {
    explicit RequestReport(const Cookie& cookie) noexcept
        : opcode(cookie.opcode), length(cookie.length), context(cookie.context.as_64) {}

    Opcode opcode;
    uint32_t length;
    uint64_t context;                    // the consumer's cookie
    std::optional<KeyedAddress> target;  // if the transport keeps it
};

struct ChannelReport {
    // The oldest request that is not complete, and what it waits for. There may be a cause alone.
    std::optional<RequestReport> oldest;
    std::optional<WaitCause> request_wait;
    // That request was posted no later than this, if the transport happens to know.
    std::optional<Clock::time_point> posted_by;
    uint64_t progress = 0;  // as Channel::request_progress()
    // What a message from the peer waits for, if one is known to wait.
    std::optional<WaitCause> arrival_wait;
    pid_t peer_process = 0;  // if the link knows it
    std::vector<RailReport> rails;
};

struct QueueReport {
    uint32_t depth = 0;
    uint64_t finished = 0;
    uint64_t outstanding = 0;
    // Completions that take up room until they are dequeued. It is unknown while the lock is held.
    std::optional<uint64_t> undequeued;
};

struct EndpointReport {
    DAT_EP_STATE state = DAT_EP_STATE_UNCONNECTED;
    bool active = false;  // this side connected
    DAT_CONN_QUAL qualifier = 0;
    Path path;
    QueueReport requests;
    QueueReport receives;
    ChannelReport channel;
    // The two waits of `channel` have lasted at least this long.
    Clock::duration request_age{};
    Clock::duration arrival_age{};
};

}  // namespace dapple
