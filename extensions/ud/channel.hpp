// A datagram endpoint's channel: its queues, and the address handles and contexts that its
// connection events have given out. Every method but the posts runs under the control lock.
#pragma once

#include <dat2/dat_ib_extensions.h>

#include <list>
#include <unordered_map>

#include "provider/core/endpoint.hpp"
#include "provider/core/spi/datagram.hpp"

namespace dapple::ib::ud {

// The value that the consumer holds for an address handle or a context. Tokens are never zero and
// never reused, so a stale one gives an error rather than another object.
using Token = uintptr_t;

class DatagramChannel final : public Channel {
public:
    using AbortHandler = std::function<void(DatagramChannel&)>;

    DatagramChannel(Endpoint& endpoint, std::unique_ptr<DatagramQueues> queues, uint32_t mtu,
                    AbortHandler on_abort);

    // Returns null if the endpoint has no channel yet.
    static DatagramChannel* of(const Endpoint& endpoint) noexcept {
        return static_cast<DatagramChannel*>(endpoint.channel());
    }

    Endpoint& endpoint() const noexcept { return endpoint_; }
    Mailbox mailbox() const noexcept { return queues_->mailbox(); }
    void count(TrafficCounter counter) noexcept;

    DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept override {
        return queues_->post_receive(cookie, segments);
    }
    // A datagram's address handle comes as Operands::remote_address.
    DAT_RETURN post_request(Cookie& cookie, Segments segments,
                            const Operands* operands) noexcept override;
    void start() noexcept override {}
    void close_gracefully() noexcept override {}
    void abort(CloseReason reason) noexcept override;
    void await_closed() noexcept override { queues_->await_closed(); }

    // Each of these fills in a connection event, and keeps the data and handles that the event
    // refers to. After a Failure nothing is kept. Addresses are those of IAs.
    void describe_established(DAT_EVENT& event, DAT_IB_EXT_TYPE side, ResolvedPeer peer,
                              Bytes private_data);
    void describe_rejected(DAT_EVENT& event, const Address& remote, Bytes private_data);
    void describe_error(DAT_EVENT& event, const Address& remote) const noexcept;

    // These return false if the token is not one of this endpoint's.
    bool free_address(Token token);
    bool free_context(Token token) noexcept { return contexts_.erase(token) != 0; }

private:
    // A device may read a destination until the last send to it completes.
    struct Retired {
        uint64_t sends;
        std::unique_ptr<Destination> destination;
    };

    const Destination* find_destination(Token token) noexcept;
    Token keep_context(DAT_EVENT& event, Bytes private_data);
    void free_retired() noexcept;

    Endpoint& endpoint_;
    const uint32_t mtu_;
    const AbortHandler on_abort_;
    uint64_t sends_;  // counted as WorkQueue::finished() is, under the endpoint's lock
    // The map changes under the control lock. Adding to it needs destinations_lock_ too, and
    // erasing the endpoint's lock, which the reactor must not wait for.
    SpinLock destinations_lock_{LockRank::link};
    std::unordered_map<Token, std::unique_ptr<Destination>> destinations_;
    std::list<Retired> retired_;
    std::unordered_map<Token, std::vector<std::byte>> contexts_;
    const std::unique_ptr<DatagramQueues> queues_;
};

// Sets an event's number and its extension data.
void set_extension_data(DAT_EVENT& event, DAT_IB_EVENT_NUMBER number,
                        const DAT_IB_EXTENSION_EVENT_DATA& data) noexcept;
DAT_IB_EXTENSION_EVENT_DATA extension_data(DAT_IB_EXT_TYPE type) noexcept;

}  // namespace dapple::ib::ud
