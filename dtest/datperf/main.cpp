// datperf: the client chooses and times the runs, and the server does as it is told.
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "dtest/datperf/report.hpp"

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

// A stranger on the port is found out here. Afterwards a silence may be a long measurement.
void greet(const Channel& channel) {
    channel.set_timeout(server_patience);
    meet(channel);
    channel.set_timeout({});
}

void serve(const dat::Ia& ia, const Channel& channel) {
    greet(channel);
    Session session(ia, channel, Role::server, hear_setup(channel));
    for (;;) {
        switch (hear_up_to(channel, Command::finish)) {
            case Command::run: run_plan(session, hear_plan(channel, session.setup)); break;
            case Command::connect_idle: cost_of_connections(session); break;
            case Command::stay_idle:
                stay_idle(session, std::chrono::milliseconds(hear(channel, 1, max_milliseconds)));
                break;
            case Command::finish: return meet(channel);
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
        for (const Op op : options_.ops) {
            for (const Measure measure : options_.measures) sweep(op, measure);
        }
        if (options_.idle.count() != 0) {
            tell(channel_, Command::stay_idle, options_.idle.count());
            report_.idle(stay_idle(session_, options_.idle));
        }
        tell(channel_, Command::finish);
        meet(channel_);
    }

private:
    void report_costs() {
        if (options_.setup.idle_connections != 0) {
            tell(channel_, Command::connect_idle);
            report_.cost("connections", cost_of_connections(session_));
        }
        if (const auto count = options_.regions; count != 0) {
            report_.cost("regions", cost_of_regions(session_, count));
        }
        if (options_.depth != 0) report_.cost("depth", cost_of_depth(session_, options_.depth));
    }

    void sweep(Op op, Measure measure) {
        Plan plan{op, measure, options_.wait, sizeof(std::uint64_t), 0, 0, 0};
        if (const char* reason = obstacle(session_.ia, plan)) return report_.skipped(plan, reason);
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
        tell(channel_, Command::run);
        tell_plan(channel_, plan);
        return run_plan(session_, plan);
    }

    // How many iterations fill the duration. A short trial may be long only because one side was
    // descheduled, so unless its messages are large it takes two long ones to end the search.
    std::uint64_t calibrate(Plan& plan) {
        constexpr double fewest = 4;
        const double wanted = std::chrono::duration<double>(options_.duration).count();
        int long_trials_left = plan.size >= (4 << 20) ? 1 : 2;
        for (std::uint64_t count = 2;;) {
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
    std::uint64_t runs_ = 0;
};

void drive(const Options& options, const dat::Ia& ia, const Channel& channel, Report& report) {
    greet(channel);
    tell_setup(channel, options.setup);
    Client(options, ia, channel, report).run();
}

// The server is a child, forked before any IA is open. It starts once the client's IA has opened,
// so that a fault common to both is reported once.
[[noreturn]] void be_child_server(const Options& options, const Channel& channel) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int status = 0;
    try {
        hear(channel);
        status = 1;
        serve(open_on(options.server_cpu, options.ia), channel);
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
    const pid_t child = fork();
    if (child < 0) fail("cannot fork: %s", std::strerror(errno));
    if (child == 0) {
        near = Channel();
        be_child_server(options, far);
    }
    far = Channel();
    try {
        const dat::Ia ia = open_on(options.client_cpu, options.ia);
        tell(near, 0);
        drive(options, ia, near, report);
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
