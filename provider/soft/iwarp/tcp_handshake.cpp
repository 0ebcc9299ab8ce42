// TcpLink's handshake, from a new socket to an established connection.
//
// After the MPA request and reply, the initiator may send an RTR (ready to receive, RFC 6581): an
// empty Write or Read that lets the responder send. Two Dapple peers exchange hellos, which are
// empty Writes that carry a version. dapple-iwarp(7) has the formats.
#include <sys/epoll.h>

#include <cerrno>

#include "dat/common/log.hpp"
#include "dat/common/status.hpp"
#include "provider/soft/iwarp/log_text.hpp"
#include "provider/soft/iwarp/socket.hpp"
#include "provider/soft/iwarp/tcp_link.hpp"

namespace dapple::soft::iwarp {
namespace {

// This stands for the version of a peer that is not Dapple, and so sends no hello.
constexpr uint16_t foreign_peer = 0;

// Without an RTR, the responder must not send until the initiator has (RFC 5044 section 7.1.2), so
// that its FPDUs cannot be taken for part of the reply. But a DAT server may need to send first, so
// it waits only this long, by when the initiator has processed the reply.
constexpr std::chrono::milliseconds longest_wait_for_input{500};

}  // namespace

MpaFrameReader::State read_mpa_frame(int socket, MpaFrameReader& reader) noexcept {
    auto state = MpaFrameReader::State::incomplete;
    while (state == MpaFrameReader::State::incomplete) {
        const ssize_t got = tcp::receive(socket, reader.room());
        if (got == -EAGAIN) break;
        state = got > 0 ? reader.advance(got) : MpaFrameReader::State::invalid;
    }
    return state;
}

TcpLink::TcpLink(TcpShared& shared, LinkOwner& owner, Role role, const Address& remote,
                 bool same_host)
    : shared_(shared),
      owner_(owner),
      role_(role),
      same_host_(same_host),
      remote_(remote),
      handshake_(std::make_unique<Setup>()),
      send_buffer_({}, shared.pool),
      handshake_watch_(shared.reactor, [this](uint32_t) { continue_handshake(); }),
      timer_(shared.reactor, [this] { on_timer(); }) {}

TcpLink::TcpLink(TcpShared& shared, LinkOwner& owner, const DialSpec& spec)
    : TcpLink(shared, owner, Role::initiator, spec.remote.address, spec.same_host) {
    Descriptor socket = tcp::open(remote_.family());
    tcp::choose_source(socket.get(), spec.local, remote_);
    tcp::set_type_of_service(socket.get(), remote_.family(), spec.type_of_service);
    if (spec.has_alternatives) tcp::limit_connect(socket.get());
    handshake_->has_alternatives = spec.has_alternatives;
    handshake_->request = make_request(shared.wants_crc(same_host_));
    adopt(std::move(socket), handshake_->request, spec.private_data);
}

TcpLink::TcpLink(TcpShared& shared, LinkOwner& owner, Descriptor& socket, const Address& remote,
                 const MpaFrame& request, Bytes private_data)
    : TcpLink(shared, owner, Role::responder, remote,
              remote.same_host(Address::local_of(socket.get())) || remote.is_local()) {
    const MpaFrame reply = make_reply(request, shared.wants_crc(same_host_));
    handshake_->request = request;
    set_params(reply);
    state_ = params_.rtr == Rtr::none ? State::awaiting_input : State::awaiting_first_fpdu;
    adopt(std::move(socket), reply, private_data);
}

void TcpLink::adopt(Descriptor socket, const MpaFrame& own, Bytes private_data) noexcept {
    tcp::tune(socket.get(), same_host_);
    send_buffer_ = SendBuffer(std::move(socket), shared_.pool);
    send_buffer_.commit(put_mpa_frame(send_buffer_.claim(longest_mpa_frame), own, private_data));
}

void TcpLink::set_params(const MpaFrame& reply) noexcept {
    params_ = negotiate(role_, handshake_->request, reply);
    transmitter_.set_params(params_);
    parser_.check_crcs(params_.crc);
    parser_.accept_control_writes(params_.dapple);
}

// A failure here leaves the descriptor ready, and is reported by continue_handshake().
void TcpLink::start() noexcept {
    if (role_ == Role::initiator) {
        handshake_->connect_error = tcp::connect(descriptor(), remote_);
        return watch_handshake();
    }
    shared_.liveness.prepare(descriptor());
    send_buffer_.flush();
    timer_.start(state_ == State::awaiting_input ? longest_wait_for_input
                                                 : shared_.handshake_timeout);
    watch_handshake();
}

void TcpLink::watch_handshake() noexcept {
    if (state_ == State::established || state_ == State::closed) return;
    const bool needs_room = state_ == State::connecting || !send_buffer_.empty();
    if (handshake_watch_.set(descriptor(), EPOLLIN | (needs_room ? uint32_t{EPOLLOUT} : 0))) return;
    log::error("cannot watch a connection: errno %d; check fs.epoll.max_user_watches", errno);
    end(CloseReason::broken);
}

void TcpLink::continue_handshake() noexcept {
    if (!handshake_) return;
    const std::lock_guard guard(owner_.endpoint().lock);
    if (state_ != State::connecting && state_ != State::closed) send_buffer_.flush();
    switch (state_) {
        case State::connecting: continue_connecting(); break;
        case State::awaiting_reply: read_reply(); break;
        case State::awaiting_first_fpdu: read_first_fpdu(); break;
        case State::awaiting_input: look_for_input(); break;
        case State::established:
        case State::closed: break;
    }
    watch_handshake();
}

// Until the connection is made, sending gives EAGAIN or the reason that it never will be.
void TcpLink::continue_connecting() noexcept {
    int error = handshake_->connect_error;
    if (error == 0 && !send_buffer_.flush()) {
        error = send_buffer_.error();
        if (error == 0) return;
    }
    // Dialling a free port in the ephemeral range can connect a socket to itself.
    const Address local = Address::local_of(descriptor());
    const bool itself = error == 0 && local.port() == remote_.port() && local.same_host(remote_);
    if (error == ECONNREFUSED || itself)
        return owner_.on_dial_failed({DialFailure::Kind::absent, "nothing listens on the port"});
    if (error == ECONNRESET || error == EPIPE) return end(CloseReason::refused);
    if (error != 0) {
        log::trace(log::Topic::connection, "cannot connect to %s: %s", LogText(remote_).text(),
                   LogText(error).text());
        if (!handshake_->has_alternatives) return end(CloseReason::unreachable);
        return owner_.on_dial_failed(
            {DialFailure::Kind::unreachable, "the address is unreachable"});
    }
    shared_.liveness.prepare(descriptor());
    state_ = State::awaiting_reply;
    watch_output();
}

void TcpLink::read_reply() noexcept {
    MpaFrameReader& reader = handshake_->reply;
    const MpaFrameReader::State progress = read_mpa_frame(descriptor(), reader);
    if (progress == MpaFrameReader::State::incomplete) return;
    if (progress == MpaFrameReader::State::invalid) {
        if (reader.problem() != nullptr) {
            owner_.endpoint().counters.add(TrafficCounter::malformed_frames);
            log::warning("cannot connect to %s: %s", LogText(remote_).text(), reader.problem());
        }
        return end(CloseReason::refused);
    }
    const MpaFrame& reply = reader.mpa_frame();
    if (reply.rejected) return owner_.on_ended(CloseReason::peer_rejected, reader.private_data());

    set_params(reply);
    terminate_cause_ = reply_error(reply);
    if (terminate_cause_) {
        log::warning("cannot connect to %s: %s", LogText(remote_).text(),
                     describe(*terminate_cause_));
        return end(CloseReason::refused);
    }
    if (params_.dapple) {
        // A hello is an empty Write, so it is the RTR as well.
        transmitter_.push_hello();
        send_buffer_.flush();
        state_ = State::awaiting_first_fpdu;
        watch_output();
    } else {
        transmitter_.push_rtr(params_.rtr);
        establish(foreign_peer);
    }
}

// Reads no further than the first FPDU, so that the owner gets frames only from receive().
void TcpLink::read_first_fpdu() noexcept {
    while (state_ == State::awaiting_first_fpdu) {
        const InputResult input = take_within_fpdu(descriptor(), parser_);
        if (input.ended) return on_stream_end(input.error);
        if (!input.any) return;
    }
}

void TcpLink::look_for_input() noexcept {
    const ssize_t found = tcp::peek(descriptor());
    if (found > 0) {
        establish(foreign_peer);
    } else if (found != -EAGAIN) {
        on_stream_end(static_cast<int>(-found));
    }
}

// The two ends use the lower of their versions, and every Dapple supports version 1.
bool TcpLink::on_hello(uint16_t version) noexcept {
    if (state_ != State::awaiting_first_fpdu || version == 0) {
        on_error(Cause::unspecified);
        return false;
    }
    if (role_ == Role::responder) transmitter_.push_hello();
    return establish(version);
}

// The link consumes the RTR itself, since it is not a request from the peer's consumer.
bool TcpLink::on_first_frame(const Frame& frame) noexcept {
    const FrameType agreed = params_.rtr == Rtr::read ? FrameType::read : FrameType::write;
    if (role_ != Role::responder || frame.type != agreed || frame.length != 0 || !frame.last) {
        on_error(Cause::no_matching_rtr);
        return false;
    }
    if (frame.type == FrameType::read) {
        const Frame response{.type = FrameType::read_response,
                             .key = frame.reply_key,
                             .address = frame.reply_address};
        uint32_t offset = 0;
        // The response has no payload, and there is nothing to acknowledge yet.
        transmitter_.push(response, {}, offset, Ack{0, 0});
    }
    return establish(foreign_peer);
}

bool TcpLink::establish(uint16_t version) noexcept {
    const bool dapple = version != foreign_peer;
    const Path path{.local = Address::local_of(descriptor()), .remote = remote_, .link = "tcp"};
    handshake_watch_.clear();
    polled_socket_ = descriptor();
    round_trip_ = tcp::round_trip(descriptor());
    if (role_ == Role::responder) timer_.cancel();
    state_ = State::established;
    dapple_ = dapple;
    parser_.accept_control_writes(dapple);
    transmitter_.set_peer(dapple);
    if (version >= first_version_with_nudges) {
        try {
            transmitter_.push_nudge_address(
                nudges_.emplace(shared_.nudges, path.local, owner_.task()).address());
        } catch (const std::exception& problem) {
            log::trace(log::Topic::connection, "%s; the watchdog alone ends polling mode",
                       problem.what());
        }
    }
    flush();

    const std::unique_ptr<Setup> handshake = std::move(handshake_);
    // The identity is the sum of the ports, so that both ends compute the same value.
    const LinkTraits traits{.flow_control = dapple,
                            .immediate_data = dapple,
                            .atomics = dapple,
                            .reads = params_.reads_out != 0,
                            .uses_system_calls = true,
                            .peer_nudges = nudges_.has_value(),
                            .identity = uint32_t{path.local.port()} + remote_.port()};
    log::trace(log::Topic::connection, "iWARP to %s: %s peer, CRC %s, read depth %u",
               LogText(remote_).text(), dapple ? "Dapple" : "foreign", params_.crc ? "on" : "off",
               params_.reads_out);
    owner_.on_established(*this, path, traits,
                          role_ == Role::initiator ? handshake->reply.private_data() : Bytes());
    return state_ == State::established;
}

void TcpLink::on_handshake_timer() noexcept {
    if (state_ == State::awaiting_input) {
        establish(foreign_peer);
    } else {
        end(CloseReason::accept_failed);
    }
}

}  // namespace dapple::soft::iwarp
