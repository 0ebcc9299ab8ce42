// A link's way from a bare socket to an established connection.
#include <cerrno>

#include "dat/common/log.hpp"
#include "provider/soft/iwarp/printed.hpp"
#include "provider/soft/iwarp/socket.hpp"
#include "provider/soft/iwarp/tcp_link.hpp"

namespace dapple::soft::iwarp {
namespace {

// Without an RTR, the responder must not send until the initiator has (RFC 5044 section 7.1.2), so
// that its FPDUs cannot be taken for part of the reply. But a DAT server may be the one to speak
// first, and after this long the reply has been dealt with.
constexpr std::chrono::milliseconds longest_wait_for_input{500};

}  // namespace

GreetingReader::State read_greeting(int socket, GreetingReader& reader) noexcept {
    auto state = GreetingReader::State::incomplete;
    while (state == GreetingReader::State::incomplete) {
        const ssize_t got = tcp::receive(socket, reader.room());
        if (got == -EAGAIN) break;
        state = got > 0 ? reader.advance(got) : GreetingReader::State::invalid;
    }
    return state;
}

TcpLink::TcpLink(TcpCommons& commons, LinkOwner& owner, Role role, const Address& remote,
                 bool same_host)
    : commons_(commons),
      owner_(owner),
      role_(role),
      same_host_(same_host),
      remote_(remote),
      handshake_(std::make_unique<Handshake>()),
      outbox_({}, commons.pool),
      timer_(commons.reactor, [this] { on_timer(); }) {}

TcpLink::TcpLink(TcpCommons& commons, LinkOwner& owner, const DialSpec& spec)
    : TcpLink(commons, owner, Role::initiator, spec.remote.address, spec.same_host) {
    Descriptor socket = tcp::open(remote_.family());
    tcp::choose_source(socket.get(), spec.local, remote_);
    tcp::set_type_of_service(socket.get(), remote_.family(), spec.type_of_service);
    handshake_->request = make_request(commons.wants_crc(same_host_));
    adopt(std::move(socket), handshake_->request, spec.private_data);
}

TcpLink::TcpLink(TcpCommons& commons, LinkOwner& owner, Descriptor& socket, const Address& remote,
                 const Greeting& request, Bytes private_data)
    : TcpLink(commons, owner, Role::responder, remote,
              remote.same_host(Address::local_of(socket.get())) || remote.is_local()) {
    const Greeting reply = make_reply(request, commons.wants_crc(same_host_));
    handshake_->request = request;
    set_terms(reply);
    state_ = terms_.rtr == Rtr::none ? State::awaiting_input : State::awaiting_first_fpdu;
    adopt(std::move(socket), reply, private_data);
}

void TcpLink::adopt(Descriptor socket, const Greeting& own, Bytes private_data) noexcept {
    tcp::tune(socket.get(), same_host_);
    outbox_ = Outbox(std::move(socket), commons_.pool);
    outbox_.commit(put_greeting(outbox_.claim(longest_greeting), own, private_data));
}

void TcpLink::set_terms(const Greeting& reply) noexcept {
    terms_ = agree(role_, handshake_->request, reply);
    transmitter_.set_terms(terms_);
    parser_.check_crcs(terms_.crc);
    parser_.accept_notices(terms_.dapple);
}

// A failure here leaves the descriptor ready, and is reported from on_ready().
void TcpLink::start() noexcept {
    if (role_ == Role::initiator) {
        handshake_->connect_error = tcp::connect(descriptor(), remote_);
        return;
    }
    commons_.liveness.prepare(descriptor());
    outbox_.flush();
    timer_.start(state_ == State::awaiting_input ? longest_wait_for_input
                                                 : commons_.handshake_timeout);
}

void TcpLink::continue_handshake() noexcept {
    if (state_ == State::connecting) return continue_connecting();
    outbox_.flush();
    if (state_ == State::awaiting_reply) return read_reply();
    if (state_ == State::awaiting_first_fpdu) return read_first_fpdu();
    look_for_input();
}

// Until the connection is made, sending gives EAGAIN or the reason that it never will be.
void TcpLink::continue_connecting() noexcept {
    int error = handshake_->connect_error;
    if (error == 0 && !outbox_.flush()) {
        error = outbox_.error();
        if (error == 0) return;
    }
    // Dialling a free port in the ephemeral range can connect a socket to itself.
    const Address local = Address::local_of(descriptor());
    const bool itself = error == 0 && local.port() == remote_.port() && local.same_host(remote_);
    if (error == ECONNREFUSED || itself) return owner_.on_absent();
    if (error == ECONNRESET || error == EPIPE) return end(CloseReason::refused);
    if (error != 0) {
        log::trace(log::Topic::connection, "cannot connect to %s: %s", Printed(remote_).text(),
                   Printed(error).text());
        return end(CloseReason::unreachable);
    }
    commons_.liveness.prepare(descriptor());
    state_ = State::awaiting_reply;
    watch_output();
}

void TcpLink::read_reply() noexcept {
    GreetingReader& reader = handshake_->reply;
    const GreetingReader::State progress = read_greeting(descriptor(), reader);
    if (progress == GreetingReader::State::incomplete) return;
    if (progress == GreetingReader::State::invalid) {
        if (reader.objection() != nullptr) {
            owner_.endpoint().counters.add(TrafficCounter::malformed_frames);
            log::warning("cannot connect to %s: %s", Printed(remote_).text(), reader.objection());
        }
        return end(CloseReason::refused);
    }
    const Greeting& reply = reader.greeting();
    if (reply.rejected) return owner_.on_ended(CloseReason::peer_rejected, reader.private_data());

    set_terms(reply);
    grievance_ = objection_to(reply);
    if (grievance_) {
        log::warning("cannot connect to %s: %s", Printed(remote_).text(), describe(*grievance_));
        return end(CloseReason::refused);
    }
    if (terms_.dapple) {
        // A hello is an empty Write, so it is the RTR as well.
        transmitter_.push_hello();
        outbox_.flush();
        state_ = State::awaiting_first_fpdu;
        watch_output();
    } else {
        transmitter_.push_rtr(terms_.rtr);
        establish(false);
    }
}

// Reads no further, so that frames go up only from receive().
void TcpLink::read_first_fpdu() noexcept {
    while (state_ == State::awaiting_first_fpdu) {
        const Intake intake = take_within_fpdu(descriptor(), parser_);
        if (intake.ended) return on_stream_end(intake.error);
        if (!intake.any) return;
    }
}

void TcpLink::look_for_input() noexcept {
    const ssize_t found = tcp::peek(descriptor());
    if (found > 0) {
        establish(false);
    } else if (found != -EAGAIN) {
        on_stream_end(static_cast<int>(-found));
    }
}

// Both speak the lower of their versions, and every Dapple speaks version 1.
bool TcpLink::on_hello(uint16_t version) noexcept {
    if (state_ != State::awaiting_first_fpdu || version == 0) {
        on_error(Cause::unspecified);
        return false;
    }
    if (role_ == Role::responder) transmitter_.push_hello();
    return establish(true);
}

// An RTR is the link's own business, and no request of the peer's consumer.
bool TcpLink::on_first_frame(const Frame& frame) noexcept {
    const FrameType agreed = terms_.rtr == Rtr::read ? FrameType::read : FrameType::write;
    if (role_ != Role::responder || frame.type != agreed || frame.length != 0 || !frame.last) {
        on_error(Cause::no_matching_rtr);
        return false;
    }
    if (frame.type == FrameType::read) {
        const Frame response{.type = FrameType::read_response,
                             .key = frame.reply_key,
                             .address = frame.reply_address};
        uint32_t offset = 0;
        transmitter_.push(response, {}, offset, {});
    }
    return establish(false);
}

bool TcpLink::establish(bool dapple) noexcept {
    if (role_ == Role::responder) timer_.cancel();
    state_ = State::established;
    dapple_ = dapple;
    parser_.accept_notices(dapple);
    transmitter_.set_peer(dapple);
    flush();

    const std::unique_ptr<Handshake> handshake = std::move(handshake_);
    const Path path{.local = Address::local_of(descriptor()), .remote = remote_, .link = "tcp"};
    const LinkTraits traits{.flow_control = dapple,
                            .immediate_data = dapple,
                            .atomics = dapple,
                            .reads = terms_.reads_out != 0,
                            .socket_bound = true};
    log::trace(log::Topic::connection, "iWARP to %s: %s peer, CRC %s, read depth %u",
               Printed(remote_).text(), dapple ? "Dapple" : "foreign", terms_.crc ? "on" : "off",
               terms_.reads_out);
    owner_.on_established(path, traits,
                          role_ == Role::initiator ? handshake->reply.private_data() : Bytes());
    return state_ == State::established;
}

void TcpLink::on_handshake_timer() noexcept {
    if (state_ == State::awaiting_input) {
        establish(false);
    } else {
        end(CloseReason::accept_failed);
    }
}

}  // namespace dapple::soft::iwarp
