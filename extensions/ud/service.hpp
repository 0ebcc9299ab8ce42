// What the two UD services share. One resolves addresses with the messages of matching.hpp, and the
// other with a transport's own handshake. Everything runs under the control lock.
#pragma once

#include "extensions/ud/channel.hpp"

namespace dapple::ib::ud {

inline constexpr auto datagram_service = static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD);

// Holds the event of a connect or accept from its start, so that its outcome cannot be lost. Each
// of the three reports posts the event, so only one may be made.
class Outcome {
public:
    // `remote` is the address of the peer's IA. An accept has no qualifier.
    Outcome(DatagramChannel& channel, const Address& remote, std::optional<DAT_CONN_QUAL> qualifier)
        : channel_(channel), remote_(remote), qualifier_(qualifier) {}

    DatagramChannel& channel() const noexcept { return channel_; }

    void established(ResolvedPeer peer, Bytes private_data) noexcept;
    void rejected(Bytes private_data) noexcept;
    void failed(CloseReason reason) noexcept;

private:
    void post_event() noexcept;

    DatagramChannel& channel_;
    const Address remote_;
    const std::optional<DAT_CONN_QUAL> qualifier_;
    std::unique_ptr<ControlEvent> event_ = std::make_unique<ControlEvent>();
};

class DatagramService : public Service {
public:
    DAT_SERVICE_TYPE type() const noexcept final { return datagram_service; }
    DAT_EVENT_NUMBER request_event() const noexcept final;
    void describe_request(DAT_EVENT& event) const noexcept final;

protected:
    explicit DatagramService(uint32_t mtu) noexcept : mtu_(mtu) {}

    // An endpoint keeps a new channel only if `body` succeeds.
    void with_channel(Endpoint& endpoint, const std::function<void(DatagramChannel&)>& body);

private:
    virtual std::unique_ptr<DatagramQueues> create_queues(const ChannelSpec& spec) = 0;
    // Gives up the unfinished attempts of a channel that is closing, and reports nothing.
    virtual void withdraw(const DatagramChannel& channel) noexcept = 0;

    const uint32_t mtu_;
};

std::unique_ptr<Service> open_matching_service(Ia& ia, DatagramPort& port);
std::unique_ptr<Service> open_handshake_service(Ia& ia, DatagramResolver& resolver);

}  // namespace dapple::ib::ud
