// The queues of a UD endpoint. A datagram is sent within its post, and received on the reactor's
// thread.
#pragma once

#include <unordered_map>

#include "provider/soft/memory/keys.hpp"
#include "provider/soft/udp/socket.hpp"

namespace dapple::soft::udp {

struct UdpDestination final : Destination {
    UdpDestination(const Peer& its_peer, Mailbox its_mailbox) noexcept
        : peer(its_peer), mailbox(its_mailbox) {}

    const Peer peer;
    const Mailbox mailbox;
};

class Queues final : public DatagramQueues, private KeyUser {
public:
    using ByNumber = std::unordered_map<uint32_t, Queues*>;

    // The object stays registered in `all` for as long as it accepts datagrams.
    Queues(const ChannelSpec& spec, KeyTable& keys, ByNumber& all, Mailbox mailbox);
    ~Queues() override;

    Mailbox mailbox() const noexcept override { return mailbox_; }
    DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept override;
    DAT_RETURN post_send(Cookie& cookie, Segments segments,
                         const Destination& to) noexcept override;
    void abort(CloseReason reason) noexcept override;

    // Called under the control lock alone.
    void deliver(Bytes payload) noexcept;

private:
    bool release_key(uint32_t key) noexcept override;
    DAT_DTO_COMPLETION_STATUS place(const Cookie& receive, Bytes payload) noexcept;

    ChannelOwner& owner_;
    const Zone& zone_;
    KeyTable& keys_;
    ByNumber& all_;
    const Mailbox mailbox_;
    // Always null. With a literal nullptr, g++ 12 warns about a queue with no EVD, though such a
    // queue has no work to complete.
    EventQueue* none_held_ = nullptr;
    bool aborted_ = false;
    Fifo<Cookie> receives_;  // under the endpoint's lock
};

}  // namespace dapple::soft::udp
