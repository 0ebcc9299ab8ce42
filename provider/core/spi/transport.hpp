// The interface that a transport implements for the core. A transport moves bytes, reports what
// happened and states its capabilities as data; every DAT rule stays in the core.
//
// LockRank, in provider/core/sys/lock_rank.hpp, gives the order of the locks.
//
// Unless a method says otherwise, it is called under the control lock alone, and may throw Failure
// as long as it then leaves nothing changed. Objects are destroyed under the control lock, after
// those that depend on them.
#pragma once

#include <poll.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "provider/core/spi/work_queue.hpp"
#include "provider/core/sys/address.hpp"
#include "provider/core/sys/mapping.hpp"
#include "provider/core/sys/port_range.hpp"
#include "provider/core/sys/reactor.hpp"
#include "provider/core/sys/thread.hpp"

namespace dapple {

// The most private data that any transport carries.
inline constexpr size_t max_private_data = 256;

struct Capabilities {
    std::string transport;  // "soft" or "verbs"
    std::string device;
    std::string vendor;
    uint32_t hardware_version = 0;
    uint64_t firmware_version = 0;  // major in the upper half
    // Further provider attributes, as name and value.
    std::vector<std::pair<std::string, std::string>> attributes;

    uint32_t endpoints = 0;
    uint32_t dispatchers = 0;
    uint32_t dispatcher_length = 0;
    uint32_t zones = 0;
    uint32_t regions = 0;
    uint32_t windows = 0;
    uint32_t shared_queues = 0;
    uint32_t shared_queue_depth = 0;
    uint32_t queue_depth = 0;
    uint32_t segments = 0;  // at most 255
    uint32_t read_segments = 0;
    uint32_t reads_in = 0;
    uint32_t reads_out = 0;
    uint32_t message_size = 0;
    uint64_t region_size = 0;

    // Bytes of private data, each at most max_private_data.
    uint32_t connect_data = 0;
    uint32_t accept_data = 0;
    uint32_t reject_data = 0;

    // Bytes of Cookie::scratch() for each request and receive.
    size_t request_scratch = 0;
    size_t receive_scratch = 0;

    bool immediate_data = false;
    bool atomics = false;
    bool datagrams = false;
    bool zero_based = false;
    bool zone_windows = false;
    bool endpoint_windows = false;
    bool send_invalidate = false;
    bool type_of_service = false;
    bool low_watermark = false;
    bool high_watermark = false;  // the transport knows how many shared receives an endpoint holds
    bool read_needs_remote_write = false;
    bool cno_polling = false;  // a CNO waiter that polls saves the transport a thread wake-up
};

// ---- Memory

class Zone : public Interface {};

struct RegionSpec {
    std::byte* start;
    uint64_t length;
    DAT_MEM_PRIV_FLAGS privileges;
    bool zero_based;
};

class Region : public Interface {
public:
    virtual DAT_LMR_CONTEXT local_key() const noexcept = 0;
    virtual DAT_RMR_CONTEXT remote_key() const noexcept = 0;
    // Once this returns, nothing touches the memory (guarantee 8 in docs/guarantees.md), and the
    // region can only be destroyed.
    virtual void revoke() = 0;
};

struct Binding {
    Region* region;    // null to unbind
    uint64_t address;  // as the region's own key addresses it
    uint32_t length;
    DAT_MEM_PRIV_FLAGS privileges;
    bool zero_based;
};

class Channel;

enum class WindowScope : uint8_t { zone, endpoint };

class Window : public Interface {
public:
    // Called with no endpoint's lock, just before the same thread posts Opcode::bind for this
    // window on `channel`.
    virtual void prepare(const Binding& binding, Channel& channel) = 0;
    // Returns the new key, once that bind has been posted.
    virtual DAT_RMR_CONTEXT key() const noexcept = 0;
    // Returns false once the window is unbound or invalidated, or its bind has failed.
    virtual bool bound() const noexcept = 0;
};

// ---- Completions

// The source of one EVD's completions. Its methods other than the first run under the EventQueue's
// lock, without the control lock.
class CompletionSource : public Interface {
public:
    // While set, completions must reach the EventQueue although nobody polls or waits on it.
    virtual void set_has_cno(bool has_cno) = 0;
    // While set, the CNO's waiter polls this source and clears the setting before it sleeps, so
    // completions may wait for a poll as they do with no CNO. Needs Capabilities::cno_polling.
    virtual void set_cno_polling(bool /*polling*/) noexcept {}

    enum class Advice : uint8_t { carry_on, yield };
    // Appends what has completed. Never blocks or allocates. Advises a yield when polling is
    // keeping the peer or another thread off the processor.
    virtual Advice poll() noexcept = 0;

    // Called when a waiter is about to sleep. Fills in the descriptors whose readiness should wake
    // it, and returns how many. Any other wake-up must come through EventQueue::push() or
    // append_batch(). The core polls once more before it sleeps.
    virtual size_t prepare_sleep(std::span<pollfd> descriptors) noexcept = 0;
    // Follows every prepare_sleep(), with the descriptors' revents.
    virtual void finish_sleep(std::span<const pollfd> descriptors) noexcept = 0;

    static constexpr size_t max_sleep_descriptors = 64;
};

// ---- Shared receive queues

class SharedQueueOwner {
public:
    // Called under any lock when the queue falls below the mark given to arm_low_watermark().
    virtual void low_watermark_reached() noexcept = 0;

    SpinLock lock{LockRank::srq};

protected:
    ~SharedQueueOwner() = default;
};

struct SharedQueueSpec {
    SharedQueueOwner& owner;
    Zone& zone;
    uint32_t depth;
    uint32_t segments;
};

// A shared receive queue. Each cookie completes on the `receives` of the endpoint that used it.
// Cookies still posted when the queue is destroyed are dropped.
class SharedQueue : public Interface {
public:
    // Entered with the owner's lock and no other. Releases that lock, since what follows a post
    // may need an endpoint's. After a failure, the lock is still held.
    virtual DAT_RETURN post_and_unlock(Cookie& cookie, Segments segments) noexcept = 0;
    virtual void resize(uint32_t depth) = 0;
    // Requests one call of low_watermark_reached(), made at once if the queue is below the mark
    // already. Zero disarms.
    virtual void arm_low_watermark(uint32_t mark) = 0;
    // Receives that no endpoint has taken, or DAT_VALUE_UNKNOWN.
    virtual DAT_COUNT available() noexcept = 0;
};

// ---- Connections

// How a connection or an attempt ended.
enum class CloseReason : uint8_t {
    disconnected,
    broken,
    peer_rejected,
    refused,  // by anything but the remote consumer
    unreachable,
    timed_out,
    accept_failed,
};

struct Path {
    Address local;  // both with their ports
    Address remote;
    const char* link = "";  // a static string: "shm", "tcp" or "verbs"
};

// An endpoint, as its channel sees it.
class ChannelOwner {
public:
    // The methods are called under `lock`.
    virtual void established(const Path& path, Bytes private_data) noexcept = 0;
    // Called exactly once after Channel::start(), when every cookie that the channel was given has
    // been completed. The core posts nothing to the channel afterwards.
    virtual void closed(CloseReason reason, Bytes reject_data) noexcept = 0;
    // The endpoint now holds `count` receives of its shared queue. False means that it has passed
    // its hard watermark, and the connection must break.
    virtual bool holds_shared_receives(uint32_t count) noexcept = 0;

    BiasedLock lock{LockRank::endpoint};
    WorkQueue requests;
    WorkQueue receives;
    Counters<TrafficCounter> counters;

protected:
    ~ChannelOwner() = default;
};

struct ChannelSpec {
    ChannelOwner& owner;
    Zone& zone;
    SharedQueue* shared_queue;  // or null
    uint32_t request_depth;
    uint32_t request_segments;
    uint32_t receive_depth;
    uint32_t receive_segments;
    uint32_t reads_in;
    uint32_t reads_out;
};

struct ConnectSpec {
    Address remote;  // its port is ignored
    DAT_CONN_QUAL qualifier;
    Bytes private_data;
    uint8_t type_of_service;
    // Further addresses of the same peer, which a transport may try if `remote` fails.
    std::vector<Address> alternatives = {};
};

// The key of every empty Write or Read. No responder should check it, but Chelsio's refuse 0.
inline constexpr DAT_RMR_CONTEXT placeholder_key = 1;

// What a request needs besides its cookie and segments.
struct Operands {
    uint64_t remote_address = 0;
    DAT_RMR_CONTEXT remote_key = 0;
    uint64_t operand = 0;  // to add, or to compare with
    uint64_t swap = 0;
    Window* window = nullptr;
};

struct ChannelReport;

// One connection attempt and the connection that follows. An endpoint has a channel only from
// connect or accept until reset or free.
class Channel : public Interface {
public:
    // The two posts run under the endpoint's lock alone. They never block or allocate, and after
    // a failure the cookie is the core's again. Receives may come before start(), requests only
    // after established(). `operands` is null for the two kinds of Send.
    virtual DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept = 0;
    virtual DAT_RETURN post_request(Cookie& cookie, Segments segments,
                                    const Operands* operands) noexcept = 0;

    // Connects or accepts. From here on, failures are reported by closed().
    virtual void start() noexcept = 0;
    // Finishes every request posted so far and then disconnects (guarantee 6). No request follows.
    virtual void close_gracefully() noexcept = 0;
    // Ends the connection or attempt now. Calls closed() with `reason` before it returns, unless
    // that has been called. The core always aborts a started channel before destroying it.
    virtual void abort(CloseReason reason) noexcept = 0;
    // A transport may put off closed() beyond abort() while a peer or a page fault is still using
    // the endpoint's memory. This returns after closed(), and releases the control lock while it
    // waits, so only a consumer's call may make it. It precedes the channel's destruction.
    virtual void await_closed() noexcept {}

    // Brings `requests.finished()` up to date although no consumer polls, and asks the device about
    // suppressed requests, whose completions the next call then finds. It does not wait.
    virtual void update_requests() noexcept {}
    // Says what is outstanding and why (report.hpp). It sends nothing, touches none of the
    // consumer's memory, and waits for no lock longer than report_lock_wait.
    virtual void describe(ChannelReport& /*out*/) {}

    // These three run under the endpoint's lock alone. The first changes while data moves, even if
    // nothing completes.
    virtual uint64_t progress() const noexcept { return 0; }
    // The same for this side's requests alone.
    virtual uint64_t request_progress() const noexcept { return 0; }
    // Counts the receives of the shared queue that this channel holds.
    virtual uint32_t shared_receives_held() const noexcept { return 0; }
};

// A connection request. Destroying it without accept() or reject() refuses it.
class ConnectRequest : public Interface {
public:
    virtual DAT_SERVICE_TYPE service_type() const noexcept { return DAT_SERVICE_TYPE_RC; }
    virtual const Address& remote() const noexcept = 0;  // with its port
    virtual Bytes private_data() const noexcept = 0;
    // After either returns, the request can only be destroyed. After a Failure, it is still
    // pending.
    virtual std::unique_ptr<Channel> accept(const ChannelSpec& spec, Bytes private_data) = 0;
    virtual void reject(Bytes private_data) = 0;
};

// Destroying a listener frees its qualifier, and does not affect its requests or connections.
class Listener : public Interface {
public:
    // Returns true if another listener on this host has the qualifier too, so that only a peer
    // with the IA's own address, and not one with Transport::second_address(), reaches this one.
    virtual bool shares_qualifier() const noexcept { return false; }
};

// Called under the control lock alone.
using ConnectRequestHandler = std::function<void(std::unique_ptr<ConnectRequest>)>;

// ---- The transport

class DatagramPort;
class DatagramResolver;

// An IA, as its transport sees it.
class TransportOwner {
public:
    // Posts to the async EVD, under any lock. A null `subject` is the IA.
    virtual void report(DAT_EVENT_NUMBER event, DAT_HANDLE subject, DAT_COUNT reason) noexcept = 0;

    const ThreadPolicy thread_policy;
    const PortRange ports;
    Reactor reactor;
    Counters<TrafficCounter> traffic;  // under the control lock

protected:
    ~TransportOwner() = default;
};

class Transport : public Interface {
public:
    virtual const Capabilities& capabilities() const noexcept = 0;
    // Consumers see this address as it is, so an IP address has port 0.
    virtual const Address& address() const noexcept = 0;
    // Returns another IP address at which listeners take requests, if there is one.
    virtual std::optional<Address> second_address() const noexcept { return std::nullopt; }

    // The first and last things that the reactor's thread does, with no lock. The thread starts
    // after the transport's construction and ends before its destruction.
    virtual void thread_started() noexcept {}
    virtual void thread_stopping() noexcept {}
    // Called when the process exits with this IA open, to send peers whatever is still due to them.
    virtual void process_exiting() noexcept {}

    // Reads a port counter of the device by its name in sysfs, if the device has that counter.
    virtual std::optional<uint64_t> device_counter(std::string_view /*name*/) const {
        return std::nullopt;
    }

    virtual std::unique_ptr<Zone> create_zone() = 0;
    // Runs without the control lock, as it may take long.
    virtual std::unique_ptr<Region> create_region(Zone& zone, const RegionSpec& spec) = 0;
    virtual std::unique_ptr<Window> create_window(Zone& zone, WindowScope scope) = 0;
    // Returns page-aligned, zeroed memory of the kind that this transport moves fastest.
    virtual std::shared_ptr<std::byte> allocate(size_t size);

    virtual std::unique_ptr<CompletionSource> create_source(EventQueue& queue) = 0;
    virtual std::unique_ptr<SharedQueue> create_shared_queue(const SharedQueueSpec& spec) = 0;

    // Nothing leaves this host before Channel::start().
    virtual std::unique_ptr<Channel> connect(const ChannelSpec& spec, const ConnectSpec& to) = 0;
    // Returns null if the qualifier is in use.
    virtual std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier,
                                             ConnectRequestHandler handler) = 0;

    // If Capabilities::datagrams is set, one of these two is not null.
    virtual DatagramPort* datagrams() noexcept { return nullptr; }
    virtual DatagramResolver* datagram_resolver() noexcept { return nullptr; }
};

// Opens a transport for a dat.conf line's IA parameters, under the control lock. A Failure's reason
// is shown to the user.
using TransportFactory = std::unique_ptr<Transport> (*)(TransportOwner& owner,
                                                        const std::string& parameters);

}  // namespace dapple
