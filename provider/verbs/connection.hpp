// An RC connection: its queue pair, and how it drains and closes. A connection manager derives from
// it and adds the handshake. Everything but the posts runs under the control lock.
#pragma once

#include <optional>
#include <vector>

#include "provider/verbs/queues/flush_wait.hpp"
#include "provider/verbs/queues/queue_pair.hpp"

namespace dapple::verbs {

class Connection : public Channel {
public:
    DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept final {
        return queue_pair_.receives.post(cookie, segments);
    }
    DAT_RETURN post_request(Cookie& cookie, Segments segments,
                            const Operands* operands) noexcept final {
        return queue_pair_.requests.post(cookie, segments, operands);
    }
    QueuePair& queue_pair() noexcept { return queue_pair_; }

    void close_gracefully() noexcept final;
    void abort(CloseReason reason) noexcept final { close(reason); }
    void await_closed() noexcept final;
    void update_requests() noexcept final;
    void describe(ChannelReport& out) final;

protected:
    enum class State : uint8_t {
        connecting,
        accepting,
        established,
        draining,       // Our requests are finishing, before a graceful disconnect.
        disconnecting,  // The peer has not yet answered our disconnect request.
        flushing,  // The queue pair is in the error state, and the device is giving its work back.
        closed,
    };

    // `state` is connecting or accepting. `init` moves the queue pair to INIT.
    Connection(IaResources& ia, const ChannelSpec& spec, State state, const Address& remote,
               const QpAttributes& init);

    State state() const noexcept { return state_; }
    const Address& remote() const noexcept { return remote_; }
    bool in_handshake() const noexcept { return state_ < State::established && !pending_close_; }
    bool is_connected() const noexcept {
        return state_ >= State::established && state_ <= State::disconnecting;
    }

    // ---- What the connection manager reports

    // The handshake has succeeded, and the queue pair is in RTS.
    void establish(const Address& local, Bytes private_data) noexcept;
    // The handshake has failed at `step` with the errno `problem`. This logs the cause and leaves
    // the closing to the reactor, because the caller may be inside the consumer's own call.
    void fail_attempt(CloseReason reason, const char* step, int problem) noexcept;
    // The peer has asked to disconnect, or has answered our request to.
    void on_peer_disconnected() noexcept;
    // Ends the connection or the attempt, and reports that once the device has flushed its work,
    // which may be after this returns. Without a `reason`, the connection is reported as broken if
    // its queue pair had a fault, and otherwise as disconnected.
    void close(std::optional<CloseReason> reason = {}, Bytes reject_data = {}) noexcept;

private:
    // ---- What the connection manager does

    // Sends a disconnect request, or answers the peer's. Returns false if it cannot.
    virtual bool send_disconnect() noexcept = 0;
    // Withdraws an attempt that was never established.
    virtual void cancel_handshake() noexcept = 0;
    // Data has arrived during the handshake, whose last message may therefore have been lost.
    virtual void on_early_arrival() noexcept = 0;

    void check_state() noexcept;
    void check_drain_progress() noexcept;
    void disconnect() noexcept;
    void start_flush(std::optional<CloseReason> reason, Bytes reject_data) noexcept;
    bool poll_flush() noexcept;
    void finish_close_if_flushed() noexcept;
    void finish_close() noexcept;
    bool must_send_disconnect() const noexcept {
        return state_before_flush_ == State::established || state_before_flush_ == State::draining;
    }
    CloseReason diagnose() const noexcept;

    IaResources& ia_;
    ChannelOwner& owner_;
    State state_;
    const Address remote_;
    // If this is set, the next state check closes the connection for this reason.
    std::optional<CloseReason> pending_close_;
    Timer state_check_{ia_.owner.reactor, [this] { check_state(); }};
    QueuePair queue_pair_;
    uint64_t completed_at_drain_check_ = UINT64_MAX;
    Timer drain_check_{ia_.owner.reactor, [this] { check_drain_progress(); }};
    std::optional<Keepalive::Entry> keepalive_;
    std::optional<Completions::EagerPolling> eager_polling_;

    // start_flush() sets these for finish_close().
    State state_before_flush_ = State::closed;
    std::optional<CloseReason> close_reason_;
    std::vector<std::byte> reject_data_;
    FlushWait flush_wait_{ia_.owner.reactor};
};

}  // namespace dapple::verbs
