// Measuring the time and resident memory of connections, regions and queues, and idle wake-ups.
#include "dtest/datperf/costs.hpp"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdio>

#include "dtest/common/command.hpp"

namespace dapple::tools::perf {
namespace {

struct Footprint {
    std::uint64_t resident = 0;
    std::uint64_t anonymous = 0;
};

// Exact, unlike /proc/self/statm. It has the shared pages in use here, but no kernel memory.
Footprint footprint() {
    std::FILE* file = std::fopen("/proc/self/smaps_rollup", "re");
    if (file == nullptr) fail("cannot read /proc/self/smaps_rollup");
    Footprint bytes;
    for (char line[256]; std::fgets(line, sizeof line, file) != nullptr;) {
        const auto read = [&](std::string_view key, std::uint64_t& value) {
            if (!std::string_view(line).starts_with(key)) return;
            value = std::strtoull(line + key.size(), nullptr, 10) * 1024;
        };
        read("Rss:", bytes.resident);
        read("Anonymous:", bytes.anonymous);
    }
    std::fclose(file);
    return bytes;
}

class Meter {
public:
    Meter() {
        malloc_trim(0);  // or objects would move into freed pages that are already counted
        before_ = footprint();
        start_ = Clock::now();
    }

    Cost of(std::uint64_t count) const {
        const std::chrono::duration<double, std::micro> time = Clock::now() - start_;
        const Footprint after = footprint();
        return {count, time.count(), after.resident - std::min(after.resident, before_.resident),
                after.anonymous - std::min(after.anonymous, before_.anonymous)};
    }

private:
    Footprint before_;
    Clock::time_point start_;
};

std::uint64_t larger_of_both_sides(const Session& session, std::uint64_t mine) {
    send_numbers(session.channel, mine);
    return std::max(mine, receive_number(session.channel));
}

// Of all threads since the process began. A thread that is woken goes back to sleep once.
IdleCost activity() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return {static_cast<std::uint64_t>(usage.ru_nvcsw),
            static_cast<std::uint64_t>((usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1'000'000 +
                                       usage.ru_utime.tv_usec + usage.ru_stime.tv_usec)};
}

void wait_for_no_event(const Session& session, std::chrono::milliseconds duration) {
    if (session.transfers.wait_for(duration)) fail("an event arrived on an idle connection");
}

}  // namespace

Cost cost_of_connections(Session& session) {
    barrier(session.channel);
    const Meter meter;
    session.connect_idle();
    Cost cost = meter.of(session.setup.idle_connections);
    cost.resident_bytes = larger_of_both_sides(session, cost.resident_bytes);
    cost.anonymous_bytes = larger_of_both_sides(session, cost.anonymous_bytes);
    return cost;
}

IdleCost stay_idle(const Session& session, std::chrono::milliseconds duration) {
    wait_for_no_event(session, std::chrono::milliseconds(100));  // for timers of earlier traffic
    const IdleCost before = activity();
    wait_for_no_event(session, duration);
    const IdleCost after = activity();
    const std::uint64_t sleeps = after.wakeups - before.wakeups;
    return {larger_of_both_sides(session, sleeps > 0 ? sleeps - 1 : 0),  // the wait itself is one
            larger_of_both_sides(session, after.cpu_microseconds - before.cpu_microseconds)};
}

Cost cost_of_regions(const Session& session, std::uint64_t count) {
    std::vector<std::array<std::byte, 64>> memory(count);
    std::vector<dat::Lmr> regions(count);
    const Meter meter;
    for (std::size_t i = 0; i < count; ++i) {
        regions[i] = dat::Lmr(session.pz, memory[i], dat::Access::remote_write);
    }
    return meter.of(count);
}

Cost cost_of_depth(const Session& session, std::uint64_t depth) {
    const auto entries = static_cast<DAT_COUNT>(depth);
    const dat::Evd connections(session.ia, dat::Streams::connections);
    const dat::Local into = session.destination.local(1);
    const Meter meter;
    const dat::Evd transfers(session.ia, dat::Streams::transfers, entries + 1);
    const dat::Ep ep(session.pz, transfers, connections,
                     {.receives = entries, .requests = 1, .segments = 1});
    for (std::uint64_t i = 0; i < depth; ++i) ep.receive(into);
    return meter.of(depth);
}

}  // namespace dapple::tools::perf
