// One connection, as rdma_cm makes and ends it. Under the control lock, apart from the posts.
#pragma once

#include <optional>
#include <vector>

#include "provider/openib_cma/queue_pair.hpp"

namespace dapple::verbs {

class Connection final : public Channel, CmTarget {
public:
    // The side that connects.
    Connection(Nic& nic, const ChannelSpec& spec, const ConnectSpec& to);
    // The side that accepts `request`. Takes `id` unless it throws.
    Connection(Nic& nic, const ChannelSpec& spec, CmId& id, const rdma_conn_param& request,
               Bytes private_data);

    DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept override {
        return queue_pair_.receives.post(cookie, segments);
    }
    DAT_RETURN post_request(Cookie& cookie, Segments segments,
                            const Operands* operands) noexcept override {
        return queue_pair_.requests.post(cookie, segments, operands);
    }
    QueuePair& queue_pair() noexcept { return queue_pair_; }

    void start() noexcept override;
    void close_gracefully() noexcept override;
    void abort(CloseReason reason) noexcept override { finish(reason); }

private:
    enum class State : uint8_t {
        resolving,  // the address, then the route
        connecting,
        accepting,
        established,
        draining,       // our requests, before we disconnect
        disconnecting,  // waiting for the peer's answer
        closed,
    };

    void on_cm_event(const rdma_cm_event& event) override;

    // The handshake.
    void on_handshake_event(const rdma_cm_event& event) noexcept;
    void resolve_address() noexcept;
    void resolve_route() noexcept;
    bool may_retry(const rdma_cm_event& event) noexcept;
    rdma_conn_param parameters() const noexcept;
    void send_request() noexcept;
    void send_reply() noexcept;
    void on_reply(const rdma_cm_event& event) noexcept;
    void on_rejected(const rdma_cm_event& event) noexcept;
    void establish(Bytes private_data) noexcept;
    void give_up(CloseReason reason, const char* step, int problem) noexcept;

    // The end.
    void review() noexcept;
    void on_peer_disconnected() noexcept;
    void linger() noexcept;
    void disconnect() noexcept;
    void conclude() noexcept;
    void finish(CloseReason reason, Bytes reject_data = {}) noexcept;
    void release() noexcept;
    void report_closed(CloseReason reason, Bytes reject_data) noexcept;

    bool is_connected() const noexcept {
        return state_ >= State::established && state_ != State::closed;
    }

    Nic& nic_;
    ChannelOwner& owner_;
    State state_;
    Address remote_;
    rdma_conn_param parameters_{};
    std::vector<std::byte> private_data_;  // until it is sent
    uint32_t retries_left_ = 0;
    std::optional<CloseReason> verdict_;  // for the next review to report
    Timer review_;
    CmId id_;
    QueuePair queue_pair_;
    uint64_t completed_at_linger_ = UINT64_MAX;
    Timer linger_{nic_.owner.reactor, [this] { linger(); }};
    std::optional<Keepalive::Patient> patient_;
    std::optional<Completions::Haste> haste_;
};

}  // namespace dapple::verbs
