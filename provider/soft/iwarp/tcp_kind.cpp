#include "provider/soft/iwarp/tcp_kind.hpp"

#include "dat/common/log.hpp"
#include "dat/common/settings.hpp"
#include "provider/soft/iwarp/socket.hpp"
#include "provider/soft/iwarp/tcp_link.hpp"

namespace dapple::soft::iwarp {
namespace {

// Destroying a pending request closes the socket without a reply, which is how the initiator tells
// a refusal from the consumer's rejection.
class TcpRequest final : public LinkRequest {
public:
    TcpRequest(TcpShared& shared, Descriptor socket, const Address& remote,
               const MpaFrameReader& request) noexcept
        : shared_(shared), socket_(std::move(socket)), remote_(remote), request_(request) {}

    const Address& remote() const noexcept override { return remote_; }
    Bytes private_data() const noexcept override { return request_.private_data(); }

    std::unique_ptr<Link> accept(LinkOwner& owner, Bytes private_data) override {
        return std::make_unique<TcpLink>(shared_, owner, socket_, remote_, request_.mpa_frame(),
                                         private_data);
    }

    // The initiator sends nothing more, so closing the socket causes no reset that could overtake
    // the reply.
    void reject(Bytes private_data) noexcept override {
        MpaFrame reply = make_reply(request_.mpa_frame(), false);
        reply.rejected = true;
        std::array<std::byte, longest_mpa_frame> frame{};
        tcp::send(socket_.get(),
                  Bytes(frame.data(), put_mpa_frame(frame.data(), reply, private_data)));
        socket_.reset();
    }

private:
    TcpShared& shared_;
    Descriptor socket_;
    Address remote_;
    MpaFrameReader request_;
};

class TcpRequestReader final : public RequestReader {
public:
    TcpRequestReader(TcpShared& shared, Descriptor socket) noexcept
        : shared_(shared), socket_(std::move(socket)), remote_(Address::peer_of(socket_.get())) {}

    int descriptor() const noexcept override { return socket_.get(); }

    State read() override {
        // A socket with no peer address was reset while it waited to be accepted.
        if (remote_.family() == AF_UNSPEC) return State::stray;
        switch (read_mpa_frame(socket_.get(), request_)) {
            case MpaFrameReader::State::incomplete: return State::incomplete;
            case MpaFrameReader::State::complete: return State::complete;
            case MpaFrameReader::State::invalid: break;
        }
        log::trace(log::Topic::connection, "turning away %s: %s", remote_.text().c_str(),
                   request_.problem() != nullptr ? request_.problem() : "it hung up");
        return State::stray;
    }

    std::unique_ptr<LinkRequest> offer() override {
        return std::make_unique<TcpRequest>(shared_, std::move(socket_), remote_, request_);
    }

private:
    TcpShared& shared_;
    Descriptor socket_;
    Address remote_;
    MpaFrameReader request_{Role::initiator};
};

class TcpKind final : public LinkKind {
public:
    explicit TcpKind(Reactor& reactor) : shared_(reactor) {}

    Descriptor listen(const ServiceAddress& at) override { return tcp::listen(at.address); }

    std::unique_ptr<RequestReader> greet(Descriptor accepted,
                                         const ServiceAddress& /*at*/) override {
        return std::make_unique<TcpRequestReader>(shared_, std::move(accepted));
    }

    std::unique_ptr<Link> dial(LinkOwner& owner, const DialSpec& spec) override {
        return std::make_unique<TcpLink>(shared_, owner, spec);
    }

private:
    TcpShared shared_;
};

}  // namespace

TcpShared::TcpShared(Reactor& ia_reactor)
    : reactor(ia_reactor),
      handshake_timeout(settings::read_milliseconds(settings::handshake_timeout_ms)),
      liveness(settings::read_milliseconds(settings::peer_timeout_ms)),
      linger(ia_reactor, settings::read_milliseconds(settings::close_timeout_ms)) {
    const std::string_view crc = settings::read_text(settings::tcp_crc);
    crc_within_host = crc == "on";
    crc_between_hosts = crc != "off";
}

std::unique_ptr<LinkKind> make_tcp_kind(TransportOwner& owner) {
    return std::make_unique<TcpKind>(owner.reactor);
}

}  // namespace dapple::soft::iwarp
