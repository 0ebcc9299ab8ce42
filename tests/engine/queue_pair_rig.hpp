// Two QueuePairs joined by MemoryLinks, with as little of an IA and an endpoint as they need.
#pragma once

#include <cstdlib>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "provider/soft/qp/queue_pair.hpp"
#include "tests/engine/memory_link.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {

inline constexpr uint8_t every_privilege = DAT_MEM_PRIV_ALL_FLAG | soft::atomic_access;

// What the peer's fault is reported as, to the request that caused it.
inline constexpr DAT_DTO_COMPLETION_STATUS blamed = DAT_DTO_ERR_REMOTE_ACCESS;

class Completions final : public EventQueue {
public:
    // Returns the completions since the last call.
    std::vector<Cookie> take() {
        const std::lock_guard guard(lock());
        merge_pushed();
        std::vector<Cookie> all;
        while (!empty()) {
            auto& cookie = static_cast<Cookie&>(pop());
            all.push_back(cookie);
            cookie.pool->give_back(cookie);
        }
        return all;
    }
    // The same, as the cookies' numbers and what went wrong: "1 2:blamed 3:flushed".
    std::string take_text() {
        std::string all;
        for (const Cookie& cookie : take()) {
            all += text(all.empty() ? "" : " ", cookie.context.as_64, suffix_of(cookie));
        }
        return all;
    }

private:
    static const char* suffix_of(const Cookie& cookie) {
        switch (cookie.status) {
            case DAT_DTO_SUCCESS: return "";
            case blamed: return ":blamed";
            case DAT_DTO_ERR_FLUSHED: return ":flushed";
            case DAT_DTO_ERR_LOCAL_LENGTH: return ":length";
            case DAT_DTO_ERR_LOCAL_PROTECTION: return ":protection";
            default: return ":other";
        }
    }
    void interrupt_sleep() noexcept override {}
    void announce() noexcept override {}
};

// The cookies of one queue, numbered from 1 as they are posted.
class Cookies {
public:
    Cookies()
        : pool({.depth = 1024,
                .segments = 4,
                .scratch = sizeof(soft::RequestContext),
                .shared = false}) {}

    Cookie& next(Opcode opcode, Segments segments, int flags = 0) {
        uint32_t length = 0;
        for (const DAT_LMR_TRIPLET& segment : segments) length += segment.segment_length;
        Cookie* const cookie = pool.take();
        CHECK(cookie != nullptr);
        cookie->prepare(opcode, flags, true, length, {.as_64 = ++posted_});
        return *cookie;
    }

    CookiePool pool;

private:
    uint64_t posted_ = 0;
};

// An IA with one zone, one zero-based region and one SRQ.
class Host final : private SharedQueueOwner {
public:
    static constexpr uint32_t size = 2 << 20;

    soft::Extent whole() {
        return {.memory = memory.data(),
                .address = 0,
                .length = size,
                .zone = &zone,
                .only_for = 0,
                .file_offset = 0,
                .privileges = every_privilege,
                .is_window = false,
                .in_arena = false,
                .may_fault = false};
    }
    template <typename Change>
    uint32_t key_with(Change&& change) {
        soft::Extent extent = whole();
        change(extent);
        return keys.issue(extent);
    }
    void revoke(uint32_t revoked) {
        std::mutex control;
        std::unique_lock guard(control);
        keys.revoke(revoked, guard);
    }

    DAT_LMR_TRIPLET at(uint32_t offset, uint32_t length) const { return {offset, length, key}; }
    Operands remote(uint32_t offset) const { return {offset, key}; }
    uint64_t& word(uint32_t offset) const {
        return *reinterpret_cast<uint64_t*>(memory.data() + offset);
    }
    std::vector<std::byte> bytes(uint32_t offset, uint32_t length) const {
        return {memory.data() + offset, memory.data() + offset + length};
    }
    // Writes bytes that are not zero, and that differ with their place.
    DAT_LMR_TRIPLET fill(uint32_t offset, uint32_t length) const {
        for (uint32_t i = offset; i < offset + length; ++i) {
            memory.data()[i] = static_cast<std::byte>(1 + i % 251);
        }
        return at(offset, length);
    }
    bool is_zero(uint32_t offset, uint32_t length) const {
        return bytes(offset, length) == std::vector<std::byte>(length);
    }

    void post_shared(const DAT_LMR_TRIPLET& segment) {
        Cookie& cookie = shared_cookies_.next(Opcode::receive, {&segment, 1});
        lock.lock();
        CHECK(shared_queue.post_and_unlock(cookie, {&segment, 1}) == DAT_SUCCESS);
    }

    Zone zone;
    soft::KeyTable keys;
    soft::Arena arena;
    Mapping memory = Mapping::anonymous(size);
    const uint32_t key = keys.issue(whole());
    soft::SoftSharedQueue shared_queue{{*this, zone, 1024, 1}};
    uint64_t connections = 0;
    int low_watermarks = 0;

private:
    void low_watermark_reached() noexcept override { ++low_watermarks; }

    Cookies shared_cookies_;
};

enum class Receives : uint8_t { own, shared };

// One end of a connection. It ends as a Connection does, on its own fault or the peer's.
class End final : public ChannelOwner, private soft::KeyUser, private soft::FrameSink {
public:
    using List = std::initializer_list<DAT_LMR_TRIPLET>;

    End(Host& its_host, Receives kind)
        : host(its_host),
          qp({host.keys, host.arena},
             {*this, host.zone, kind == Receives::shared ? &host.shared_queue : nullptr, 0, 0, 0, 0,
              0, 0},
             *this, ++host.connections, [this] { ++wake_ups; }) {
        host.keys.add_user(*this);
        requests.configure(nullptr, &sent, false);
        receives.configure(nullptr, &received, false);
    }
    ~End() {
        qp.flush_work();
        host.keys.remove_user(*this);
    }

    void post_receive(List segments) {
        Cookie& cookie = receive_cookies_.next(Opcode::receive, segments);
        cookie.keep(segments);
        qp.responder.add_receive(cookie);
    }
    // The request goes out at the next transmit().
    Cookie& post(Opcode opcode, List segments, std::optional<Operands> operands = {},
                 int flags = 0) {
        Cookie& cookie = request_cookies.next(opcode, segments, flags);
        qp.requester.enqueue(cookie, segments, operands ? &*operands : nullptr);
        return cookie;
    }

    bool receive_one() {
        if (is_closed()) return false;
        if (link.receive(*this) != soft::Link::Input::none) return true;
        const std::optional<soft::Termination>& last = link.peer->termination;
        if (!last || !link.peer->output.empty()) return false;
        if (!on_ack(last->ack)) return true;
        if (last->fault != soft::Fault::none) qp.requester.blame_next(blamed);
        close(soft::Fault::none);
        return true;
    }
    void transmit(soft::Hold hold = soft::Hold::nothing) {
        if (is_closed() || !survives(qp.transmit(nullptr))) return;
        qp.flush_output(hold, false, nullptr);
        if (qp.has_closed()) close(soft::Fault::none);
    }
    // Takes all input and then transmits. Returns false if nothing moved.
    bool turn(soft::Hold hold = soft::Hold::nothing) {
        const auto state = [&] {
            return std::tuple(link.output.size(), is_closed(), wants_input());
        };
        const auto before = state();
        bool any = false;
        while (receive_one()) any = true;
        transmit(hold);
        return any || state() != before;
    }
    void close(soft::Fault fault) {
        link.close(qp.responder.termination(fault));
        qp.flush_work();
    }

    bool is_closed() const { return link.termination.has_value(); }
    soft::Fault fault() const { return is_closed() ? link.termination->fault : soft::Fault::none; }

    Host& host;
    Completions sent;
    Completions received;
    Cookies request_cookies;
    MemoryLink link;
    soft::QueuePair qp;
    int wake_ups = 0;  // by the SRQ
    uint32_t hard_watermark = UINT32_MAX;

private:
    bool survives(soft::Fault fault) {
        if (fault != soft::Fault::none) close(fault);
        return fault == soft::Fault::none;
    }

    bool on_frame(const soft::Frame& frame, uint32_t placed, Bytes rest) noexcept override {
        return survives(qp.on_frame(frame, placed, rest, nullptr));
    }
    soft::Spans placement(const soft::Frame& frame, uint32_t offset, uint32_t length,
                          std::span<iovec> out) noexcept override {
        return qp.placement(frame, offset, length, out);
    }
    bool on_ack(soft::Ack ack) noexcept override { return survives(qp.on_ack(ack, nullptr)); }
    bool on_control(soft::ControlState control) noexcept override {
        return survives(qp.on_control(control, nullptr));
    }
    bool wants_input() const noexcept override { return qp.responder.wants_input(); }

    bool release_key(uint32_t /*key*/) noexcept override {
        qp.state.memory.clear();
        return true;
    }
    bool holds_shared_receives(uint32_t count) noexcept override { return count <= hard_watermark; }
    // A queue pair leaves these two to its connection.
    void established(const Path& /*path*/, Bytes /*data*/) noexcept override { std::abort(); }
    void closed(CloseReason /*reason*/, Bytes /*data*/) noexcept override { std::abort(); }

    Cookies receive_cookies_;
};

// A connection from `client` to `server`.
struct Joined {
    Joined(Host& from, Host& to, Receives servers_receives, const soft::LinkTraits& traits = {})
        : client(from, Receives::own), server(to, servers_receives) {
        client.link.peer = &server.link;
        server.link.peer = &client.link;
        client.qp.open(client.link, traits);
        server.qp.open(server.link, traits);
    }

    // Runs both ends until neither can do more.
    void settle() {
        for (int round = 0; round < 100'000; ++round) {
            const bool moved = client.turn();
            if (!server.turn() && !moved) return;
        }
        fail("the two ends never fall silent");
    }

    End client;
    End server;
};

struct Hosts {
    Host here;
    Host there;
};

struct Rig : Hosts, Joined {
    explicit Rig(Receives servers_receives = Receives::own, const soft::LinkTraits& traits = {})
        : Joined(here, there, servers_receives, traits) {}

    // Whether the server's bytes at `offset` are those of the client's segment.
    bool holds(const DAT_LMR_TRIPLET& local, uint32_t offset) const {
        return here.bytes(local.virtual_address, local.segment_length) ==
               there.bytes(offset, local.segment_length);
    }
};

}  // namespace dapple::test
