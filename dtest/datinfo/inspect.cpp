#include "dtest/datinfo/inspect.hpp"

#include <unistd.h>

#include <thread>

#include "dtest/common/command.hpp"
#include "dtest/datinfo/inspect_text.hpp"
#include "dtest/datinfo/processes.hpp"
#include "dtest/datinfo/unicode.hpp"

namespace dapple::datinfo {
namespace {

using inspect::Question;
using AdapterQuery = Json (*)(const RemoteIa& ia, uint64_t argument);

// ---- One sample

// Returns a process with what `query` gives for each of its IAs. Unless its state is "running", it
// could not be asked.
Json ask_process(const Process& process, const SocketNames& names, AdapterQuery query,
                 uint64_t argument = 0) {
    Json result = {
        {"pid", process.pid},
        {"uid", process.user},
        {"command", escape_unprintable(process.command)},
        {"state", "running"},
        {"adapters", Json::array()},
    };
    const auto [first, last] = names.equal_range(process.own_pid);
    if (first != last && process.stopped) result["state"] = "stopped";
    for (auto name = first; name != last && result["state"] == "running"; ++name) {
        try {
            result["adapters"].push_back(query(RemoteIa(process.pid, name->second), argument));
        } catch (const RemoteIa::Absent&) {
            continue;
        } catch (const RemoteIa::Silent&) {
            const std::optional<Process> now = find_process(process.pid);
            result["state"] = now && now->stopped ? "stopped" : "silent";
        }
    }
    return result;
}

bool has_no_ia(const Json& process) {
    return process.at("state") == "running" && process.at("adapters").empty();
}

// Fails, and says why, if there is nothing to ask.
Json ask_pid(pid_t pid, AdapterQuery query, uint64_t argument = 0) {
    const std::optional<Process> process = find_process(pid);
    if (!process) tools::fail("there is no process %d", pid);
    const SocketNames names = find_socket_names("self");
    Json result = ask_process(*process, names, query, argument);
    if (!has_no_ia(result)) return result;
    if (!names.contains(process->own_pid) &&
        find_socket_names(std::to_string(pid)).contains(process->own_pid)) {
        tools::fail("process %d is in another network namespace; run nsenter -t %d -n datinfo", pid,
                    pid);
    }
    tools::fail("process %d has no IA of Dapple's open", pid);
}

void require_running(const Json& process) {
    if (process.at("state") != "running") tools::fail("%s", explain_state(process).c_str());
}

Json adapter_alone(const RemoteIa& ia, uint64_t /*argument*/) { return ia.ask(Question::adapter); }

// The endpoints come first, because a device's completions are collected when they are described.
Json adapter_in_full(const RemoteIa& ia, uint64_t /*argument*/) {
    Json endpoints = ia.list(Question::endpoints);
    Json adapter = ia.ask(Question::adapter);
    adapter["listeners"] = ia.list(Question::listeners);
    adapter["srqs"] = ia.list(Question::shared_queues);
    adapter["endpoints"] = std::move(endpoints);
    return adapter;
}

// The first question shows that the socket is that process's.
Json change_log_mask(const RemoteIa& ia, uint64_t mask) {
    ia.ask(Question::adapter);
    return ia.ask(Question::set_log_mask, mask);
}

// ---- Two samples compared

using Index = std::map<Json, const Json*>;

Index index_by(const char* key, const Json& items) {
    Index index;
    for (const Json& item : items) index.emplace(item.at(key), &item);
    return index;
}

const Json* find(const Index& index, const Json& key) {
    const auto found = index.find(key);
    return found != index.end() ? found->second : nullptr;
}

// An object that is new has no rates.
void add_rates(Json& object, const Json* earlier) {
    Json rates = Json::object();
    const double elapsed = earlier != nullptr
                               ? object.at("time").get<double>() - earlier->at("time").get<double>()
                               : 0;
    for (const auto& counter : object.at("counters").items()) {
        if (elapsed <= 0) break;
        const auto now = counter.value().get<uint64_t>();
        const uint64_t before = earlier->at("counters").value(counter.key(), uint64_t{0});
        if (now > before) rates[counter.key()] = static_cast<double>(now - before) / elapsed;
    }
    object["rates"] = std::move(rates);
}

// Every request waits for a moment. Its cause is of interest only if nothing has moved since the
// earlier sample.
bool is_stalled(const Json& endpoint, const Json* earlier) {
    return earlier != nullptr && !earlier->at("request_wait").is_null() &&
           earlier->at("progress") == endpoint.at("progress") &&
           earlier->at("requests").at("finished") == endpoint.at("requests").at("finished");
}

Json peer_command(const Json& endpoint, const Process& owner) {
    if (endpoint.at("peer_pid").is_null() || !owner.in_this_pid_namespace) return {};
    const std::optional<Process> peer = find_process(endpoint.at("peer_pid").get<pid_t>());
    return peer ? Json(escape_unprintable(peer->command)) : Json();
}

Json compare(const Json& earlier, Json report) {
    const std::optional<Process> owner = find_process(report.at("pid").get<pid_t>());
    const Index adapters = index_by("handle", earlier.at("adapters"));
    for (Json& adapter : report.at("adapters")) {
        const Json* const adapter_before = find(adapters, adapter.at("handle"));
        add_rates(adapter, adapter_before);
        const Index endpoints = adapter_before != nullptr
                                    ? index_by("number", adapter_before->at("endpoints"))
                                    : Index();
        for (Json& endpoint : adapter.at("endpoints")) {
            const Json* const before = find(endpoints, endpoint.at("number"));
            add_rates(endpoint, before);
            if (!is_stalled(endpoint, before)) endpoint["request_wait"] = nullptr;
            endpoint.erase("progress");
            endpoint["peer_command"] = owner ? peer_command(endpoint, *owner) : Json();
        }
    }
    return report;
}

}  // namespace

void inspect_process(const Inspection& options) {
    Json earlier = ask_pid(options.pid, adapter_in_full);
    if (!options.watch) require_running(earlier);
    do {
        std::this_thread::sleep_for(options.interval);
        Json sample = ask_pid(options.pid, adapter_in_full);
        if (!options.watch) require_running(sample);
        const Json report = compare(earlier, sample);
        if (options.json) {
            std::puts(report.dump().c_str());
        } else {
            print_process(report, options.verbose);
            if (options.watch) std::puts("");
        }
        earlier = std::move(sample);
    } while (options.watch && std::ferror(stdout) == 0);
}

void set_log_mask(pid_t pid, uint32_t mask) {
    const Json process = ask_pid(pid, change_log_mask, mask);
    require_running(process);
    std::printf("process %d now logs with the mask 0x%x\n", pid, mask);
}

void show_processes(bool json) {
    const SocketNames names = find_socket_names("self");
    Json all = Json::array();
    for (const Process& process : list_processes()) {
        if (getuid() != 0 && process.user != getuid()) continue;
        // One process that refuses, or replies with nonsense, must not hide the others.
        try {
            Json asked = ask_process(process, names, adapter_alone);
            for (Json& adapter : asked.at("adapters")) {
                adapter = {{"name", adapter.at("name").get<std::string>()}};
            }
            if (!has_no_ia(asked)) all.push_back(std::move(asked));
        } catch (const std::exception& problem) {
            std::fprintf(stderr, "datinfo: leaving out process %d: %s\n", process.pid,
                         tools::printable(problem.what()).c_str());
        }
    }
    if (json) {
        std::puts(Json{{"processes", all}}.dump().c_str());
    } else {
        print_processes(all);
    }
}

}  // namespace dapple::datinfo
