// Flows on simulated rails, in virtual time. Every byte that a reader gets is checked.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "provider/soft/flow/protocol/flow.hpp"
#include "tests/support/scenario.hpp"
#include "tests/support/test.hpp"

namespace dapple::soft::flow {

using namespace std::chrono_literals;

inline constexpr uint64_t kib = 1024;
inline constexpr uint64_t mib = 1024 * kib;
inline constexpr uint64_t endless = UINT64_MAX / 2;

// One direction of a rail: a queue that drains at a fixed rate, and then a delay.
struct Path {
    Duration delay = 20us;
    Duration jitter{};  // each packet is delayed by up to this much more, which reorders them
    uint64_t megabits = 1000;
    uint64_t queue_limit = 256 * kib;
    uint64_t mark_above = UINT64_MAX;  // bytes in the queue
    size_t mtu = largest_packet_size;  // longer packets vanish
    // These three are per thousand packets.
    uint64_t loss = 0;
    uint64_t duplication = 0;
    uint64_t corruption = 0;
    uint64_t packets_to_drop = 0;
    bool is_cut = false;

    TimePoint busy_until{};
    uint64_t bytes_carried = 0;
    uint64_t overflows = 0;
};

struct SimulatedRail {
    void set_cut(bool is_cut) { forth.is_cut = back.is_cut = is_cut; }

    Path forth;  // from the clients
    Path back;
    SubflowSpec spec{1472, 128 * kib, Checksum::crc32c, true};
};

struct Datagram {
    std::vector<std::byte> bytes;
    uint8_t rail;
    bool is_marked;
};

class Simulation;

// One end of a connection, with the program that uses it and the stack that answers strays.
class End final : Flow::Network {
public:
    End(Simulation& simulation, ConnectionId id);

    void write(uint64_t bytes);
    // Closes as soon as all has been written.
    void close_after_writing();
    void close();
    // The reader takes at most `bytes` in each `interval`.
    void pace_reader(uint64_t bytes, Duration interval);
    // A stopped process does nothing, and its packets wait.
    void stop() { is_stopped_ = true; }
    void resume();

    uint64_t bytes_read() const { return bytes_read_; }
    uint64_t bytes_waiting() const;
    bool has_closed() const { return has_closed_; }
    const Subflow& subflow(size_t rail) const { return flow.subflows()[rail]; }
    Flow::LastWord last_word() const;
    std::string describe() const;
    // Fails unless the pool has all its blocks and spares.
    void check_blocks_returned();

    Buffers buffers;
    Flow flow;
    End* peer = nullptr;
    uint64_t write_size = StreamBuffer::block_size;  // the most between two flushes
    Duration longest_stall{};                        // between two reads
    int rails_reported_down = 0;
    int rails_reported_up = 0;

private:
    friend class Simulation;

    void send(const Subflow& subflow, Bytes packets, size_t packet_size) noexcept override;
    void on_state_changed(const Subflow& subflow, Subflow::State before) noexcept override;
    Path& path(size_t rail) const;
    void receive(Datagram datagram);
    void on_timer();
    void take_turn();
    void fill_output();
    void drain_input();
    TimePoint wake_time() const { return is_stopped_ ? never : wake_time_; }

    Simulation& simulation_;
    const ConnectionId id_;
    const size_t blocks_at_start_;
    std::vector<Datagram> waiting_;
    uint64_t bytes_to_write_ = 0;
    uint64_t bytes_read_ = 0;
    uint64_t read_size_ = endless;
    uint64_t read_allowance_ = endless;
    Duration read_interval_ = 1h;
    TimePoint next_allowance_{};
    std::optional<TimePoint> last_read_;
    TimePoint wake_time_ = never;
    TimePoint last_timer_{};
    int timers_at_once_ = 0;
    bool wants_close_ = false;
    bool has_closed_ = false;
    bool is_stopped_ = false;
};

struct Connection {
    End& client;
    End& server;
};

class Simulation {
public:
    explicit Simulation(size_t rail_count, uint64_t seed = 1) : rails(rail_count), random(seed) {}

    // All connections share the rails. Each end has buffers of its own.
    Connection connect();
    void run_for(Duration time);
    // Returns false if `limit` passes first.
    [[nodiscard]] bool run_until(const std::function<bool()>& is_done, Duration limit);
    TimePoint now() const { return now_; }

    std::vector<SimulatedRail> rails;
    int32_t spare_blocks = 64;
    Flow::Timeouts timeouts{.peer = 30s, .linger = 10s};
    test::Random random;

private:
    friend class End;

    void carry(Path& path, End& to, uint8_t rail, Bytes packet);
    bool happens(uint64_t per_thousand) { return random.below(1000) < per_thousand; }

    TimePoint now_ = TimePoint() + 1h;
    std::deque<End> ends_;
    std::multimap<TimePoint, std::pair<End*, Datagram>> in_transit_;
};

}  // namespace dapple::soft::flow
