// An IA of another process, asked through its socket (extensions/inspect/protocol.hpp).
#pragma once

#include <sys/types.h>

#include <nlohmann/json.hpp>

#include <stdexcept>
#include <string>

#include "extensions/inspect/protocol.hpp"

namespace dapple::datinfo {

using Json = nlohmann::ordered_json;

class RemoteIa {
public:
    // The IA has closed, or its socket belongs to some other process.
    struct Absent : std::exception {};
    // No reply came in time.
    struct Silent : std::exception {};

    static constexpr int timeout_seconds = 5;

    RemoteIa(pid_t process, const std::string& socket_name);
    ~RemoteIa();
    RemoteIa(const RemoteIa&) = delete;
    RemoteIa& operator=(const RemoteIa&) = delete;

    // The process is not trusted, so all text in these results has been through
    // escape_unprintable().
    Json ask(inspect::Question question, uint64_t argument = 0) const;
    // Returns the items of all the pages.
    Json list(inspect::Question question) const;

private:
    std::string exchange(const inspect::Request& request) const;

    const pid_t process_;
    const inspect::SocketName name_;
    const int socket_;
};

}  // namespace dapple::datinfo
