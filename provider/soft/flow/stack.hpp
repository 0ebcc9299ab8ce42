// The flow protocol of one IA: it reads the rails, gives each packet to its socket, and runs the
// sockets' timers.
//
// A consumer that polls does that work in its polls, and no thread then watches the rails or the
// clock. Otherwise the progress threads do it, and their timers are only as fine as a millisecond.
// A peer cannot tell which is the case, so it nudges whenever it is left waiting (guarantee 10).
#pragma once

#include <deque>
#include <unordered_map>

#include "provider/soft/carrier.hpp"
#include "provider/soft/flow/flow_socket.hpp"
#include "provider/soft/progress/watchdog.hpp"

namespace dapple::soft::flow {

class Stack final : private Watchdog::Client, NonCopyable {
public:
    // -- Under the control lock

    // Throws Failure.
    explicit Stack(const CarrierContext& context);
    ~Stack();

    std::deque<Rail>& rails() noexcept { return rails_; }

    // Throws Failure, also if the id is in use.
    FlowSocket& create_socket(const SocketSpec& spec, Task& task);
    // Takes back a socket that has been closed, and keeps it until it has drained.
    void release(FlowSocket& socket) noexcept;
    // Waits while peers are still taking what they were sent, and then resets every flow.
    void shut_down() noexcept;

    // -- From any thread, under no lock of a socket's

    // A consumer's poll. It never waits.
    void poll() noexcept;
    // Reads what has arrived, for a caller that does not count as polling.
    void read_rails() noexcept;
    // A link starts or stops relying on its consumer's polls.
    void add_polled_link() noexcept { ++polled_links_; }
    void remove_polled_link() noexcept;
    // Gives the work to the progress threads until the next poll, whatever the links' modes.
    void forget_polls() noexcept;

    // -- Under the socket's lock

    void schedule(FlowSocket& socket, TimePoint time, TimePoint now) noexcept;

    Buffers buffers;
    const Flow::Timeouts timeouts;

private:
    class Dispatcher;

    std::unique_lock<Mutex> lock_input() noexcept;
    // These three need the input lock.
    bool read(Rail& rail, uint32_t epoll_events, TimePoint now) noexcept;
    bool run_timers(TimePoint now) noexcept;
    void count(Relaxed<uint64_t>& counter) noexcept;

    bool serve_rail(Rail& rail, uint32_t epoll_events) noexcept;
    bool serve_alarm() noexcept;
    void set_alarm(TimePoint now) noexcept;
    bool watch_rail(size_t index) noexcept;
    void update_mode() noexcept;
    void review(Clock::time_point now) noexcept override;
    void flush_before_exit() noexcept override {}

    void start();
    void destroy(FlowSocket& socket) noexcept;
    void sweep() noexcept;
    void publish_counters() noexcept;

    TransportOwner& owner_;
    ProgressThreads& threads_;
    Watchdog& watchdog_;
    std::deque<Rail> rails_;

    // Its holder reads the rails. The table changes only under this and the control lock together.
    Mutex input_lock_{LockRank::link};
    std::atomic<uint32_t> input_waiters_{0};
    std::unordered_map<ConnectionId, std::unique_ptr<FlowSocket>> sockets_;

    SpinLock schedule_lock_{LockRank::flow_timers};
    FlowSocket::Schedule schedule_;
    Relaxed<TimePoint> first_deadline_{never};
    TimePoint alarm_time_ = never;
    Descriptor alarm_;

    Mutex mode_lock_{LockRank::rail_watch};
    std::atomic<uint32_t> polled_links_{0};
    Relaxed<TimePoint> last_poll_{};
    Relaxed<bool> is_polled_{false};

    // These are under the control lock.
    bool is_started_ = false;
    std::vector<FlowSocket*> lingering_;
    Timer sweep_;
    std::array<uint64_t, 3> published_{};
    std::atomic<bool> has_counts_to_publish_{false};
    Timer publisher_;

    // These come last, so that they have stopped before the rest is destroyed.
    std::deque<Task> rail_tasks_;
    std::optional<Task> alarm_task_;
};

}  // namespace dapple::soft::flow
