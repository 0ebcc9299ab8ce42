// The report for people.
#include <algorithm>
#include <cstdio>
#include <iterator>
#include <map>

#include "dtest/datinfo/failures.hpp"
#include "dtest/datinfo/report.hpp"
#include "dtest/datinfo/unicode.hpp"

namespace dapple::datinfo {
namespace {

void line(const std::string& text) { std::puts(escape_unprintable(text).c_str()); }

void heading(const char* title) { std::printf("\n%s\n", title); }

std::string padded(std::string label, size_t width) {
    label.resize(std::max(width, label.size() + 1), ' ');
    return label;
}

void row(const std::string& label, const std::string& text) {
    line("  " + padded(label, 26) + text);
}

void detail(const Attribute& attribute) {
    std::string value;
    if (const auto* text = std::get_if<std::string>(&attribute.value)) value = *text;
    if (const auto* number = std::get_if<int64_t>(&attribute.value))
        value = std::to_string(*number);
    if (const auto* flag = std::get_if<bool>(&attribute.value)) value = *flag ? "yes" : "no";
    line("      " + padded(attribute.name, 34) + value);
}

std::string joined(const std::vector<std::string>& words) {
    std::string result;
    for (const std::string& word : words) result += (result.empty() ? "" : ", ") + word;
    return result;
}

std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool has_stand_in(const Adapter& adapter) {
    return adapter.entry && !adapter.provider.empty() &&
           file_name(adapter.provider) != file_name(adapter.entry->library);
}

void print_configuration(const Report& report) {
    const std::string& path = report.catalogue.source().path;
    heading("Configuration");
    row("registry", report.registry_path);
    row("dat.conf", path.empty() ? "none; looked for " + joined(registry::standard_paths()) : path);
    for (const registry::Diagnostic& diagnostic : report.catalogue.diagnostics()) {
        line("  " + report.catalogue.describe(diagnostic));
    }
}

void print_devices(const std::vector<registry::Device>& devices) {
    heading("RDMA devices");
    if (devices.empty()) line("  none");
    for (const registry::Device& device : devices) {
        row(device.name, (device.interfaces.empty() ? "no interface" : joined(device.interfaces)) +
                             (device.usable ? "" : "; no access to its node in /dev/infiniband"));
    }
}

void print_settings(const Environment& environment, bool verbose) {
    heading("Settings");
    for (const SettingState& state : environment.settings) {
        if (!verbose && !state.from_environment) continue;
        row(state.setting->name, (state.value.empty() ? "unset" : state.value) +
                                     (state.from_environment ? "" : " (default)") + ": " +
                                     state.setting->help);
    }
    if (!verbose) line("  any not shown has its default; -v lists them all");
    print_warnings(environment);
}

void print_limits(const std::vector<Limit>& limits) {
    heading("Limits of this process");
    for (const Limit& limit : limits) {
        const auto amount = [&](const std::optional<uint64_t>& value) {
            return value ? std::to_string(*value) + ' ' + limit.unit : "unlimited";
        };
        row(limit.name, amount(limit.soft) + " (hard limit: " + amount(limit.hard) + ')');
        if (!limit.advice.empty()) row("", limit.advice);
    }
}

void print_shared_memory(const std::vector<SharedMemoryPath>& paths) {
    heading("Shared memory");
    for (const SharedMemoryPath& path : paths) {
        row(path.name, path.obstacle.empty() ? std::string("works: ") + path.use
                                             : "unavailable: " + path.obstacle);
    }
}

std::vector<Adapter> those_that_open(const std::vector<Adapter>& adapters, bool open) {
    std::vector<Adapter> chosen;
    std::copy_if(adapters.begin(), adapters.end(), std::back_inserter(chosen),
                 [&](const Adapter& adapter) { return adapter.opens == open; });
    return chosen;
}

void print_interfaces(const std::vector<Adapter>& interfaces) {
    if (interfaces.empty()) return;
    heading("Names for a server that other hosts are to reach");
    print_adapters(interfaces, false);
    line("  a name may list several, with commas; dapl-soft:0.0.0.0 listens on all");
}

void print_failures(const Report& report, bool verbose) {
    const std::vector<Adapter> failures = those_that_open(report.adapters, false);
    if (failures.empty()) return;
    heading("Interface adapters that do not open");
    if (verbose) return print_adapters(failures, verbose);
    const std::vector<FailureGroup> groups = group_failures(report.catalogue, failures);
    for (const auto& [first, count, reason] : groups) {
        if (count == 1) {
            print_adapters({*first}, verbose);
        } else {
            row(first->name + " and " + std::to_string(count - 1) + " more", "fail: " + reason);
        }
    }
    if (groups.size() != failures.size()) line("  -v lists each one");
}

}  // namespace

void print_adapters(const std::vector<Adapter>& adapters, bool verbose) {
    for (const Adapter& adapter : adapters) {
        if (!adapter.opens) {
            row(adapter.name, "fails: " + adapter.reason);
            continue;
        }
        row(adapter.name,
            "opens: " + describe_place(adapter.device, adapter.address, adapter.listens_on));
        if (adapter.falls_back) {
            row("", "only by DAPL_FALLBACK=soft: " + adapter.reason);
        } else if (has_stand_in(adapter)) {
            row("", "by " + file_name(adapter.provider) + " in place of " + adapter.entry->library +
                        "; its peers must use that too");
        }
        if (!verbose) continue;
        detail({"provider", adapter.provider});
        if (adapter.entry) {
            detail({"library", adapter.entry->library});
            detail({"parameters", adapter.entry->parameters});
        }
        for (const Attribute& attribute : adapter.attributes) detail(attribute);
        for (const Attribute& attribute : adapter.extensions) detail(attribute);
    }
}

void print_warnings(const Environment& environment) {
    for (const std::string& warning : environment.warnings) line("  warning: " + warning);
}

void print_report(const Report& report, bool verbose) {
    line("Dapple " PACKAGE_VERSION);
    heading("Interface adapters that open");
    const std::vector<Adapter> working = those_that_open(report.adapters, true);
    if (working.empty()) line("  none");
    print_adapters(working, verbose);
    print_interfaces(report.interfaces);
    print_failures(report, verbose);
    print_configuration(report);
    print_devices(report.devices);
    print_settings(report.environment, verbose);
    print_limits(report.limits);
    print_shared_memory(report.shared_memory);
}

void print_check(const registry::Catalogue& catalogue) {
    std::multimap<size_t, std::string> lines;
    for (const registry::Diagnostic& diagnostic : catalogue.diagnostics()) {
        lines.emplace(diagnostic.line, catalogue.describe(diagnostic));
    }
    for (const registry::Entry& entry : catalogue.entries()) {
        const char* const verdict = entry.major == 2 ? ": ok: " : ": ok, but not for DAT 2: ";
        lines.emplace(entry.line,
                      catalogue.place(entry.line) + verdict + registry::format_entry(entry));
    }
    if (lines.empty()) line(catalogue.source().path + ": no entries");
    for (const auto& [number, text] : lines) line(text);
}

}  // namespace dapple::datinfo
