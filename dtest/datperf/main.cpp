// datperf: the client chooses and times the runs, and the server does as it is told.
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "dtest/datperf/busy.hpp"
#include "dtest/datperf/report.hpp"
#include "dtest/datperf/rhythms.hpp"

namespace dapple::tools::perf {
namespace {

// Pins before opening, as ucx_perftest does, so that the provider's threads share the CPU.
dat::Ia open_on(std::optional<int> cpu, const std::string& name) {
    if (cpu) {
        cpu_set_t set;
        CPU_ZERO(&set);
        CPU_SET(*cpu, &set);
        if (sched_setaffinity(0, sizeof set, &set) != 0) {
            fail("cannot run on CPU %d: %s", *cpu, std::strerror(errno));
        }
    }
    if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;  // a connection may take a descriptor
        setrlimit(RLIMIT_NOFILE, &files);
    }
    return dat::Ia(name);
}

// Refuses a peer that is not datperf. Later reads have no timeout, since a measurement may be long.
void check_protocol(const Channel& channel) {
    channel.set_timeout(server_patience);
    barrier(channel);
    channel.set_timeout({});
}

// Runs plans in one style. Both sides have one.
class Runner {
public:
    Runner(const Session& session, const Style& style) : session_(session), style_(style) {
        if (style.busy_connections != 0) busy_.emplace(session, style.busy_connections);
    }

    Timing run(const Plan& plan) const {
        if (const char* reason = reason_to_skip(session_.ia, style_, plan)) {
            fail("cannot run %s: %s", name(plan.op), reason);
        }
        return busy_ ? busy_->run(plan) : run_plan(session_, style_, plan);
    }

private:
    const Session& session_;
    const Style style_;
    std::optional<BusyConnections> busy_;
};

void serve(const dat::Ia& ia, const Channel& channel) {
    check_protocol(channel);
    Session session(ia, channel, Role::server, receive_setup(channel));
    auto runner = std::make_unique<Runner>(session, Style{});
    for (;;) {
        switch (receive_enum(channel, Command::set_style)) {
            case Command::set_style:
                runner = std::make_unique<Runner>(session, receive_style(channel));
                break;
            case Command::run: runner->run(receive_plan(channel, session.setup)); break;
            case Command::connect_idle: cost_of_connections(session); break;
            case Command::stay_idle:
                stay_idle(session,
                          std::chrono::milliseconds(receive_number(channel, 1, max_milliseconds)));
                break;
            case Command::finish: return barrier(channel);
        }
    }
}

class Client {
public:
    Client(const Options& options, const dat::Ia& ia, const Channel& channel, Report& report)
        : options_(options),
          channel_(channel),
          report_(report),
          session_(ia, channel, Role::client, options.setup) {}

    void run() {
        report_.connected(session_.ep.link().value_or("unknown"));
        report_costs();
        if (options_.style != Style{}) {  // An older server knows only the default.
            send_numbers(channel_, Command::set_style);
            send_style(channel_, options_.style);
        }
        runner_ = std::make_unique<Runner>(session_, options_.style);
        for (const Op op : options_.ops) {
            for (const Measure measure : options_.measures) sweep(op, measure);
        }
        if (options_.idle.count() != 0) {
            send_numbers(channel_, Command::stay_idle, options_.idle.count());
            report_.idle(stay_idle(session_, options_.idle));
        }
        send_numbers(channel_, Command::finish);
        barrier(channel_);
    }

private:
    void report_costs() {
        if (options_.setup.idle_connections != 0) {
            send_numbers(channel_, Command::connect_idle);
            report_.cost("connections", cost_of_connections(session_));
        }
        if (const auto count = options_.regions; count != 0) {
            report_.cost("regions", cost_of_regions(session_, count));
        }
        if (options_.depth != 0) report_.cost("depth", cost_of_depth(session_, options_.depth));
    }

    void sweep(Op op, Measure measure) {
        Plan plan{op, measure, options_.wait, sizeof(std::uint64_t), 0, 0, 0};
        if (const char* reason = reason_to_skip(session_.ia, options_.style, plan))
            return report_.skipped(plan, reason);
        for (const std::uint64_t size : is_atomic(op) ? std::vector{plan.size} : options_.sizes) {
            plan.size = size;
            const std::uint64_t count = options_.iterations ? options_.iterations : calibrate(plan);
            Timing timing = time(plan, count);
            report_.timed(plan, std::move(timing));
        }
    }

    Timing time(Plan& plan, std::uint64_t iterations) {
        plan.iterations = iterations;
        plan.warmup = iterations / 10 + 1;
        plan.seed = ++runs_;
        send_numbers(channel_, Command::run);
        send_plan(channel_, plan);
        return runner_->run(plan);
    }

    // How many iterations fill the duration. A trial may be long only because its pages were new or
    // one side was descheduled, so it takes two long ones to end the search.
    std::uint64_t calibrate(Plan& plan) {
        // Fewer requests would leave some of the busy connections idle.
        const std::uint64_t least = std::max<std::uint64_t>(options_.style.busy_connections, 2);
        const double fewest = 2 * static_cast<double>(least);
        const double wanted = std::chrono::duration<double>(options_.duration).count();
        int long_trials_left = 2;
        for (std::uint64_t count = least;;) {
            const double seconds = time(plan, count).seconds;
            const double fitting = static_cast<double>(count) * wanted / seconds;
            if (seconds < wanted / 20 && count <= max_iterations / 4) {
                count *= 4;
            } else if (--long_trials_left == 0) {
                return static_cast<std::uint64_t>(
                    std::clamp(fitting, fewest, static_cast<double>(max_iterations)));
            }
        }
    }

    const Options& options_;
    const Channel& channel_;
    Report& report_;
    Session session_;
    std::unique_ptr<Runner> runner_;
    std::uint64_t runs_ = 0;
};

void drive(const Options& options, const dat::Ia& ia, const Channel& channel, Report& report) {
    check_protocol(channel);
    send_setup(channel, options.setup);
    Client(options, ia, channel, report).run();
}

// Both sides call it, and the client has a report. Each run has a new connection, so that it does
// not inherit what the provider has learnt from the run before.
void run_rhythms(const Options& options, const dat::Ia& ia, const Channel& channel,
                 SharedState& shared, Report* report) {
    const auto run = [&](Rhythm rhythm, const std::vector<Op>& ops) {
        const Session session(ia, channel, report ? Role::client : Role::server, options.setup);
        if (report) report->connected(session.ep.link().value_or("unknown"));
        const RhythmPlan plan{options.rhythm_settings, rhythm, ops, options.iterations,
                              options.duration};
        for (Delays& delays : run_rhythm(session, shared, plan)) {
            if (report) report->delays(rhythm, std::move(delays));
        }
    };
    for (const Rhythm rhythm : options.rhythms) {
        const std::span<const Op> possible = ops_of(rhythm);
        std::vector<Op> ops;
        for (const Op op : options.ops.empty() ? possible : options.ops) {
            const char* reason = std::ranges::count(possible, op) == 0
                                     ? "this rhythm does not use it"
                                     : reason_to_skip(ia, op);
            if (!reason) ops.push_back(op);
            if (reason && report) report->skipped(rhythm, op, reason);
        }
        if (rhythm != Rhythm::random_mix) {
            for (const Op op : ops) run(rhythm, {op});
        } else if (!ops.empty()) {
            run(rhythm, ops);
        }
    }
}

SharedState& map_shared_state() {
    void* memory = mmap(nullptr, sizeof(SharedState), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) fail("cannot map shared memory: %s", std::strerror(errno));
    return *new (memory) SharedState;
}

// The server is a child, forked before any IA is open. It starts once the client's IA has opened,
// so that a fault common to both is reported once.
[[noreturn]] void run_child_server(const Options& options, const Channel& channel,
                                   SharedState& shared) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int status = 0;
    try {
        receive_number(channel);
        status = 1;
        const dat::Ia ia = open_on(options.server_cpu, options.ia);
        if (options.rhythms.empty()) {
            serve(ia, channel);
        } else {
            run_rhythms(options, ia, channel, shared, nullptr);
        }
        status = 0;
    } catch (const std::exception& error) {
        if (status != 0) {
            std::fprintf(stderr, "datperf: the server FAILED: %s\n",
                         printable(error.what()).c_str());
        }
    }
    std::exit(status);
}

void run_both_sides(const Options& options, Report& report) {
    auto [near, far] = Channel::pair();
    SharedState& shared = map_shared_state();
    const pid_t child = fork();
    if (child < 0) fail("cannot fork: %s", std::strerror(errno));
    if (child == 0) {
        near = Channel();
        run_child_server(options, far, shared);
    }
    far = Channel();
    try {
        const dat::Ia ia = open_on(options.client_cpu, options.ia);
        send_numbers(near, 0);
        if (options.rhythms.empty()) {
            drive(options, ia, near, report);
        } else {
            run_rhythms(options, ia, near, shared, &report);
        }
    } catch (const std::exception&) {
        near = Channel();
        waitpid(child, nullptr, 0);  // the fault may be the server's, which has yet to say so
        throw;
    }
    if (int status = 0; waitpid(child, &status, 0) != child || status != 0) {
        fail("the server did not end cleanly");
    }
}

void datperf(int argc, char** argv) {
    const std::optional<Options> options = parse_options(argc, argv);
    if (!options) return;
    if (options->server) {
        const dat::Ia ia = open_on(options->server_cpu, options->ia);
        return serve(ia, Channel::accept(options->port));
    }
    Report report(*options);
    try {
        if (options->host.empty()) {
            run_both_sides(*options, report);
        } else {
            const dat::Ia ia = open_on(options->client_cpu, options->ia);
            drive(*options, ia, Channel::connect(options->host, options->port), report);
        }
    } catch (const std::exception& error) {
        report.finish(error.what());
        throw;
    }
    report.finish();
}

}  // namespace
}  // namespace dapple::tools::perf

int main(int argc, char** argv) {
    return dapple::tools::run_command("datperf", dapple::tools::perf::datperf, argc, argv);
}
