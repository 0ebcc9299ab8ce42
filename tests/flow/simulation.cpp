#include "tests/flow/simulation.hpp"

#include <cstring>

namespace dapple::soft::flow {
namespace {

// Returns a block's worth of the stream that `writer` sends. The period is a prime, so bytes that
// are out of place by any number of packets or blocks differ.
const std::byte* content_at(ConnectionId writer, uint64_t offset) {
    constexpr size_t period = 100'003;
    static const std::vector<std::byte> content = [] {
        test::Random random(0);
        std::vector<std::byte> bytes(period + StreamBuffer::block_size);
        for (size_t i = 0; i < bytes.size(); ++i) {
            bytes[i] = i < period ? static_cast<std::byte>(random.next()) : bytes[i - period];
        }
        return bytes;
    }();
    return &content[(offset + 1000 * static_cast<uint64_t>(writer)) % period];
}

std::vector<SubflowSpec> specs_of(const std::vector<SimulatedRail>& rails) {
    std::vector<SubflowSpec> specs(rails.size());
    std::ranges::transform(rails, specs.begin(), &SimulatedRail::spec);
    return specs;
}

size_t count_free(BlockPool& pool) {
    std::vector<BlockPool::Block> blocks;
    while (BlockPool::Block block = pool.borrow()) blocks.push_back(std::move(block));
    return blocks.size();
}

}  // namespace

// ---- The program

End::End(Simulation& simulation, ConnectionId id)
    : buffers(simulation.spare_blocks),
      flow(*this, buffers, id, specs_of(simulation.rails), simulation.timeouts),
      simulation_(simulation),
      id_(id),
      blocks_at_start_(count_free(buffers.pool)) {}

void End::write(uint64_t bytes) {
    bytes_to_write_ += bytes;
    take_turn();
}

void End::close_after_writing() {
    wants_close_ = true;
    take_turn();
}

void End::close() {
    bytes_to_write_ = 0;
    close_after_writing();
}

void End::pace_reader(uint64_t bytes, Duration interval) {
    read_size_ = bytes;
    read_interval_ = interval;
    next_allowance_ = simulation_.now();
    take_turn();
}

void End::resume() {
    is_stopped_ = false;
    for (Datagram& datagram : std::exchange(waiting_, {})) receive(std::move(datagram));
    take_turn();
}

uint64_t End::bytes_waiting() const {
    uint64_t total = 0;
    for (const Datagram& datagram : waiting_) total += datagram.bytes.size();
    return total;
}

Flow::LastWord End::last_word() const {
    Flow::LastWord word;
    std::memcpy(word.data(), content_at(id_, 0), word.size());
    return word;
}

std::string End::describe() const {
    std::string line =
        test::text("state ", flow.state(), ", written ", flow.output.written(), ", sent ",
                   flow.output.sent(), ", acknowledged ", flow.output.acknowledged(), ", received ",
                   flow.input.received(), ", read ", bytes_read_);
    for (const Subflow& each : flow.subflows()) {
        line += test::text("\n  rail ", each.index, path(each.index).is_cut ? " (cut)" : "",
                           ": state ", each.state(), ", packet size ", each.packet_size(), " of ",
                           path(each.index).mtu, ", round trip ", each.round_trip() / 1us,
                           " us, packets ", each.counters.packets_sent, ", probes ",
                           each.counters.probes);
    }
    return line;
}

void End::check_blocks_returned() {
    CHECK_EQUAL(blocks_at_start_, count_free(buffers.pool));
    int32_t spares = 0;
    while (buffers.take_spare()) ++spares;
    CHECK_EQUAL(simulation_.spare_blocks, spares);
    while (spares-- != 0) buffers.return_spare();
}

void End::fill_output() {
    while (bytes_to_write_ != 0 && flow.is_active()) {
        const std::span<std::byte> room = flow.output.reserve();
        if (room.empty()) return;
        const size_t size = std::min({room.size(), bytes_to_write_, write_size});
        std::memcpy(room.data(), content_at(id_, flow.output.written()), size);
        flow.output.commit(size);
        flow.output.flush();
        flow.transmit(simulation_.now());
        bytes_to_write_ -= size;
    }
}

void End::drain_input() {
    const TimePoint now = simulation_.now();
    if (now >= next_allowance_) {
        read_allowance_ = read_size_;
        next_allowance_ = now + read_interval_;
    }
    for (Bytes bytes; read_allowance_ != 0 && !(bytes = flow.input.readable()).empty();) {
        const size_t size = std::min(bytes.size(), read_allowance_);
        CHECK(std::memcmp(bytes.data(), content_at(other_end(id_), bytes_read_), size) == 0);
        flow.input.consume(size);
        read_allowance_ -= size;
        bytes_read_ += size;
        CHECK(bytes_read_ <= peer->flow.output.written());
        longest_stall = std::max(longest_stall, now - last_read_.value_or(now));
        last_read_ = now;
    }
}

void End::take_turn() {
    if (is_stopped_) return;
    if (!has_closed_) {
        drain_input();
        fill_output();
        has_closed_ = wants_close_ && bytes_to_write_ == 0;
        if (has_closed_) flow.close(last_word(), simulation_.now());
    }
    flow.transmit(simulation_.now());
    wake_time_ = std::min(flow.deadline(), flow.input.readable().empty() ? never : next_allowance_);
}

// ---- The stack

Path& End::path(size_t rail) const {
    const bool is_client = static_cast<uint64_t>(id_) % 2 == 0;
    return is_client ? simulation_.rails[rail].forth : simulation_.rails[rail].back;
}

void End::send(const Subflow& subflow, Bytes packets, size_t packet_size) noexcept {
    CHECK_AT_MOST(simulation_.rails[subflow.index].spec.packet_size, packet_size);
    CHECK_AT_MOST(std::min(max_batch_size, max_batch_packets * packet_size), packets.size());
    while (!packets.empty()) {
        const Bytes packet = packets.first(std::min(packets.size(), packet_size));
        simulation_.carry(path(subflow.index), *peer, subflow.index, packet);
        packets = packets.subspan(packet.size());
    }
}

void End::on_state_changed(const Subflow& subflow, Subflow::State before) noexcept {
    rails_reported_down += subflow.state() == Subflow::State::down ? 1 : 0;
    rails_reported_up += before == Subflow::State::down ? 1 : 0;
}

void End::receive(Datagram datagram) {
    if (is_stopped_) return waiting_.push_back(std::move(datagram));
    const Checksum checksum = subflow(datagram.rail).checksum;
    if (!is_intact(datagram.bytes, checksum)) return;
    const std::optional<Packet> packet = Packet::parse(datagram.bytes);
    if (!packet || packet->to != id_) test::fail("a flow has sent a malformed packet");
    if (!flow.has_ended()) {
        CHECK(flow.on_packet(*packet, datagram.is_marked, simulation_.now()));
        take_turn();
    } else if (packet->kind != Header::Kind::reset) {
        simulation_.carry(path(datagram.rail), *peer, datagram.rail, make_reset(*packet, checksum));
    }
}

// A deadline that the flow never clears would keep a progress thread spinning.
void End::on_timer() {
    const TimePoint now = simulation_.now();
    timers_at_once_ = std::exchange(last_timer_, now) == now ? timers_at_once_ + 1 : 0;
    CHECK_AT_MOST(8, timers_at_once_);
    flow.on_timer(now);
    take_turn();
}

// ---- The network

Connection Simulation::connect() {
    const ConnectionId id{ends_.size()};
    End& client = ends_.emplace_back(*this, id);
    End& server = ends_.emplace_back(*this, other_end(id));
    client.peer = &server;
    server.peer = &client;
    for (End* end : {&client, &server}) {
        end->flow.open(now_);
        end->take_turn();
    }
    return {client, server};
}

void Simulation::carry(Path& path, End& to, uint8_t rail, Bytes packet) {
    constexpr uint64_t nanoseconds_per_byte_at_one_megabit = 8000;
    if (path.packets_to_drop != 0) {
        --path.packets_to_drop;
        return;
    }
    if (path.is_cut || packet.size() > path.mtu || happens(path.loss)) return;
    path.busy_until = std::max(path.busy_until, now_);
    const uint64_t queued =
        (path.busy_until - now_) / 1ns * path.megabits / nanoseconds_per_byte_at_one_megabit;
    if (queued > path.queue_limit) {
        ++path.overflows;
        return;
    }
    path.busy_until += 1ns * (packet.size() * nanoseconds_per_byte_at_one_megabit / path.megabits);
    path.bytes_carried += packet.size();
    for (int copies = happens(path.duplication) ? 2 : 1; copies != 0; --copies) {
        Datagram datagram{{packet.begin(), packet.end()}, rail, queued > path.mark_above};
        if (happens(path.corruption)) {
            const auto bit = static_cast<std::byte>(1 << random.below(8));
            datagram.bytes[random.below(packet.size())] ^= bit;
        }
        const Duration jitter(random.below(path.jitter.count() + 1));
        in_transit_.emplace(path.busy_until + path.delay + jitter,
                            std::pair(&to, std::move(datagram)));
    }
}

bool Simulation::run_until(const std::function<bool()>& is_done, Duration limit) {
    const TimePoint end_time = now_ + limit;
    while (!is_done()) {
        End& first = *std::ranges::min_element(ends_, {}, &End::wake_time);
        const TimePoint arrival = in_transit_.empty() ? never : in_transit_.begin()->first;
        const TimePoint next = std::min(arrival, first.wake_time());
        now_ = std::clamp(next, now_, end_time);
        if (next > end_time) return false;
        if (arrival > now_) {
            first.on_timer();
        } else {
            auto [to, datagram] = std::move(in_transit_.extract(in_transit_.begin()).mapped());
            to->receive(std::move(datagram));
        }
    }
    return true;
}

void Simulation::run_for(Duration time) {
    std::ignore = run_until([] { return false; }, time);
}

}  // namespace dapple::soft::flow
