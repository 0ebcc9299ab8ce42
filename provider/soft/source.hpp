// What feeds one EVD: its consumer polls the connections that have lately been busy. The others
// are left to the progress thread, so polling costs nothing for idle connections.
#pragma once

#include "provider/core/spi/transport.hpp"
#include "provider/soft/roster.hpp"

namespace dapple::soft {

class Connection;

class Source final : public CompletionSource {
public:
    // A connection's place in the polling round.
    struct Place : Seat {
        Connection* connection = nullptr;
        Source* source = nullptr;
        Relaxed<bool> watched{
            false};  // by a sleeper; written under the EVD's and the endpoint's locks
        uint8_t watch_index = 0;
        uint32_t traffic_at_sweep = 0;
    };

    explicit Source(EventQueue& queue) noexcept : queue_(queue) {}

    void set_has_cno(bool unattended) override { has_cno_ = unattended; }
    Advice poll() noexcept override;
    // poll(), knowing the class of the links with short messages; in express.hpp.
    template <typename Short>
    Advice poll_as() noexcept;
    size_t prepare_sleep(std::span<pollfd> descriptors) noexcept override;
    void finish_sleep(std::span<const pollfd> descriptors) noexcept override;

    EventQueue& queue() const noexcept { return queue_; }
    bool has_cno() const noexcept { return has_cno_; }
    // Whether its consumer is polling, has only just polled, or has only just gone to sleep.
    bool is_attended(Clock::time_point now, bool sleeping) const noexcept;

    // Under the endpoint's lock.
    void add(Place& place) noexcept { round_.join(place); }
    // Under the EVD's lock too.
    void remove_locked(Place& place) noexcept { round_.leave(place); }
    // For a connection that is being destroyed.
    void remove(Place& place) noexcept;

private:
    [[gnu::noinline]] void visit(Connection& connection, bool input) noexcept;
    [[gnu::noinline]] void poll_others(uint32_t count) noexcept;
    void poll_many_sockets() noexcept;
    [[gnu::noinline]] Advice keep_house() noexcept;
    Advice advise(Clock::time_point now, Clock::duration since_last) noexcept;
    Advice begin_yield() noexcept;
    void sweep() noexcept;

    EventQueue& queue_;
    Roster<Place> round_;
    int32_t polls_until_housekeeping_ = -1;
    int32_t housekeeping_interval_ = 1;
    uint32_t polls_ = 0;
    bool productive_ = false;  // since the last housekeeping
    Relaxed<bool> visiting_{false};
    Relaxed<bool> has_cno_{false};
    Relaxed<Clock::time_point> last_seen_;
    Clock::time_point last_sweep_;

    Clock::time_point idle_since_;
    Clock::duration yield_after_ = longest_yield_wait;
    bool yielded_ = false;

    // In polls. The consumer may spend long on each arrival.
    static constexpr int32_t arrival_weight = 8;
    static constexpr Clock::duration longest_yield_wait = std::chrono::microseconds(200);
};

}  // namespace dapple::soft
