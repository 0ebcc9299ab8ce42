// What /proc shows of other processes, and of their IAs' sockets.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace dapple::datinfo {

struct Process {
    pid_t pid = 0;
    pid_t own_pid = 0;  // as it sees itself, which differs in another PID namespace
    bool in_this_pid_namespace = true;
    uid_t user = 0;  // effective
    bool stopped = false;
    std::string command;  // its own choice, so it may hold any bytes
};

std::optional<Process> find_process(pid_t pid);
std::vector<Process> list_processes();

// The names of the IAs' sockets, by the Process::own_pid that each claims. Anyone may bind such a
// name, so only a reply's credentials show whose it is.
using SocketNames = std::multimap<pid_t, std::string>;
// Looks in the network namespace of `process`, which is an ID or "self".
SocketNames find_socket_names(const std::string& process);

}  // namespace dapple::datinfo
