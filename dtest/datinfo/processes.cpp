#include "dtest/datinfo/processes.hpp"

#include <charconv>
#include <fstream>
#include <sstream>

#include "dat/registry/files.hpp"
#include "extensions/inspect/protocol.hpp"

namespace dapple::datinfo {
namespace {

// Returns 0 unless `text` starts with a number.
pid_t leading_pid(std::string_view text) {
    pid_t pid = 0;
    std::from_chars(text.data(), text.data() + text.size(), pid);
    return pid;
}

}  // namespace

std::optional<Process> find_process(pid_t pid) {
    constexpr size_t longest_command = 64;
    const std::string directory = "/proc/" + std::to_string(pid);
    std::ifstream status(directory + "/status");
    if (!status) return std::nullopt;

    Process process;
    process.pid = process.own_pid = pid;
    process.command = registry::read_file(directory + "/comm", longest_command).text;
    if (process.command.ends_with('\n')) process.command.pop_back();
    for (std::string line; std::getline(status, line);) {
        std::istringstream words(line);
        std::string label;
        words >> label;
        if (label == "State:") {
            char state = 0;
            words >> state;
            process.stopped = state == 'T' || state == 't';
        } else if (label == "Uid:") {
            uid_t real = 0;
            words >> real >> process.user;
        } else if (pid_t id = 0; label == "NSpid:" && words >> id) {
            for (; words >> id; process.own_pid = id) process.in_this_pid_namespace = false;
        }
    }
    return process;
}

std::vector<Process> list_processes() {
    std::vector<Process> all;
    for (const std::string& name : registry::list_directory("/proc")) {
        const pid_t pid = leading_pid(name);
        if (pid == 0) continue;
        if (auto process = find_process(pid)) all.push_back(std::move(*process));
    }
    return all;
}

SocketNames find_socket_names(const std::string& process) {
    // Each line ends with the socket's name, and @ marks an abstract one.
    const std::string marker = " @" + std::string(inspect::name_prefix);
    SocketNames names;
    std::ifstream table("/proc/" + process + "/net/unix");
    for (std::string line; std::getline(table, line);) {
        const size_t start = line.find(marker);
        if (start == std::string::npos) continue;
        names.emplace(leading_pid(line.substr(start + marker.size())), line.substr(start + 2));
    }
    return names;
}

}  // namespace dapple::datinfo
