#include "provider/soft/iwarp/tcp_carrier.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include "dat/common/log.hpp"
#include "dat/common/settings.hpp"
#include "provider/core/spi/socket_listener.hpp"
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

    std::unique_ptr<Handshake> accept(LinkOwner& owner, Bytes private_data) override {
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
    TcpRequestReader(TcpShared& shared, Descriptor socket,
                     const LinkRequestHandler& handler) noexcept
        : shared_(shared),
          handler_(handler),
          socket_(std::move(socket)),
          remote_(Address::peer_of(socket_.get())) {}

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

    void deliver() override {
        handler_(std::make_unique<TcpRequest>(shared_, std::move(socket_), remote_, request_));
    }

private:
    TcpShared& shared_;
    const LinkRequestHandler& handler_;
    Descriptor socket_;
    Address remote_;
    MpaFrameReader request_{Role::initiator};
};

class TcpCarrier final : public Carrier {
public:
    explicit TcpCarrier(const CarrierContext& context) : context_(context), shared_(context) {}

    std::unique_ptr<Listener> listen(const ServiceAddress& at,
                                     LinkRequestHandler handler) override {
        Descriptor socket = tcp::listen(at.address);
        if (!socket) return nullptr;
        const auto make_reader = [this, handler = std::move(handler)](Descriptor accepted) {
            return std::make_unique<TcpRequestReader>(shared_, std::move(accepted), handler);
        };
        return std::make_unique<SocketListener>(context_.owner.reactor, context_.handshakes,
                                                std::move(socket), make_reader);
    }

    bool reaches(const DialSpec& /*spec*/) const noexcept override { return true; }
    bool may_have_listener(const Address& address) const noexcept override {
        return tcp::may_have_listener(address);
    }
    std::unique_ptr<Handshake> dial(LinkOwner& owner, const DialSpec& spec) override {
        return std::make_unique<TcpLink>(shared_, owner, spec);
    }

    // For one or two sockets, trying to read is cheaper than asking first.
    void poll(std::span<Link* const> links, std::span<bool> ready) noexcept override {
        std::ranges::fill(ready.first(links.size()), true);
        if (links.size() <= 2) return;
        std::array<pollfd, max_poll_batch> sockets;
        for (size_t i = 0; i < links.size(); ++i) {
            sockets[i] = {static_cast<TcpLink*>(links[i])->polled_socket(), POLLIN, 0};
        }
        timespec at_once{};
        if (syscall(SYS_ppoll, sockets.data(), links.size(), &at_once, nullptr, 0) < 0) return;
        for (size_t i = 0; i < links.size(); ++i) ready[i] = sockets[i].revents != 0;
    }

private:
    const CarrierContext context_;
    TcpShared shared_;
};

}  // namespace

TcpShared::TcpShared(const CarrierContext& context)
    : reactor(context.owner.reactor),
      handshake_timeout(settings::read_milliseconds(settings::handshake_timeout_ms)),
      liveness(settings::read_milliseconds(settings::peer_timeout_ms)),
      linger(reactor, settings::read_milliseconds(settings::close_timeout_ms)),
      nudges(context.threads, context.owner.ports) {
    const std::string_view crc = settings::read_text(settings::tcp_crc);
    crc_within_host = crc == "on";
    crc_between_hosts = crc != "off";
}

std::unique_ptr<Carrier> make_carrier(const CarrierContext& context) {
    return std::make_unique<TcpCarrier>(context);
}

}  // namespace dapple::soft::iwarp
