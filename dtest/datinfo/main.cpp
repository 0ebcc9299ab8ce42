// datinfo: says which IAs open on this host and why the others do not; checks and writes dat.conf;
// shows what another process's connections are doing.
#include <dat2/udat.h>
#include <dlfcn.h>
#include <getopt.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <optional>

#include "dat/common/settings.hpp"
#include "dat/registry/builtin.hpp"
#include "dtest/common/command.hpp"
#include "dtest/datinfo/inspect.hpp"
#include "dtest/datinfo/report.hpp"
#include "dtest/datinfo/unicode.hpp"

namespace dapple::datinfo {
namespace {

constexpr const char* usage = R"(usage: datinfo [-v] [--json] [NAME...]
       datinfo --check [--strict] [--json] [FILE]
       datinfo --generate
       datinfo --processes [--json]
       datinfo --pid PID [-v] [--json] [--watch] [--interval MS]
       datinfo --pid PID --log-mask MASK

Tries to open each IA, or those named, and shows the result with the settings and limits in force.

  -v, --verbose    show every attribute, setting and failure, or every endpoint
  -j, --json       print one JSON object
  -c, --check      check FILE, or the dat.conf in use, line by line; fail if a line is skipped
      --strict     with --check, fail on warnings too
  -g, --generate   print a dat.conf for the devices present
      --processes  list the processes that --pid can ask
  -p, --pid        show a running process's IAs and connections, and what they are waiting for
  -w, --watch      with --pid, report again after every interval
      --interval   with --pid, the milliseconds over which rates are measured (1000)
      --log-mask   with --pid, replace the process's DAPL_DBG_TYPE
  -h, --help
  -V, --version
)";

struct Options {
    bool verbose = false;
    bool json = false;
    bool check = false;
    bool strict = false;
    bool generate = false;
    bool processes = false;
    pid_t pid = 0;
    bool watch = false;
    std::optional<std::chrono::milliseconds> interval;
    std::optional<uint32_t> log_mask;
    bool help = false;
    bool version = false;
    std::vector<std::string> operands;
};

uint32_t parse_mask(const char* text) {
    if (const auto problem = settings::why_invalid(settings::dbg_type, text)) {
        tools::fail_usage("--log-mask %s: %s", text, problem->c_str());
    }
    return static_cast<uint32_t>(std::stoul(text, nullptr, std::strpbrk(text, "xX") ? 16 : 10));
}

void check_process_options(const Options& options) {
    const bool reporting = options.watch || options.interval;
    if (options.pid == 0 && (reporting || options.log_mask)) {
        tools::fail_usage("--watch, --interval and --log-mask need --pid");
    }
    if (options.log_mask && (reporting || options.json)) {
        tools::fail_usage("--log-mask takes only --pid");
    }
    const bool about_this_host = options.check || options.generate || !options.operands.empty();
    if (int{options.pid != 0} + int{options.processes} + int{about_this_host} > 1) {
        tools::fail_usage("--pid and --processes go with no name, file or other mode");
    }
}

Options parse_options(int argc, char** argv) {
    constexpr std::array<option, 13> long_options = {{
        {"verbose", no_argument, nullptr, 'v'},
        {"json", no_argument, nullptr, 'j'},
        {"check", no_argument, nullptr, 'c'},
        {"strict", no_argument, nullptr, 's'},
        {"generate", no_argument, nullptr, 'g'},
        {"processes", no_argument, nullptr, 'P'},
        {"pid", required_argument, nullptr, 'p'},
        {"watch", no_argument, nullptr, 'w'},
        {"interval", required_argument, nullptr, 'i'},
        {"log-mask", required_argument, nullptr, 'm'},
        {"help", no_argument, nullptr, 'h'},
        {"version", no_argument, nullptr, 'V'},
        {},
    }};
    Options options;
    for (int letter = 0;
         (letter = getopt_long(argc, argv, ":vjcgp:whV", long_options.data(), nullptr)) != -1;) {
        switch (letter) {
            case 'v': options.verbose = true; break;
            case 'j': options.json = true; break;
            case 'c': options.check = true; break;
            case 's': options.strict = true; break;
            case 'g': options.generate = true; break;
            case 'P': options.processes = true; break;
            case 'p':
                options.pid =
                    static_cast<pid_t>(tools::parse_number("--pid", optarg, 1, INT32_MAX));
                break;
            case 'w': options.watch = true; break;
            case 'i':
                options.interval.emplace(
                    tools::parse_number("--interval", optarg, 1, settings::day_ms));
                break;
            case 'm': options.log_mask = parse_mask(optarg); break;
            case 'h': options.help = true; break;
            case 'V': options.version = true; break;
            default: tools::fail_option(letter, argv);
        }
    }
    options.operands.assign(argv + optind, argv + argc);
    if (options.generate && (options.check || options.json || !options.operands.empty())) {
        tools::fail_usage("--generate takes nothing else; redirect its output to a file");
    }
    if (options.check && options.operands.size() > 1) tools::fail_usage("--check takes one file");
    if (options.strict && !options.check) tools::fail_usage("--strict needs --check");
    check_process_options(options);
    return options;
}

void generate() {
    std::puts(
        "# Written by datinfo --generate; see dat.conf(5). Programs often take the first entry.");
    const auto devices = registry::device_entries();
    if (devices.empty()) std::puts("# No usable RDMA device with a network interface was found.");
    for (const auto& entries : {devices, registry::builtin_entries()}) {
        for (const registry::Entry& entry : entries) std::puts(format_entry(entry).c_str());
    }
}

void check(const Options& options) {
    const registry::Catalogue catalogue(options.operands.empty()
                                            ? registry::find_source()
                                            : registry::read_source(options.operands.front()));
    if (catalogue.source().path.empty()) tools::fail("there is no dat.conf to check; name a file");
    if (options.json) {
        std::puts(check_json(catalogue).c_str());
    } else {
        print_check(catalogue);
    }
    const auto least = options.strict ? registry::Severity::warning : registry::Severity::error;
    const auto& diagnostics = catalogue.diagnostics();
    const auto faults = std::count_if(diagnostics.begin(), diagnostics.end(),
                                      [&](const auto& each) { return each.severity >= least; });
    if (faults != 0) tools::fail("%td %s to mend", faults, faults == 1 ? "fault" : "faults");
}

std::string registry_path() {
    Dl_info info{};
    return dladdr(dlsym(RTLD_NEXT, "dat_ia_openv"), &info) != 0 ? info.dli_fname : "unknown";
}

void survey(const Options& options) {
    const registry::Catalogue catalogue(registry::find_source());
    // In this order: probing the adapters changes the environment and may start threads.
    const Report report{
        .catalogue = catalogue,
        .registry_path = registry_path(),
        .devices = registry::find_devices(),
        .environment = examine_environment(),
        .limits = examine_limits(),
        .shared_memory = examine_shared_memory(),
        .adapters = probe_adapters(catalogue, options.operands),
        .interfaces = options.operands.empty() ? probe_interfaces() : std::vector<Adapter>(),
    };
    if (options.json) {
        std::puts(report_json(report).c_str());
    } else if (options.operands.empty()) {
        print_report(report, options.verbose);
    } else {
        print_adapters(report.adapters, true);
        print_warnings(report.environment);
    }
    if (options.operands.empty()) return;
    for (const Adapter& adapter : report.adapters) {
        if (!adapter.opens)
            tools::fail("%s does not open", escape_unprintable(adapter.name).c_str());
    }
}

void run(int argc, char** argv) {
    const Options options = parse_options(argc, argv);
    if (options.help) {
        std::fputs(usage, stdout);
    } else if (options.version) {
        std::puts("datinfo (Dapple) " PACKAGE_VERSION);
    } else if (options.generate) {
        generate();
    } else if (options.processes) {
        show_processes(options.json);
    } else if (options.log_mask) {
        set_log_mask(options.pid, *options.log_mask);
    } else if (options.pid != 0) {
        inspect_process({.pid = options.pid,
                         .interval = options.interval.value_or(std::chrono::seconds(1)),
                         .watch = options.watch,
                         .json = options.json,
                         .verbose = options.verbose});
    } else if (options.check) {
        check(options);
    } else {
        survey(options);
    }
}

}  // namespace
}  // namespace dapple::datinfo

int main(int argc, char** argv) {
    return dapple::tools::run_command("datinfo", dapple::datinfo::run, argc, argv);
}
