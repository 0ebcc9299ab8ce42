#include "provider/openib_common/resolution.hpp"

#include "dat/common/status.hpp"
#include "provider/verbs/queues/datagram_queues.hpp"

namespace dapple::verbs::cm {
namespace {

class HandshakeResolution final : public Resolution, HandshakeOwner {
public:
    // `request` is the peer's, on the passive side.
    HandshakeResolution(Port& port, const ResolutionSpec& spec,
                        std::unique_ptr<Handshake>& handshake, const Message& own,
                        const std::optional<Message>& request)
        : port_(port),
          owner_(spec.owner),
          zone_(spec.zone),
          own_(own),
          request_(request),
          report_failure_(port.owner.reactor,
                          [this] { on_failed(CloseReason::accept_failed, {}); }),
          handshake_(std::move(handshake)) {}

    void start() noexcept override {
        if (!request_) return handshake_->request(*this, own_);
        if (!handshake_->accept(*this, own_)) report_failure_.start();
    }

private:
    void on_reply(const Message& reply) noexcept override {
        if (reply.source.type != QpType::ud) return on_failed(CloseReason::refused, {});
        resolve(reply);
    }
    void on_confirmed() noexcept override {
        if (request_) resolve(Message(*request_));
    }
    void on_failed(CloseReason reason, Bytes reject_data) noexcept override {
        owner_.failed(reason, reject_data);
    }
    // The owner has destroyed this object by the time that the handshake is confirmed.
    void on_disconnected() noexcept override {}

    // `peer` is not a member, since the owner destroys this object while it reads the data.
    void resolve(const Message& peer) noexcept {
        ResolvedPeer resolved{handshake_->remote_ia(), peer.source.qpn, nullptr};
        const DAT_RETURN outcome = guarded("resolving an address", [&] {
            resolved.destination = create_destination(zone_, port_.path_between(own_, peer),
                                                      {peer.source.qpn, queue_key});
        });
        if (outcome != DAT_SUCCESS) return on_failed(CloseReason::broken, {});
        if (!request_) handshake_->confirm();
        owner_.resolved(std::move(resolved), peer.data.bytes());
    }

    Port& port_;
    ResolutionOwner& owner_;
    Zone& zone_;
    const Message own_;
    const std::optional<Message> request_;
    Timer report_failure_;
    const std::unique_ptr<Handshake> handshake_;
};

}  // namespace

std::unique_ptr<Resolution> create_resolution(Port& port, const ResolutionSpec& spec,
                                              std::unique_ptr<Handshake> handshake,
                                              const ConnectSpec& to) {
    return std::make_unique<HandshakeResolution>(
        port, spec, handshake, port.request(spec.mailbox.number, QpType::ud, to), std::nullopt);
}

std::unique_ptr<Resolution> accept_resolution(Port& port, const ResolutionSpec& spec,
                                              std::unique_ptr<Handshake>& handshake,
                                              const Message& request, Bytes private_data) {
    return std::make_unique<HandshakeResolution>(
        port, spec, handshake, port.reply(spec.mailbox.number, request, private_data), request);
}

}  // namespace dapple::verbs::cm
