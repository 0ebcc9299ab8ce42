#include "provider/openib_common/sockets.hpp"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "provider/core/spi/socket_listener.hpp"
#include "provider/core/spi/tcp_socket.hpp"

namespace dapple::verbs::cm {
namespace {

using namespace std::chrono_literals;

// The last message of a handshake is only its version and operation.
using Word = std::array<std::byte, 4>;
constexpr Word ready_word{std::byte{0}, std::byte{Message::current_version}, std::byte{0},
                          static_cast<std::byte>(Op::ready)};
constexpr Word disconnect_word{std::byte{0}, std::byte{0}, std::byte{0xde}, std::byte{0xad}};

uint16_t port_of(DAT_CONN_QUAL qualifier) noexcept {
    constexpr DAT_CONN_QUAL offset = 1000;
    return static_cast<uint16_t>(qualifier + offset);
}

// uDAPL reads each message with one call, so each is written with one. It always finds room, since
// a socket carries only a few hundred bytes in its life.
bool send_whole(int socket, Bytes bytes) noexcept {
    return std::cmp_equal(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL), bytes.size());
}

// What has arrived of one message.
class Input {
public:
    // Reads until `most` bytes are here. Returns false, with errno set, if the connection has
    // ended. An orderly end sets it to zero.
    bool read(int socket, size_t most = sizeof(Message::Buffer)) noexcept {
        const ssize_t count = recv(socket, &buffer_[size_], most - size_, 0);
        if (count == 0) errno = 0;
        if (count > 0) size_ += count;
        return count > 0 || errno == EAGAIN || errno == EINTR;
    }
    Bytes bytes() const noexcept { return Bytes(buffer_).first(size_); }
    void clear() noexcept { size_ = 0; }

private:
    Message::Buffer buffer_{};
    size_t size_ = 0;
};

}  // namespace

class Sockets::SocketHandshake final : public Handshake {
public:
    SocketHandshake(Sockets& sockets, const Address& remote)
        : SocketHandshake(sockets, State::connecting, tcp::open(remote.family()), remote) {}

    SocketHandshake(Sockets& sockets, Descriptor& socket, const Message& request)
        : SocketHandshake(
              sockets, State::deciding, Descriptor(),
              socket_address(request.destination).value_or(Address::peer_of(socket.get()))) {
        socket_ = std::move(socket);
        message_ = request;
        prepare_socket();
    }

    ~SocketHandshake() override {
        if (state_ == State::deciding) send_rejection(Op::refuse, {});
    }

    Address local() const noexcept override { return local_; }
    const Address& remote() const noexcept override { return remote_; }
    Address remote_ia() const noexcept override { return remote_.with_port(0); }

    void request(HandshakeOwner& owner, const Message& request) noexcept override {
        owner_ = &owner;
        message_ = request;
        started_ = Clock::now();
        timer_.start();
    }

    // A failure to send shows as the end of the connection.
    void confirm() noexcept override {
        send_whole(socket_.get(), ready_word);
        state_ = State::connected;
    }

    bool accept(HandshakeOwner& owner, const Message& reply) noexcept override {
        owner_ = &owner;
        state_ = State::awaiting_ready;
        return watch_.set(socket_.get(), EPOLLIN) &&
               send_message(reply, Op::reply, message_.padding_on_stream());
    }

    void reject(Bytes private_data) noexcept override { send_rejection(Op::reject, private_data); }

    // The socket stays open until both sides have said so, since the peer may still be draining.
    bool disconnect() noexcept override {
        const bool asks = state_ == State::connected;
        if (socket_ && send_whole(socket_.get(), disconnect_word) && asks) {
            state_ = State::disconnecting;
            return true;
        }
        end();
        return false;
    }

private:
    enum class State : uint8_t {
        connecting,
        awaiting_reply,
        deciding,
        awaiting_ready,
        connected,
        disconnecting,
        peer_disconnecting,
        ended,
    };

    SocketHandshake(Sockets& sockets, State state, Descriptor socket, const Address& remote)
        : sockets_(sockets),
          state_(state),
          remote_(remote),
          socket_(std::move(socket)),
          watch_(sockets.owner_.reactor, [this](uint32_t) { on_socket_ready(); }),
          timer_(sockets.owner_.reactor, [this] { on_timer(); }) {}

    void prepare_socket() noexcept {
        tcp::set_option(socket_.get(), IPPROTO_TCP, TCP_NODELAY, 1);
        const Address bound = Address::local_of(socket_.get());
        local_ = sockets_.own_.value_or(bound).with_port(bound.port());
    }

    bool send_message(Message message, Op op, size_t padding) noexcept {
        message.op = op;
        message.destination = socket_block(local_);
        Message::Buffer buffer;
        return send_whole(socket_.get(), message.encode(buffer, padding));
    }

    void send_rejection(Op op, Bytes private_data) noexcept {
        message_.data = PrivateData(private_data);
        send_message(message_, op, message_.padding_on_stream());
        end();
    }

    void on_timer() noexcept {
        if (state_ == State::connecting) return connect();
        give_up("the rest of the reply", ETIMEDOUT);
    }

    void on_socket_ready() noexcept {
        switch (state_) {
            case State::connecting: return send_request();
            case State::awaiting_reply: return read_reply();
            case State::awaiting_ready: return read_ready();
            case State::connected:
            case State::disconnecting: return read_disconnect();
            default: return;
        }
    }

    void connect() noexcept {
        const auto reopen = [this] { socket_ = tcp::open(remote_.family()); };
        if (!socket_ && guarded("connect", reopen) != DAT_SUCCESS) return fail(CloseReason::broken);
        if (const int problem = tcp::connect(socket_.get(), remote_); problem != 0) {
            return on_connect_error(problem);
        }
        if (!watch_.set(socket_.get(), EPOLLOUT)) give_up("watching the socket", errno);
    }

    // Sending reports the error with which the connect has failed, if it has.
    void send_request() noexcept {
        if (!socket_) return;
        prepare_socket();
        message_.routed_gid = sockets_.routed_gid_for(socket_.get());
        if (!send_message(message_, Op::request, 0)) return on_connect_error(errno);
        state_ = State::awaiting_reply;
        if (!watch_.set(socket_.get(), EPOLLIN)) give_up("watching the socket", errno);
    }

    // A refused connect is repeated for a while, as programs often connect just before their peer
    // listens.
    void on_connect_error(int problem) noexcept {
        if (problem != ECONNREFUSED && problem != ECONNRESET && problem != EPIPE) {
            return give_up("connecting", problem);
        }
        const Clock::duration waited = Clock::now() - started_;
        if (waited >= sockets_.grace_) return fail(CloseReason::refused);
        end();
        input_.clear();
        state_ = State::connecting;
        timer_.start(std::min<Clock::duration>(waited + 2ms, 100ms));
    }

    void read_reply() noexcept {
        const bool first = input_.bytes().empty();
        if (!input_.read(socket_.get())) {
            return errno != 0 ? on_connect_error(errno) : fail(CloseReason::refused);
        }
        const StreamInput input = decode_stream(input_.bytes());
        if (input.state == StreamInput::State::incomplete) {
            // A consumer may take any time to decide, but not a peer to finish its message.
            if (first && !input_.bytes().empty()) timer_.start(sockets_.message_timeout_);
            return;
        }
        timer_.cancel();
        if (input.state == StreamInput::State::malformed) {
            sockets_.owner_.traffic.add(TrafficCounter::malformed_frames);
            return fail(CloseReason::refused);
        }
        switch (input.message.op) {
            case Op::reply: input_.clear(); return owner_->on_reply(input.message);
            case Op::reject: return fail(CloseReason::peer_rejected, input.message.data.bytes());
            // TCP has connected the socket to itself, which it can do only while nobody listens.
            case Op::request: return on_connect_error(ECONNREFUSED);
            default: return fail(CloseReason::refused);
        }
    }

    void read_ready() noexcept {
        if (!input_.read(socket_.get(), sizeof(Word))) return fail(CloseReason::accept_failed);
        const Bytes word = input_.bytes();
        if (word.size() < sizeof(Word)) return;
        constexpr size_t version_size = 2;
        if (!std::ranges::equal(word.subspan(version_size),
                                Bytes(ready_word).subspan(version_size))) {
            return fail(CloseReason::accept_failed);
        }
        input_.clear();
        state_ = State::connected;
        owner_->on_confirmed();
    }

    // Any byte, and any end of the stream, means that the peer has disconnected.
    void read_disconnect() noexcept {
        if (input_.read(socket_.get()) && input_.bytes().empty()) return;
        if (state_ == State::disconnecting) {
            end();
        } else {
            state_ = State::peer_disconnecting;
            watch_.clear();
        }
        owner_->on_disconnected();
    }

    void give_up(const char* step, int problem) noexcept {
        guarded("connect", [&] {
            log::warning("no connection to %s: %s: %s", remote_.text().c_str(), step,
                         errno_text(problem).c_str());
        });
        fail(CloseReason::unreachable);
    }

    void fail(CloseReason reason, Bytes reject_data = {}) noexcept {
        end();
        owner_->on_failed(reason, reject_data);
    }

    void end() noexcept {
        state_ = State::ended;
        timer_.cancel();
        watch_.clear();
        socket_.reset();
    }

    Sockets& sockets_;
    HandshakeOwner* owner_ = nullptr;
    State state_;
    Address local_;
    const Address remote_;
    Message message_;  // the request, on either side
    Clock::time_point started_;
    Input input_;
    Descriptor socket_;
    Watch watch_;
    Timer timer_;
};

class Sockets::SocketReader final : public RequestReader {
public:
    SocketReader(Sockets& sockets, Descriptor socket, const RequestHandler& handler)
        : sockets_(sockets), socket_(std::move(socket)), handler_(handler) {}

    int descriptor() const noexcept override { return socket_.get(); }

    State read() override {
        if (!input_.read(socket_.get())) return State::stray;
        const StreamInput input = decode_stream(input_.bytes());
        if (input.state == StreamInput::State::incomplete) return State::incomplete;
        const bool is_request =
            input.state == StreamInput::State::complete && input.message.op == Op::request;
        return is_request ? State::complete : State::stray;
    }

    void deliver() override {
        Message request = decode_stream(input_.bytes()).message;
        if (!sockets_.routed_gid_for(socket_.get())) request.routed_gid.reset();
        handler_(std::make_unique<SocketHandshake>(sockets_, socket_, request), request);
    }

private:
    Sockets& sockets_;
    Descriptor socket_;
    const RequestHandler& handler_;
    Input input_;
};

Sockets::Sockets(TransportOwner& owner, const std::optional<Address>& own,
                 const std::optional<Gid>& routed_gid)
    : owner_(owner),
      own_(own),
      routed_gid_(routed_gid),
      grace_(settings::read_milliseconds(settings::connect_grace_ms)),
      message_timeout_(settings::read_milliseconds(settings::handshake_timeout_ms)),
      pending_(owner, message_timeout_) {}

std::unique_ptr<Handshake> Sockets::dial(const ConnectSpec& to) {
    // A listener on this host is bound to its IA's address, and not to the loopback address.
    const bool this_host = to.remote.is_loopback() || to.remote.is_wildcard();
    const Address host = this_host ? own_.value_or(to.remote) : to.remote;
    return std::make_unique<SocketHandshake>(*this, host.with_port(port_of(to.qualifier)));
}

std::unique_ptr<Listener> Sockets::listen(const Address& at, DAT_CONN_QUAL qualifier,
                                          const RequestHandler& handler) {
    // Port 0 and a privileged port count as in use, because programs that search for a qualifier
    // try the next only after that error.
    const Address address = at.with_port(port_of(qualifier));
    if (address.port() == 0) return nullptr;
    Descriptor socket = tcp::listen(address, {EADDRINUSE, EACCES});
    if (!socket) return nullptr;
    return std::make_unique<SocketListener>(
        owner_.reactor, pending_, std::move(socket), [this, handler](Descriptor accepted) {
            return std::make_unique<SocketReader>(*this, std::move(accepted), handler);
        });
}

std::optional<Gid> Sockets::routed_gid_for(int socket) const noexcept {
    return routed_gid_ == gid_of(Address::local_of(socket)) ? routed_gid_ : std::nullopt;
}

}  // namespace dapple::verbs::cm
