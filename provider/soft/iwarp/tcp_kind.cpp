#include "provider/soft/iwarp/tcp_kind.hpp"

#include "dat/common/log.hpp"
#include "dat/common/settings.hpp"
#include "provider/soft/iwarp/socket.hpp"
#include "provider/soft/iwarp/tcp_link.hpp"

namespace dapple::soft::iwarp {
namespace {

// Destroyed undecided, it closes without a reply, which is how the initiator tells a refusal from
// the consumer's rejection.
class TcpOffer final : public LinkRequest {
public:
    TcpOffer(TcpCommons& commons, Descriptor socket, const Address& remote,
             const GreetingReader& request) noexcept
        : commons_(commons), socket_(std::move(socket)), remote_(remote), request_(request) {}

    const Address& remote() const noexcept override { return remote_; }
    Bytes private_data() const noexcept override { return request_.private_data(); }

    std::unique_ptr<Link> accept(LinkOwner& owner, Bytes private_data) override {
        return std::make_unique<TcpLink>(commons_, owner, socket_, remote_, request_.greeting(),
                                         private_data);
    }

    // The initiator sends nothing more, so no reset can overtake this.
    void reject(Bytes private_data) noexcept override {
        Greeting reply = make_reply(request_.greeting(), false);
        reply.rejected = true;
        std::array<std::byte, longest_greeting> frame{};
        tcp::send(socket_.get(),
                  Bytes(frame.data(), put_greeting(frame.data(), reply, private_data)));
        socket_.reset();
    }

private:
    TcpCommons& commons_;
    Descriptor socket_;
    Address remote_;
    GreetingReader request_;
};

class TcpGreeter final : public RequestReader {
public:
    TcpGreeter(TcpCommons& commons, Descriptor socket) noexcept
        : commons_(commons), socket_(std::move(socket)), remote_(Address::peer_of(socket_.get())) {}

    int descriptor() const noexcept override { return socket_.get(); }

    State read() override {
        // With no address, it was reset while it waited to be accepted.
        if (remote_.family() == AF_UNSPEC) return State::stray;
        switch (read_greeting(socket_.get(), request_)) {
            case GreetingReader::State::incomplete: return State::incomplete;
            case GreetingReader::State::complete: return State::complete;
            case GreetingReader::State::invalid: break;
        }
        log::trace(log::Topic::connection, "turning away %s: %s", remote_.text().c_str(),
                   request_.objection() != nullptr ? request_.objection() : "it hung up");
        return State::stray;
    }

    std::unique_ptr<LinkRequest> offer() override {
        return std::make_unique<TcpOffer>(commons_, std::move(socket_), remote_, request_);
    }

private:
    TcpCommons& commons_;
    Descriptor socket_;
    Address remote_;
    GreetingReader request_{Role::initiator};
};

class TcpKind final : public LinkKind {
public:
    explicit TcpKind(Reactor& reactor) : commons_(reactor) {}

    Descriptor listen(const ServiceAddress& at) override { return tcp::listen(at.address); }

    std::unique_ptr<RequestReader> greet(Descriptor accepted,
                                         const ServiceAddress& /*at*/) override {
        return std::make_unique<TcpGreeter>(commons_, std::move(accepted));
    }

    std::unique_ptr<Link> dial(LinkOwner& owner, const DialSpec& spec) override {
        return std::make_unique<TcpLink>(commons_, owner, spec);
    }

private:
    TcpCommons commons_;
};

}  // namespace

TcpCommons::TcpCommons(Reactor& ia_reactor)
    : reactor(ia_reactor),
      handshake_timeout(settings::read_milliseconds(settings::handshake_timeout_ms)),
      liveness(settings::read_milliseconds(settings::peer_timeout_ms)),
      linger(ia_reactor, settings::read_milliseconds(settings::close_timeout_ms)) {
    const std::string_view crc = settings::read_text(settings::tcp_crc);
    crc_within_host = crc == "on";
    crc_beyond = crc != "off";
}

std::unique_ptr<LinkKind> make_tcp_kind(TransportOwner& owner) {
    return std::make_unique<TcpKind>(owner.reactor);
}

}  // namespace dapple::soft::iwarp
