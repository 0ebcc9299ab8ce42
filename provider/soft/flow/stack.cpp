#include "provider/soft/flow/stack.hpp"

#include <sys/epoll.h>

#include <thread>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "provider/core/sys/timerfd.hpp"

namespace dapple::soft::flow {
namespace {

using namespace std::chrono_literals;

// This lets 16 connections at a time have their widest windows in both directions.
constexpr int32_t spare_blocks = 1024;

// Setting a timerfd costs microseconds, so it is done at most once in this time.
constexpr Duration alarm_granularity = 1ms;

}  // namespace

// ---- Input

// Gives one rail's packets to their sockets. A socket stays locked while the packets are its own,
// so that it answers them all with one acknowledgement.
class Stack::Dispatcher final : public Port::Receiver {
public:
    Dispatcher(Stack& stack, Rail& rail, TimePoint now) noexcept
        : stack_(stack), rail_(rail), checksum_(rail.port->checksum()), now_(now) {}

    void on_packets(Bytes packets, size_t packet_size, bool is_marked) noexcept override {
        bytes += packets.size();
        do {
            const Bytes packet = packets.first(std::min(packets.size(), packet_size));
            packets = packets.subspan(packet.size());
            on_packet(packet, is_marked);
        } while (!packets.empty());
    }

    void on_refused(Bytes packet) noexcept override {
        const std::optional<Packet> sent = Packet::parse(packet);
        if (sent && select(other_end(sent->to))) (*turn_)->on_refused(sent->subflow, now_);
    }

    size_t bytes = 0;

private:
    void on_packet(Bytes datagram, bool is_marked) noexcept {
        if (!is_intact(datagram, checksum_)) return stack_.count(rail_.checksum_errors);
        const std::optional<Packet> packet = Packet::parse(datagram);
        if (!packet) return stack_.count(rail_.malformed);
        if (select(packet->to) && !(*turn_)->has_ended()) {
            if (!(*turn_)->on_packet(*packet, is_marked, now_))
                return stack_.count(rail_.malformed);
            return rail_.note_packet(selected_->peer);
        }
        // Every rail carries a copy of the reset that ends a flow, and none of them is answered.
        if (packet->kind == Header::Kind::reset) return;
        stack_.count(rail_.strays);
        if (std::exchange(last_reset_, packet->to) != packet->to) {
            rail_.port->reply(make_reset(*packet, checksum_));
        }
    }

    bool select(ConnectionId id) noexcept {
        if (turn_ && id == selected_->id) return true;
        turn_.reset();
        const auto found = stack_.sockets_.find(id);
        if (found == stack_.sockets_.end()) return false;
        selected_ = found->second.get();
        turn_.emplace(*selected_, now_);
        return true;
    }

    Stack& stack_;
    Rail& rail_;
    const Checksum checksum_;
    const TimePoint now_;
    FlowSocket* selected_ = nullptr;
    std::optional<ConnectionId> last_reset_;
    std::optional<FlowSocket::Turn> turn_;
};

// A consumer that polls holds the lock nearly all the time, and must be told to let others have it.
std::unique_lock<Mutex> Stack::lock_input() noexcept {
    if (input_lock_.try_lock()) return {input_lock_, std::adopt_lock};
    ++input_waiters_;
    std::unique_lock guard(input_lock_);
    --input_waiters_;
    return guard;
}

// The bound on bytes lets the links take them while they are still in the cache.
bool Stack::read(Rail& rail, uint32_t epoll_events, TimePoint now) noexcept {
    constexpr int max_rounds = 16;
    constexpr size_t max_bytes = 192 * 1024;
    Dispatcher dispatcher(*this, rail, now);
    for (int round = 0; round < max_rounds && dispatcher.bytes < max_bytes; ++round) {
        if (!rail.port->receive(dispatcher, std::exchange(epoll_events, 0))) return false;
    }
    return true;
}

void Stack::poll() noexcept {
    const TimePoint now = Clock::now();
    last_poll_ = now;
    if (!is_polled_ && polled_links_ != 0) [[unlikely]]
        update_mode();
    if (input_waiters_ != 0 || !input_lock_.try_lock()) return;
    const std::lock_guard guard(input_lock_, std::adopt_lock);
    for (Rail& rail : rails_) read(rail, 0, now);
    if (first_deadline_.get() <= now) run_timers(now);
}

void Stack::read_rails() noexcept {
    const std::unique_lock guard = lock_input();
    for (size_t i = 0; i < rails_.size(); ++i) {
        if (read(rails_[i], 0, Clock::now())) rail_tasks_[i].submit();
    }
}

bool Stack::serve_rail(Rail& rail, uint32_t epoll_events) noexcept {
    rail.port->arm();
    const std::unique_lock guard = lock_input();
    const TimePoint now = Clock::now();
    const bool has_more = read(rail, epoll_events, now);
    if (first_deadline_.get() <= now) run_timers(now);
    return has_more;
}

void Stack::count(Relaxed<uint64_t>& counter) noexcept {
    counter += 1;
    if (!has_counts_to_publish_.exchange(true)) publisher_.start();
}

// The IA's counters are under the control lock, which a reader of the rails may not take.
void Stack::publish_counters() noexcept {
    has_counts_to_publish_.exchange(false);
    constexpr std::array kinds{std::pair(&Rail::strays, TrafficCounter::stray_packets),
                               std::pair(&Rail::checksum_errors, TrafficCounter::crc_errors),
                               std::pair(&Rail::malformed, TrafficCounter::malformed_frames)};
    for (size_t i = 0; i < kinds.size(); ++i) {
        uint64_t total = 0;
        for (const Rail& rail : rails_) total += rail.*kinds[i].first;
        owner_.traffic.add(kinds[i].second, total - std::exchange(published_[i], total));
    }
}

// ---- Timers

void Stack::schedule(FlowSocket& socket, TimePoint time, TimePoint now) noexcept {
    const std::lock_guard guard(schedule_lock_);
    if (socket.idle_node.empty()) socket.idle_node = schedule_.extract(socket.position);
    socket.idle_node.key() = time;
    socket.position = schedule_.insert(std::move(socket.idle_node));
    first_deadline_ = schedule_.begin()->first;
    set_alarm(now);
}

// Needs the schedule lock.
void Stack::set_alarm(TimePoint now) noexcept {
    const TimePoint deadline = first_deadline_;
    if (is_polled_ || deadline == never) return;
    const TimePoint time = std::max(deadline, now + alarm_granularity);
    if (time >= alarm_time_) return;
    alarm_time_ = time;
    set_timerfd(alarm_, time);
}

// Returns true if it stopped with more to do.
bool Stack::run_timers(TimePoint now) noexcept {
    constexpr int max_timers = 64;
    for (int count = 0; count < max_timers; ++count) {
        std::unique_lock guard(schedule_lock_);
        first_deadline_ = schedule_.empty() ? never : schedule_.begin()->first;
        if (first_deadline_.get() > now) return false;
        FlowSocket& socket = *schedule_.begin()->second;
        socket.idle_node = schedule_.extract(schedule_.begin());
        guard.unlock();
        socket.on_timer(now);
    }
    return true;
}

// The mode may change at any moment, so only set_alarm() can say that no alarm is needed.
bool Stack::serve_alarm() noexcept {
    update_mode();
    bool has_more = false;
    if (!is_polled_) {
        read_rails();
        const std::unique_lock input = lock_input();
        has_more = run_timers(Clock::now());
    }
    const std::lock_guard guard(schedule_lock_);
    alarm_time_ = never;
    set_alarm(Clock::now());
    return has_more;
}

// ---- Who does the work

void Stack::remove_polled_link() noexcept {
    if (--polled_links_ == 0) update_mode();
}

void Stack::forget_polls() noexcept {
    last_poll_ = TimePoint();
    if (is_polled_) update_mode();
}

// A link's own watchdog would not do, since it waits for a consumer that is in a page fault.
void Stack::review(Clock::time_point now) noexcept {
    if (now - last_poll_.get() > poll_grace) alarm_task_->submit();
}

// Returns false, with errno set, if the kernel refuses.
bool Stack::watch_rail(size_t index) noexcept {
    Port& port = *rails_[index].port;
    if (!rail_tasks_[index].watch(port.descriptor(), EPOLLIN)) return false;
    if (!port.arm()) rail_tasks_[index].submit();
    return true;
}

void Stack::update_mode() noexcept {
    const std::lock_guard guard(mode_lock_);
    const TimePoint now = Clock::now();
    const bool is_polled = polled_links_ != 0 && now - last_poll_.get() <= poll_grace;
    if (is_polled == is_polled_) return;
    is_polled_ = is_polled;
    if (is_polled) {
        watchdog_.add(*this);
        for (Task& task : rail_tasks_) task.unwatch();
        return;
    }
    watchdog_.remove(*this);
    for (size_t i = 0; i < rails_.size(); ++i) {
        if (!watch_rail(i)) {
            log::error("cannot watch a rail: errno %d; check fs.epoll.max_user_watches", errno);
        }
    }
    const std::lock_guard schedule(schedule_lock_);
    set_alarm(now);
}

// ---- Sockets

Stack::Stack(const CarrierContext& context)
    : buffers(spare_blocks),
      timeouts{.peer = settings::read_milliseconds(settings::peer_timeout_ms),
               .linger = settings::read_milliseconds(settings::close_timeout_ms)},
      owner_(context.owner),
      threads_(context.threads),
      watchdog_(context.watchdog),
      sweep_(owner_.reactor, [this] { sweep(); }),
      publisher_(owner_.reactor, [this] { publish_counters(); }) {
    for (NamedPort& named : open_rails(context.names, owner_.ports)) {
        rails_.emplace_back(owner_, rails_.size(), std::move(named));
    }
}

// An IA that is opened only to be queried needs none of this. After a Failure, the next call goes
// on from where this one stopped.
void Stack::start() {
    watchdog_.prepare();
    if (!alarm_) alarm_ = open_timerfd();
    while (rail_tasks_.size() < rails_.size()) {
        Rail& rail = rails_[rail_tasks_.size()];
        rail_tasks_.emplace_back(threads_, Task::Kind::brief, [this, &rail](uint32_t events) {
            return serve_rail(rail, events);
        });
    }
    if (!alarm_task_) {
        alarm_task_.emplace(threads_, Task::Kind::brief,
                            [this](uint32_t /*events*/) { return serve_alarm(); });
    }
    if (!alarm_task_->watch(alarm_.get(), EPOLLIN)) fail_errno("watch a timer");
    for (size_t i = 0; i < rails_.size(); ++i) {
        if (!watch_rail(i)) fail_errno("watch a rail");
    }
    is_started_ = true;
}

Stack::~Stack() { shut_down(); }

FlowSocket& Stack::create_socket(const SocketSpec& spec, Task& task) {
    if (!is_started_) start();
    if (sockets_.contains(spec.id)) {
        fail(error(DAT_INSUFFICIENT_RESOURCES), "the peer chose a connection id that is in use");
    }
    // There is then room for release(), which cannot fail.
    if (lingering_.capacity() <= sockets_.size()) lingering_.reserve(2 * sockets_.size() + 1);
    auto socket = std::make_unique<FlowSocket>(*this, spec, task);
    const std::unique_lock guard = lock_input();
    return *sockets_.emplace(spec.id, std::move(socket)).first->second;
}

void Stack::release(FlowSocket& socket) noexcept {
    if (!socket.is_draining()) return destroy(socket);
    lingering_.push_back(&socket);
    if (lingering_.size() == 1) sweep_.start(2ms);
}

void Stack::sweep() noexcept {
    std::erase_if(lingering_, [this](FlowSocket* socket) {
        if (socket->is_draining()) return false;
        destroy(*socket);
        return true;
    });
    if (!lingering_.empty()) sweep_.start(50ms);
}

void Stack::destroy(FlowSocket& socket) noexcept {
    std::unique_lock input = lock_input();
    const auto node = sockets_.extract(socket.id);
    {
        const std::lock_guard guard(schedule_lock_);
        if (socket.idle_node.empty()) schedule_.erase(socket.position);
    }
    input.unlock();
}

// No kernel goes on sending for a process that has gone, so this one stays a little. The progress
// threads do the work meanwhile.
void Stack::shut_down() noexcept {
    constexpr Duration patience = 250ms;
    uint64_t acknowledged = 0;
    for (TimePoint give_up = Clock::now() + patience; Clock::now() < give_up;) {
        uint64_t total = 0;
        bool is_draining = false;
        for (const auto& [id, socket] : sockets_) {
            total += socket->acknowledged();
            is_draining |= socket->is_draining();
        }
        if (!is_draining) break;
        if (std::exchange(acknowledged, total) != total) give_up = Clock::now() + patience;
        std::this_thread::sleep_for(100us);
    }
    for (const auto& [id, socket] : sockets_) socket->abort();
}

}  // namespace dapple::soft::flow
