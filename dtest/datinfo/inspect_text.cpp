#include "dtest/datinfo/inspect_text.hpp"

#include <array>
#include <cstdio>
#include <utility>

#include "dtest/datinfo/adapters.hpp"

namespace dapple::datinfo {
namespace {

std::string text(const Json& object, const char* key) {
    const Json& value = object.at(key);
    return value.is_string() ? value.get<std::string>() : value.dump();
}

bool has(const Json& object, const char* key) { return !object.at(key).is_null(); }

// Gives one decimal place only where it matters.
std::string rounded(double value) {
    std::array<char, 32> digits{};
    std::snprintf(digits.data(), digits.size(), "%.*f", value < 10 ? 1 : 0, value);
    return digits.data();
}

void row(const char* label, const std::string& value) {
    std::printf("    %-10s%s\n", label, value.c_str());
}

// Lists counters after `line`, over as many rows as they need.
void counter_rows(const char* label, std::string line, const Json& counters, const Json& rates) {
    constexpr size_t width = 86;
    for (const auto& counter : counters.items()) {
        std::string item = counter.key() + ' ' + counter.value().dump();
        if (rates.contains(counter.key())) {
            item += " (" + rounded(rates.at(counter.key()).get<double>()) + "/s)";
        }
        if (!line.empty() && line.size() + item.size() + 3 > width) {
            row(std::exchange(label, ""), std::exchange(line, "") + ',');
        }
        line += (line.empty() ? "" : ", ") + item;
    }
    if (!line.empty()) row(label, line);
}

std::string describe_peer(const Json& endpoint) {
    if (!has(endpoint, "peer")) return {};
    std::string peer = (endpoint.at("active") == true ? " to " : " from ") +
                       text(endpoint, "peer") + ", qualifier " + text(endpoint, "qualifier");
    if (has(endpoint, "link")) peer += ", over " + text(endpoint, "link");
    if (has(endpoint, "peer_pid")) peer += ", process " + text(endpoint, "peer_pid");
    if (has(endpoint, "peer_command")) peer += " (" + text(endpoint, "peer_command") + ')';
    return peer;
}

std::string describe_queue(const Json& queue) {
    std::string result = text(queue, "outstanding") + " outstanding";
    if (has(queue, "undequeued")) result += ", " + text(queue, "undequeued") + " to dequeue";
    return result + ", depth " + text(queue, "depth");
}

std::string describe_request(const Json& request) {
    std::string result = text(request, "opcode") + " of " + text(request, "length") + " bytes";
    if (has(request, "key")) {
        result += " at " + text(request, "address") + ", key " + text(request, "key");
    }
    return result + ", cookie " + text(request, "cookie");
}

std::string describe_wait(const Json& wait) {
    return text(wait, "text") + ", at least " + rounded(wait.at("seconds").get<double>()) + " s";
}

void print_endpoint(const Json& endpoint) {
    std::printf("  %s %s: %s%s\n", endpoint.at("service") == "ud" ? "UD endpoint" : "Endpoint",
                text(endpoint, "handle").c_str(), text(endpoint, "state").c_str(),
                describe_peer(endpoint).c_str());
    row("requests", describe_queue(endpoint.at("requests")));
    if (has(endpoint, "oldest_request")) {
        row("oldest", describe_request(endpoint.at("oldest_request")));
    }
    if (has(endpoint, "request_wait")) row("WAITING", describe_wait(endpoint.at("request_wait")));
    row("receives", has(endpoint, "srq") ? "from SRQ " + text(endpoint, "srq")
                                         : describe_queue(endpoint.at("receives")));
    if (has(endpoint, "arrival_wait")) {
        row("WAITING", "a message from the peer: " + describe_wait(endpoint.at("arrival_wait")));
    }
    for (const Json& rail : endpoint.at("rails")) {
        counter_rows("rail", text(rail, "name") + ": " + text(rail, "state"), rail.at("counters"),
                     {});
    }
    counter_rows("counters", "", endpoint.at("counters"), endpoint.at("rates"));
}

void print_adapter(const Json& adapter, bool verbose) {
    const std::string place = describe_place(text(adapter, "device"), text(adapter, "address"),
                                             text(adapter, "listens_on"));
    std::printf("\nIA %s: %s, log mask 0x%x\n", text(adapter, "name").c_str(), place.c_str(),
                adapter.at("log_mask").get<unsigned>());
    counter_rows("counters", "", adapter.at("counters"), adapter.at("rates"));
    for (const Json& listener : adapter.at("listeners")) {
        std::printf("  Listener %s (%s): qualifier %s, %s pending\n",
                    text(listener, "handle").c_str(), text(listener, "kind").c_str(),
                    text(listener, "qualifier").c_str(), text(listener, "pending").c_str());
    }
    for (const Json& srq : adapter.at("srqs")) {
        const bool empty = srq.at("outstanding") == 0;
        std::printf("  SRQ %s: %s, depth %s, endpoints %s\n", text(srq, "handle").c_str(),
                    empty ? "EMPTY" : (text(srq, "outstanding") + " outstanding").c_str(),
                    text(srq, "depth").c_str(), text(srq, "endpoints").c_str());
    }
    size_t unconnected = 0;
    for (const Json& endpoint : adapter.at("endpoints")) {
        if (verbose || endpoint.at("state") != "unconnected") {
            print_endpoint(endpoint);
        } else {
            ++unconnected;
        }
    }
    if (unconnected != 0) std::printf("  Unconnected endpoints: %zu; -v shows them\n", unconnected);
}

}  // namespace

std::string explain_state(const Json& process) {
    const std::string pid = text(process, "pid");
    if (process.at("state") == "stopped") {
        return "process " + pid + " is stopped, so it cannot answer; kill -CONT " + pid +
               " continues it, unless a debugger holds it";
    }
    return "process " + pid + " did not answer in " + std::to_string(RemoteIa::timeout_seconds) +
           " s; it is frozen, or an IA's own thread is held up";
}

void print_process(const Json& process, bool verbose) {
    std::printf("Process %s (%s)\n", text(process, "pid").c_str(),
                text(process, "command").c_str());
    if (process.at("state") != "running") std::printf("  %s\n", explain_state(process).c_str());
    for (const Json& adapter : process.at("adapters")) print_adapter(adapter, verbose);
}

void print_processes(const Json& processes) {
    if (processes.empty()) {
        std::puts("No process that this user may ask has an IA open in this network namespace.");
        return;
    }
    const auto columns = [](const std::array<std::string, 5>& cells) {
        std::printf("%-8s %-6s %-8s %-16s %s\n", cells[0].c_str(), cells[1].c_str(),
                    cells[2].c_str(), cells[3].c_str(), cells[4].c_str());
    };
    columns({"PID", "UID", "STATE", "COMMAND", "IAS"});
    for (const Json& process : processes) {
        std::string names;
        for (const Json& adapter : process.at("adapters")) {
            names += (names.empty() ? "" : " ") + text(adapter, "name");
        }
        columns({text(process, "pid"), text(process, "uid"), text(process, "state"),
                 text(process, "command"), names});
    }
}

}  // namespace dapple::datinfo
