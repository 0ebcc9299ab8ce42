#include "provider/soft/flow/flow_socket.hpp"

#include <sys/epoll.h>

#include "dat/common/status.hpp"
#include "provider/core/spi/report.hpp"
#include "provider/soft/flow/stack.hpp"
#include "provider/soft/flow/udp_port.hpp"

namespace dapple::soft::flow {
namespace {

std::vector<SubflowSpec> subflows_of(const SocketSpec& spec) {
    std::vector<SubflowSpec> subflows;
    for (const auto& [rail, remote] : spec.rails) {
        const std::optional<Address> udp = udp_address_of(remote);
        subflows.push_back(
            {.packet_size = std::min(rail.port->address().packet_size, remote.packet_size),
             .peer_buffer = remote.buffer,
             .checksum = rail.port->checksum(),
             .is_proven = udp && udp->same_host(spec.peer)});
    }
    return subflows;
}

const char* name_of(Subflow::State state) {
    switch (state) {
        case Subflow::State::up: return "up";
        case Subflow::State::silent: return "silent";
        case Subflow::State::down: break;
    }
    return "down";
}

}  // namespace

FlowSocket::FlowSocket(Stack& stack, const SocketSpec& spec, Task& task)
    : id(spec.id),
      peer(spec.peer),
      stack_(stack),
      flow_(*this, stack.buffers, spec.id, subflows_of(spec), stack.timeouts),
      task_(&task) {
    routes_.reserve(spec.rails.size());
    for (const auto& [rail, remote] : spec.rails) {
        routes_.push_back({rail, rail.port->resolve(remote, spec.type_of_service)});
        if (!routes_.back().destination) fail_errno("address the peer's rail");
    }
    Schedule one{{never, this}};
    idle_node = one.extract(one.begin());
}

// ---- The flow's events

void FlowSocket::send(const Subflow& subflow, Bytes packets, size_t packet_size) noexcept {
    const Route& route = routes_[subflow.index];
    route.rail.port->send(*route.destination, packets, packet_size);
}

void FlowSocket::on_state_changed(const Subflow& subflow, Subflow::State /*before*/) noexcept {
    Route& route = routes_[subflow.index];
    if (subflow.state() != Subflow::State::down) return route.forget_failure();
    if (!std::exchange(route.has_failed, true)) route.rail.note_failure(peer);
}

void FlowSocket::on_timer(TimePoint now) noexcept {
    const Turn turn(*this, now);
    scheduled_ = never;
    turn->on_timer(now);
}

// A deadline that has moved later is left in the schedule, as most do move and few expire.
void FlowSocket::finish_turn(TimePoint now) noexcept {
    flow_.transmit(now);
    if (const TimePoint deadline = flow_.deadline(); deadline < scheduled_) {
        stack_.schedule(*this, scheduled_ = deadline, now);
    }
    acknowledged_ = flow_.output.acknowledged();
    expects_input_ = flow_.expects_input();
    is_draining_ = flow_.state() == Flow::State::closing ||
                   (flow_.is_active() && flow_.output.acknowledged() != flow_.output.written());
    round_trip_ =
        std::ranges::min_element(flow_.subflows(), {}, &Subflow::round_trip)->round_trip();
    if (flow_.has_ended()) std::ranges::for_each(routes_, &Route::forget_failure);
    if (task_ != nullptr) wake_user();
}

void FlowSocket::wake_user() noexcept {
    bool wakes = false;
    if (flow_.input.received() != input_seen_ && !has_input_) {
        has_input_ = true;
        wakes = wakes_for_input_;
    }
    if (full_at_ && *full_at_ != flow_.output.acknowledged()) {
        full_at_.reset();
        wakes |= wakes_for_room_;
    }
    if (flow_.has_ended() && !std::exchange(end_was_announced_, true)) {
        has_input_ = true;
        task_->submit(EPOLLRDHUP);
    } else if (wakes) {
        task_->submit();
    }
}

// ---- The user's calls

std::span<std::byte> FlowSocket::extend(size_t written) noexcept {
    const std::lock_guard guard(lock_);
    flow_.output.commit(written);
    const std::span<std::byte> room = flow_.output.reserve();
    if (room.empty()) full_at_ = flow_.output.acknowledged();
    if (written != 0) finish_turn(Clock::now());
    return room;
}

void FlowSocket::flush(size_t written) noexcept {
    const Turn turn(*this, Clock::now());
    turn->output.commit(written);
    turn->output.flush();
}

FlowSocket::Input FlowSocket::read(size_t consumed) noexcept {
    const std::lock_guard guard(lock_);
    const uint64_t limit = flow_.input.limit();
    flow_.input.consume(consumed);
    input_seen_ = flow_.input.received();
    has_input_ = false;
    if (flow_.input.limit() != limit) finish_turn(Clock::now());

    uint64_t resends = 0;
    for (const Subflow& subflow : flow_.subflows()) resends += subflow.counters.resends;
    return {flow_.input.readable(), flow_.has_ended() ? std::optional(flow_.state()) : std::nullopt,
            resends};
}

bool FlowSocket::watch(bool input, bool room) noexcept {
    const std::lock_guard guard(lock_);
    wakes_for_input_ = input;
    wakes_for_room_ = room;
    // A user that takes no input learns of the end from this event.
    if (flow_.has_ended()) task_->submit(EPOLLRDHUP);
    return !(input && has_input_) && !(room && !full_at_);
}

void FlowSocket::close(size_t written, const Flow::LastWord& last_word) noexcept {
    const TimePoint now = Clock::now();
    const Turn turn(*this, now);
    task_ = nullptr;
    turn->output.commit(written);
    turn->close(last_word, now);
}

void FlowSocket::abort() noexcept {
    if (!lock_soon(lock_)) return;
    flow_.abort();
    finish_turn(Clock::now());
    lock_.unlock();
}

void FlowSocket::describe(std::vector<RailReport>& reports) const {
    std::unique_lock guard(lock_);
    const std::vector<Subflow> subflows(flow_.subflows().begin(), flow_.subflows().end());
    guard.unlock();
    for (const Subflow& subflow : subflows) {
        const Rail& rail = routes_[subflow.index].rail;
        const SubflowCounters& counters = subflow.counters;
        const auto round_trip =
            static_cast<uint64_t>(subflow.round_trip() / std::chrono::microseconds(1));
        reports.push_back({.name = rail.name,
                           .state = name_of(subflow.state()),
                           .counters = {{"packets_sent", counters.packets_sent},
                                        {"packets_received", counters.packets_received},
                                        {"resends", counters.resends},
                                        {"probes", counters.probes},
                                        {"duplicates", counters.duplicates},
                                        {"reordered", counters.reordered},
                                        {"congestion_marks", counters.congestion_marks},
                                        {"strays", rail.strays},
                                        {"checksum_errors", rail.checksum_errors},
                                        {"round_trip_us", round_trip},
                                        {"window_bytes", subflow.window()},
                                        {"packet_size", subflow.packet_size()}}});
    }
}

}  // namespace dapple::soft::flow
