// Counter storage. Each set has one writer at a time, so counting is a plain add.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "provider/core/sys/relaxed.hpp"

namespace dapple {

// These count what happens on a connection: on the endpoint under its lock or, where there is no
// endpoint, on the IA under the control lock. An IA reports the sum.
#define DAPPLE_TRAFFIC_COUNTERS(X)                                                        \
    X(connects, "connection attempts started")                                            \
    X(disconnects, "disconnects asked for")                                               \
    X(established_active, "connections established by connecting")                        \
    X(established_passive, "connections established by accepting")                        \
    X(rejects_received, "attempts that the remote consumer rejected")                     \
    X(connects_refused, "attempts that found no listener")                                \
    X(connects_timed_out, "attempts that ran out of time")                                \
    X(connections_closed, "connections that ended in DISCONNECTED")                       \
    X(connections_broken, "attempts and connections that ended in any other failure")     \
    X(wakeups_sent, "times that a sleeping peer was woken")                               \
    X(thread_rescues, "times that the progress thread found work that a poller had left") \
    X(nudges_sent, "times that a peer which had stopped polling was nudged")              \
    X(retractions, "requests taken back from such a peer, to be placed directly")         \
    X(general_path_posts, "software posts that did not take the fast path")               \
    X(general_path_arrivals, "polls whose input did not take the fast path")              \
    X(link_fallbacks, "connections within this host that had to use TCP")                 \
    X(credit_waits, "sends that waited here for the peer to post a receive")              \
    X(receive_waits, "arrivals that waited here for a receive")                           \
    X(ring_placements, "one-sided requests sent for the peer to execute")                 \
    X(direct_placements, "one-sided requests copied with process_vm_writev or _readv")    \
    X(mapped_placements, "one-sided requests done on mapped memory of the peer")          \
    X(split_copies, "large pieces sent that both ends copied at once")                    \
    X(retransmissions, "address requests sent again")                                     \
    X(address_requests, "connects of datagram endpoints")                                 \
    X(addresses_resolved, "address handles given to the consumer")                        \
    X(duplicate_requests, "address requests that arrived again")                          \
    X(datagrams_dropped, "datagrams that found no receive")                               \
    X(socket_drops, "packets that the kernel dropped at the datagram socket")             \
    X(stray_packets, "packets for an endpoint or a process that is no longer there")      \
    X(stray_connections, "connections to a listener that never became a request")         \
    X(malformed_frames, "frames, records and packets that broke the protocol")            \
    X(crc_errors, "frames that failed their CRC")                                         \
    X(access_violations, "remote accesses refused")

// These count what happens on an IA, under the control lock or, for async events, the async lock.
#define DAPPLE_ADAPTER_COUNTERS(X)                                                         \
    X(requests_received, "connection requests that reached a service point")               \
    X(requests_accepted, "connection requests accepted")                                   \
    X(requests_rejected, "connection requests that the consumer rejected")                 \
    X(requests_overflowed, "connection requests refused for lack of room")                 \
    X(address_requests_received, "those of the requests received that ask for an address") \
    X(records_made, "records made of peers and of their address requests")                 \
    X(records_freed, "such records freed")                                                 \
    X(async_events, "events for the async EVD")                                            \
    X(async_endpoint_events, "those of them that report a broken endpoint")                \
    X(async_overflow_events, "those of them that report an overflow")                      \
    X(qualifiers_chosen, "service points made by dat_psp_create_any")

// These count what happens on an EVD, under its lock.
#define DAPPLE_DISPATCHER_COUNTERS(X)                      \
    X(waits, "calls of dat_evd_wait")                      \
    X(waits_blocked, "times that a wait went to sleep")    \
    X(waits_woken, "times that a sleeping wait was woken") \
    X(dequeues_found, "dequeues that returned an event")   \
    X(dequeues_empty, "dequeues that found nothing")       \
    X(dequeues_polled, "dequeues that found their event by polling the transport")

#define DAPPLE_ENUMERATOR(name, help) name,
enum class TrafficCounter : uint8_t { DAPPLE_TRAFFIC_COUNTERS(DAPPLE_ENUMERATOR) count };
enum class AdapterCounter : uint8_t { DAPPLE_ADAPTER_COUNTERS(DAPPLE_ENUMERATOR) count };
enum class DispatcherCounter : uint8_t { DAPPLE_DISPATCHER_COUNTERS(DAPPLE_ENUMERATOR) count };
#undef DAPPLE_ENUMERATOR

template <typename Id>
class Counters {
public:
    static constexpr auto size = static_cast<size_t>(Id::count);

    void add(Id id, uint64_t amount = 1) noexcept { values_[static_cast<size_t>(id)] += amount; }
    void add(const Counters& other) noexcept {
        for (size_t i = 0; i < size; ++i) values_[i] += other.values_[i];
    }
    uint64_t operator[](Id id) const noexcept { return values_[static_cast<size_t>(id)]; }

private:
    std::array<Relaxed<uint64_t>, size> values_{};
};

}  // namespace dapple
