#include "provider/soft/source.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "provider/soft/express.hpp"

namespace dapple::soft {
namespace {

using namespace std::chrono_literals;

// Reading the clock costs as much as four idle polls of a ring, and little beside a system call.
constexpr int32_t longest_housekeeping_interval = 64;
constexpr int32_t system_call_weight = 16;
// So few connections are polled one by one, and stay in the round however idle they are.
constexpr size_t few = 2;

}  // namespace

CompletionSource::Advice Source::poll() noexcept { return poll_as<Link>(); }

void Source::visit(Connection& connection, bool input) noexcept {
    if (!input && !connection.has_output()) return;
    visiting_ = true;
    const bool productive = connection.poll(queue_, input);
    visiting_ = false;
    if (!productive) return;
    productive_ = true;
    polls_until_housekeeping_ = -1;  // that may have taken long
}

// Those whose links have no short messages.
void Source::poll_others(uint32_t count) noexcept {
    round_.for_each([&](const Place& place) {
        Connection& connection = *place.connection;
        const bool on_socket = connection.socket() >= 0;
        if (connection.short_link() != nullptr || (on_socket && count > few)) return;
        visit(connection, connection.may_have_input());
        if (on_socket) polls_until_housekeeping_ -= system_call_weight;
    });
    if (count > few) poll_many_sockets();
}

// One system call asks about many.
void Source::poll_many_sockets() noexcept {
    constexpr size_t batch = 64;
    std::array<pollfd, batch> sockets;
    std::array<Connection*, batch> owners;
    size_t count = 0;

    const auto ask = [&] {
        timespec at_once{};
        syscall(SYS_ppoll, sockets.data(), count, &at_once, nullptr, 0);
        for (size_t i = 0; i < count; ++i) visit(*owners[i], sockets[i].revents != 0);
        count = 0;
        polls_until_housekeeping_ -= system_call_weight;
    };
    round_.for_each([&](const Place& place) {
        Connection& connection = *place.connection;
        if (connection.socket() < 0 || !connection.is_open()) return;
        sockets[count] = {connection.socket(), POLLIN, 0};
        owners[count] = &connection;
        if (++count == batch) ask();
    });
    if (count != 0) ask();
}

CompletionSource::Advice Source::keep_house() noexcept {
    constexpr auto sweep_interval = 1ms;
    const Clock::time_point now = Clock::now();
    const Clock::duration since_last = now - last_seen_.get();
    last_seen_ = now;
    // A consumer that polls slowly, or polls many connections, must still be seen to attend.
    constexpr auto longest_absence = 30us;
    housekeeping_interval_ = since_last > longest_absence ? 1
                                                          : std::min(2 * housekeeping_interval_,
                                                                     longest_housekeeping_interval);
    polls_until_housekeeping_ = housekeeping_interval_ - 1;

    constexpr uint32_t polls_per_credit = 32;
    if (polls_ >= polls_per_credit) {
        round_.for_each([&](const Place& place) { place.connection->credit_polls(polls_); });
        polls_ = 0;
    }
    if (now - last_sweep_ > sweep_interval) {
        last_sweep_ = now;
        sweep();
    }
    return advise(now, since_last);
}

// With more pollers than processors, the one that could answer may be waiting for ours. A yield
// that comes back soon ran such a one, so we then yield early. One that comes back at once ran
// nobody, and one that takes long ran a program that never gives way: then we hardly yield at all.
CompletionSource::Advice Source::advise(Clock::time_point now,
                                        Clock::duration since_last) noexcept {
    constexpr auto shortest_switch = 3us;
    constexpr auto longest_polite_turn = 1ms;
    constexpr auto longest_polling_gap = 50us;
    const bool yielded = std::exchange(yielded_, false);
    if (yielded) {
        const bool helped = since_last > shortest_switch && since_last < longest_polite_turn;
        yield_after_ = helped ? 0us : std::min(yield_after_ * 2 + 1us, longest_yield_wait);
    }
    if (std::exchange(productive_, false) || yielded || since_last > longest_polling_gap) {
        idle_since_ = now;
    }
    return now - idle_since_ <= yield_after_ ? Advice::carry_on : Advice::yield;
}

// After the poll, so that the next look at the clock times the yield and nothing else.
CompletionSource::Advice Source::begin_yield() noexcept {
    last_seen_ = Clock::now();
    yielded_ = true;
    polls_until_housekeeping_ = 0;
    return Advice::yield;
}

void Source::sweep() noexcept {
    // One busy connection among idle ones should be polled as if it were alone.
    const bool crowded = round_.size() > few;
    round_.for_each([&](Place& place) {
        Connection& connection = *place.connection;
        const uint32_t traffic = connection.traffic();
        const bool idle = std::exchange(place.traffic_at_sweep, traffic) == traffic;
        if (!connection.is_open() || (idle && crowded)) connection.dismiss(place);
    });
}

bool Source::is_attended(Clock::time_point now, bool sleeping) const noexcept {
    if (visiting_) return true;
    // A long sleeper gives up its leases, so that an idle process has no timer running.
    return now - last_seen_.get() < (sleeping ? Clock::duration(4ms) : Lease::recent);
}

size_t Source::prepare_sleep(std::span<pollfd> descriptors) noexcept {
    last_seen_ = Clock::now();
    size_t count = 0;
    round_.absorb();
    round_.for_each([&](Place& place) {
        pollfd* const free = count < descriptors.size() ? &descriptors[count] : nullptr;
        if (place.connection->begin_sleep(queue_, place, free)) {
            place.watch_index = static_cast<uint8_t>(count++);
        }
    });
    return count;
}

void Source::finish_sleep(std::span<const pollfd> descriptors) noexcept {
    last_seen_ = idle_since_ = Clock::now();
    yielded_ = false;
    round_.for_each([&](Place& place) {
        if (!place.watched) return;
        place.connection->end_sleep(place,
                                    static_cast<uint16_t>(descriptors[place.watch_index].revents));
    });
}

void Source::remove(Place& place) noexcept {
    const std::lock_guard guard(queue_.lock());
    round_.leave(place);
}

}  // namespace dapple::soft
