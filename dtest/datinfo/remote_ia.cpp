#include "dtest/datinfo/remote_ia.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "dtest/common/command.hpp"
#include "dtest/datinfo/unicode.hpp"

namespace dapple::datinfo {
namespace {

Json escaped(const Json& value) {
    if (value.is_string()) return escape_unprintable(value.get<std::string>());
    if (!value.is_structured()) return value;
    Json result = value.is_array() ? Json::array() : Json::object();
    for (const auto& member : value.items()) {
        if (value.is_array()) {
            result.push_back(escaped(member.value()));
        } else {
            result[escape_unprintable(member.key())] = escaped(member.value());
        }
    }
    return result;
}

}  // namespace

RemoteIa::RemoteIa(pid_t process, const std::string& socket_name)
    : process_(process),
      name_(socket_name),
      socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
    // SO_PASSCRED also gives the socket a name, to which the reply can go.
    const int on = 1;
    const timeval timeout{timeout_seconds, 0};
    if (socket_ < 0 || setsockopt(socket_, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
        setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) != 0) {
        tools::fail("cannot create a Unix socket: %s", std::strerror(errno));
    }
}

RemoteIa::~RemoteIa() { close(socket_); }

std::string RemoteIa::exchange(const inspect::Request& request) const {
    // A connected socket takes datagrams from no other.
    if (connect(socket_, name_.get(), name_.size) != 0 ||
        send(socket_, &request, sizeof request, MSG_NOSIGNAL) < 0) {
        if (errno == EAGAIN) throw Silent();
        if (errno == ECONNREFUSED) throw Absent();
        tools::fail("cannot ask process %d: %s", process_, std::strerror(errno));
    }
    pollfd reply{socket_, POLLIN, 0};
    // Nothing tells a datagram socket that its peer has closed, but connecting again shows it.
    constexpr int checks_per_second = 10;
    for (int check = 1; poll(&reply, 1, 1000 / checks_per_second) <= 0; ++check) {
        if (connect(socket_, name_.get(), name_.size) != 0) throw Absent();
        if (check == timeout_seconds * checks_per_second) throw Silent();
    }
    std::string text(inspect::max_reply_size, '\0');
    const auto datagram = inspect::receive(socket_, std::as_writable_bytes(std::span(text)));
    if (!datagram || datagram->sender.pid != process_) throw Absent();
    text.resize(std::min(datagram->size, text.size()));
    return text;
}

Json RemoteIa::ask(inspect::Question question, uint64_t argument) const {
    constexpr int max_depth = 8;
    const auto limit_depth = [this](int depth, Json::parse_event_t, Json&) {
        if (depth > max_depth)
            tools::fail("the reply of process %d is nested too deeply", process_);
        return true;
    };
    const Json raw = Json::parse(exchange({question, argument}), limit_depth, false);
    if (!raw.is_object()) tools::fail("the reply of process %d is not a JSON object", process_);
    Json reply = escaped(raw);
    if (reply.contains("error")) {
        tools::fail("process %d refuses: %s", process_, reply["error"].get<std::string>().c_str());
    }
    return reply;
}

Json RemoteIa::list(inspect::Question question) const {
    Json all = Json::array();
    for (uint64_t cursor = 0;;) {
        Json page = ask(question, cursor);
        for (Json& item : page.at("items")) all.push_back(std::move(item));
        const uint64_t next = page.value("next", uint64_t{0});
        if (next <= cursor) return all;
        cursor = next;
    }
}

}  // namespace dapple::datinfo
