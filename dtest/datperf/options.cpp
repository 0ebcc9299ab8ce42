// Parsing datperf's command line.
#include "dtest/datperf/options.hpp"

#include <getopt.h>
#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "dtest/datperf/rhythm_endpoint.hpp"
#include "dtest/datperf/touch.hpp"

namespace dapple::tools::perf {
namespace {

constexpr const char* help = R"(Usage: datperf [options]         run both sides on this host
       datperf -s [options]      serve one client, which chooses the tests
       datperf [options] HOST    be that client

  -P, --ia NAME          the IA to open (dapl-soft)
  -t, --test LIST        send, write, write-imm, read, fetch-add, compare-swap or all (send,write);
                         also rendezvous: a write between two sends, as in MPI
  -m, --measure LIST     latency, bandwidth; the latter gives the message rate too (both);
                         also gaps: the times between the completions of a stream
  -b, --size LIST        bytes, up to 1G; A:B doubles from A to B, as in 1:64M (8,64K,1M)
  -w, --wait HOW         poll, block, or passive: the target only spins on its memory (poll)
  -M, --memory KIND      malloc, or allocator: from dapple_allocate (malloc)
      --plain            signal every post, and in a ping-pong wait for it to complete
      --touch            the sender writes every byte, and the receiver reads it
      --busy N           N connections send requests to a server with one SRQ and CNO
  -T, --time MS          length of each measurement (200)
  -n, --iterations N     a fixed count instead
  -W, --window N         requests in flight (256)
  -c, --connections N    keep N idle connections on the same EVD, and report their cost
      --regions N        report the cost of N registrations
      --depth N          report the cost of a receive queue N deep
      --idle MS          count wake-ups while both sides are idle this long
  -C, --cpus A[,B]       pin the client to CPU A and the server to CPU B; one side alone takes A
  -p, --port N           TCP port on which the two sides meet (15829)
  -j, --json             print one JSON document instead of the table
  -h, --help             print this
  -V, --version          print the version

  -R, --rhythm LIST      time 8-byte requests in programs that do not only poll, on this host:
                         reap-then-spin, target-computes, post-then-compute, bursts,
                         spin-on-memory, polled-stream, random-mix or all; -T is then 1000
      --exchanges N      polled round trips before each pause (100)
      --pause US         how long a side computes (1500)
      --burst N          messages that post-then-compute posts, up to 8 (2)
      --seed N           of random-mix (1)
)";

enum LongOnly {
    regions_option = 256,
    depth_option,
    plain_option,
    touch_option,
    busy_option,
    idle_option,
    exchanges_option,
    pause_option,
    burst_option,
    seed_option
};

constexpr option long_options[] = {
    {"server", no_argument, nullptr, 's'},
    {"ia", required_argument, nullptr, 'P'},
    {"test", required_argument, nullptr, 't'},
    {"measure", required_argument, nullptr, 'm'},
    {"size", required_argument, nullptr, 'b'},
    {"wait", required_argument, nullptr, 'w'},
    {"memory", required_argument, nullptr, 'M'},
    {"plain", no_argument, nullptr, plain_option},
    {"touch", no_argument, nullptr, touch_option},
    {"busy", required_argument, nullptr, busy_option},
    {"time", required_argument, nullptr, 'T'},
    {"iterations", required_argument, nullptr, 'n'},
    {"window", required_argument, nullptr, 'W'},
    {"connections", required_argument, nullptr, 'c'},
    {"regions", required_argument, nullptr, regions_option},
    {"depth", required_argument, nullptr, depth_option},
    {"idle", required_argument, nullptr, idle_option},
    {"rhythm", required_argument, nullptr, 'R'},
    {"exchanges", required_argument, nullptr, exchanges_option},
    {"pause", required_argument, nullptr, pause_option},
    {"burst", required_argument, nullptr, burst_option},
    {"seed", required_argument, nullptr, seed_option},
    {"cpus", required_argument, nullptr, 'C'},
    {"port", required_argument, nullptr, 'p'},
    {"json", no_argument, nullptr, 'j'},
    {"help", no_argument, nullptr, 'h'},
    {"version", no_argument, nullptr, 'V'},
    {},
};

std::vector<std::string_view> split(std::string_view list) {
    std::vector<std::string_view> items;
    for (std::size_t comma = 0; comma != std::string_view::npos; list.remove_prefix(comma + 1)) {
        comma = list.find(',');
        items.push_back(list.substr(0, comma));
    }
    return items;
}

template <typename Enum>
Enum choose(const char* option, std::string_view word, std::span<const char* const> names) {
    const auto found = std::ranges::find(names, word);
    if (found != names.end()) return static_cast<Enum>(found - names.begin());
    std::string choices;
    for (const char* name : names) choices.append(choices.empty() ? "" : ", ").append(name);
    fail_usage("%s takes one of %s, not \"%s\"", option, choices.c_str(),
               std::string(word).c_str());
}

// "all" stands for the values up to `last_of_all`.
template <typename Enum>
std::vector<Enum> choose_many(const char* option, std::string_view list,
                              std::span<const char* const> names, Enum last_of_all) {
    std::vector<Enum> chosen;
    if (list == "all") {
        for (int i = 0; i <= static_cast<int>(last_of_all); ++i)
            chosen.push_back(static_cast<Enum>(i));
    } else {
        for (const auto word : split(list)) chosen.push_back(choose<Enum>(option, word, names));
    }
    return chosen;
}

std::vector<std::uint64_t> parse_sizes(std::string_view list) {
    std::vector<std::uint64_t> sizes;
    for (const auto item : split(list)) {
        const std::size_t colon = item.find(':');
        const std::uint64_t first = parse_number("--size", item.substr(0, colon), 1, max_size);
        const std::uint64_t last =
            colon == std::string_view::npos
                ? first
                : parse_number("--size", item.substr(colon + 1), first, max_size);
        for (std::uint64_t size = first; size <= last; size *= 2) sizes.push_back(size);
    }
    return sizes;
}

std::chrono::milliseconds parse_milliseconds(const char* option, const char* text) {
    return std::chrono::milliseconds(parse_number(option, text, 1, max_milliseconds));
}

void parse_cpus(std::string_view list, Options& options) {
    const auto cpus = split(list);
    const bool both_sides = !options.server && options.host.empty();
    if (cpus.size() != (both_sides ? 2 : 1)) {
        fail_usage("--cpus takes %s", both_sides ? "two CPUs, as in 0,1" : "one CPU for one side");
    }
    options.client_cpu = parse_number("--cpus", cpus.front(), 0, CPU_SETSIZE - 1);
    options.server_cpu = parse_number("--cpus", cpus.back(), 0, CPU_SETSIZE - 1);
}

void refuse(const std::set<int>& given, std::initializer_list<int> flags, const char* reason) {
    for (const int flag : flags) {
        if (!given.contains(flag)) continue;
        fail_usage("--%s %s", std::ranges::find(long_options, flag, &option::val)->name, reason);
    }
}

// The first two CPUs that this process may use, or its only one twice.
void choose_cpus(Options& options) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        fail("cannot choose CPUs: give --cpus");
    for (int cpu = 0, found = 0; cpu < CPU_SETSIZE && found < 2; ++cpu) {
        if (!CPU_ISSET(cpu, &allowed)) continue;
        if (++found == 1) options.client_cpu = cpu;
        options.server_cpu = cpu;
    }
}

void complete_for_rhythms(Options& options, const std::set<int>& given) {
    if (!options.host.empty())
        fail_usage("--rhythm runs both sides on this host, so takes no HOST");
    refuse(given,
           {'s', 'm', 'b', 'w', 'W', 'c', regions_option, depth_option, idle_option, plain_option,
            touch_option, busy_option},
           "does not go with --rhythm");
    if (!given.contains('T')) options.duration = std::chrono::seconds(1);
    if (!given.contains('C')) choose_cpus(options);
    options.setup = RhythmEndpoint::setup(options.setup.memory);
}

std::vector<Op> default_ops(const Style& style) {
    if (style.busy_connections != 0) return {Op::send};
    return {Op::send, style.touch ? Op::write_immediate : Op::write};
}

std::uint64_t buffer_size(const Options& options) {
    std::uint64_t most = sizeof(std::uint64_t);
    if (std::ranges::all_of(options.ops, is_atomic)) return most;
    for (const std::uint64_t size : options.sizes) {
        const std::uint64_t needed =
            options.style.touch ? TouchedBuffers(size, options.setup.window).total_size() : size;
        if (needed > max_size) fail_usage("--touch takes sizes up to 128M");
        most = std::max(most, needed);
    }
    return most;
}

}  // namespace

std::optional<Options> parse_options(int argc, char** argv) {
    Options o;
    const char* cpus = nullptr;
    std::set<int> given;
    for (int flag = 0; (flag = getopt_long(argc, argv, ":sP:t:m:b:w:M:T:n:W:c:R:C:p:jhV",
                                           long_options, nullptr)) != -1;) {
        given.insert(flag);
        switch (flag) {
            case 's': o.server = true; break;
            case 'P': o.ia = optarg; break;
            case 't': o.ops = choose_many("--test", optarg, op_names, Op::compare_swap); break;
            case 'm':
                o.measures = choose_many("--measure", optarg, measure_names, Measure::bandwidth);
                break;
            case 'b': o.sizes = parse_sizes(optarg); break;
            case 'w': o.wait = choose<Wait>("--wait", optarg, wait_names); break;
            case 'M': o.setup.memory = choose<Memory>("--memory", optarg, memory_names); break;
            case plain_option: o.style.plain = true; break;
            case touch_option: o.style.touch = true; break;
            case busy_option:
                o.style.busy_connections = parse_number("--busy", optarg, 1, max_busy_connections);
                break;
            case 'T': o.duration = parse_milliseconds("--time", optarg); break;
            case 'n': o.iterations = parse_number("--iterations", optarg, 1, max_iterations); break;
            case 'W': o.setup.window = parse_number("--window", optarg, 1, max_window); break;
            case 'c':
                o.setup.idle_connections = parse_number("--connections", optarg, 0, max_objects);
                break;
            case regions_option:
                o.regions = parse_number("--regions", optarg, 1, max_objects);
                break;
            case depth_option: o.depth = parse_number("--depth", optarg, 1, max_objects); break;
            case idle_option: o.idle = parse_milliseconds("--idle", optarg); break;
            case 'R':
                o.rhythms = choose_many("--rhythm", optarg, rhythm_names, Rhythm::random_mix);
                break;
            case exchanges_option:
                o.rhythm_settings.exchanges = parse_number("--exchanges", optarg, 1, max_objects);
                break;
            case pause_option:
                o.rhythm_settings.pause =
                    std::chrono::microseconds(parse_number("--pause", optarg, 0, 1'000'000));
                break;
            case burst_option:
                o.rhythm_settings.burst = parse_number("--burst", optarg, 1, max_burst);
                break;
            case seed_option:
                o.rhythm_settings.seed = parse_number("--seed", optarg, 0, UINT32_MAX);
                break;
            case 'C': cpus = optarg; break;
            case 'p': o.port = parse_number("--port", optarg, 1, UINT16_MAX); break;
            case 'j': o.json = true; break;
            case 'h': std::fputs(help, stdout); return std::nullopt;
            case 'V': std::puts("datperf (Dapple) " PACKAGE_VERSION); return std::nullopt;
            default: fail_option(flag, argv);
        }
    }
    if (optind < argc && !o.server) o.host = argv[optind++];
    if (optind < argc) fail_usage("unexpected argument \"%s\"", argv[optind]);
    if (cpus != nullptr) parse_cpus(cpus, o);
    if (!o.rhythms.empty()) {
        complete_for_rhythms(o, given);
        return o;
    }
    refuse(given, {exchanges_option, pause_option, burst_option, seed_option}, "needs --rhythm");
    if (given.contains(busy_option)) {
        refuse(given, {plain_option, touch_option, 'W'}, "does not go with --busy");
    }

    const bool costs_only = o.regions != 0 || o.depth != 0 || o.idle.count() != 0;
    if (o.ops.empty() && !costs_only) o.ops = default_ops(o.style);
    o.setup.largest_size = buffer_size(o);
    return o;
}

}  // namespace dapple::tools::perf
