#include "provider/soft/flow/connection_manager.hpp"

#include <sys/epoll.h>

#include "dat/common/status.hpp"

namespace dapple::soft::flow {

using Kind = SetupMessage::Kind;

SetupSocket::SetupSocket(ConnectionManager& manager, std::unique_ptr<UdpSocket> socket,
                         RequestHandler on_request)
    : manager_(manager),
      socket_(std::move(socket)),
      on_request_(std::move(on_request)),
      watch_(manager.owner_.reactor, [this](uint32_t events) {
          // The bound keeps a flood from holding the control lock.
          constexpr int max_rounds = 16;
          for (int round = 0; round < max_rounds && socket_->receive(*this, events); ++round) {
          }
      }) {
    if (!watch_.set(socket_->descriptor(), EPOLLIN)) fail_errno("watch a UDP socket");
}

void SetupSocket::send(const Address& to, const SetupMessage& message) noexcept {
    guarded("flow setup", [&] { send(to, message.encode()); });
}

void SetupSocket::on_datagram(const UdpSocket::Datagram& datagram) noexcept {
    // An empty datagram only asks whether the port is open (may_have_udp_listener).
    if (datagram.bytes.empty()) return;
    guarded("flow setup", [&] {
        const std::optional<SetupMessage> message = SetupMessage::parse(datagram.bytes);
        if (message) return dispatch(*message, datagram.from);
        manager_.owner_.traffic.add(TrafficCounter::malformed_frames);
    });
}

void SetupSocket::dispatch(const SetupMessage& message, const Address& from) {
    if (const auto found = manager_.attempts_.find(message.to); found != manager_.attempts_.end()) {
        return found->second->on_message(message, from);
    }
    const ConnectionId sender = other_end(message.to);
    if (message.kind == Kind::request) {
        const auto answer =
            std::ranges::find(manager_.answers_, sender, &ConnectionManager::Answer::to);
        if (answer != manager_.answers_.end()) {
            return send(from,
                        {.kind = answer->kind, .to = sender, .private_data = answer->private_data});
        }
        if (on_request_) return on_request_(message, from);
    }
    manager_.owner_.traffic.add(TrafficCounter::stray_packets);
    if (message.kind < Kind::confirm) send(from, {Kind::refuse, sender});
}

void SetupSocket::on_error(int error, Bytes sent, const Address& to) noexcept {
    const std::optional<ConnectionId> recipient = SetupMessage::recipient_of(sent);
    if (!recipient) return;
    const auto found = manager_.attempts_.find(other_end(*recipient));
    if (found != manager_.attempts_.end()) found->second->on_error(error, to);
}

SetupSocket& ConnectionManager::socket_at(const Address& local) {
    for (SetupSocket& socket : sockets_) {
        if (socket.address().same_host(local)) return socket;
    }
    return sockets_.emplace_back(*this, std::make_unique<UdpSocket>(owner_.ports, local));
}

bool ConnectionManager::remove(ConnectionId id, const Attempt& attempt) noexcept {
    const auto found = attempts_.find(id);
    if (found == attempts_.end() || found->second != &attempt) return false;
    attempts_.erase(found);
    return true;
}

// A repeat that comes later still is a new request. It can never become a connection, since its
// sender has gone on and refuses the accept.
void ConnectionManager::remember(const SetupMessage& answer) noexcept {
    constexpr size_t max_answers = 1024;
    guarded("flow setup", [&] {
        answers_.reserve(max_answers);
        Answer kept{
            answer.to, answer.kind, {answer.private_data.begin(), answer.private_data.end()}};
        if (next_answer_ == answers_.size()) answers_.emplace_back();
        answers_[next_answer_] = std::move(kept);
        next_answer_ = (next_answer_ + 1) % max_answers;
    });
}

}  // namespace dapple::soft::flow
