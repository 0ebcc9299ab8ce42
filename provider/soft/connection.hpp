// One software connection from its connect or accept to its end. While it is open, its QueuePair
// keeps the protocol and its Driver schedules the work.
#pragma once

#include "provider/soft/cm/dialer.hpp"
#include "provider/soft/device.hpp"
#include "provider/soft/progress/driver.hpp"

namespace dapple::soft {

class Connection final : public Channel, private LinkOwner, private KeyUser, private Driver::Owner {
public:
    Connection(SoftDevice& device, const ChannelSpec& spec);
    ~Connection() override;

    // One of these follows construction.
    void dial(std::unique_ptr<Dialer> dialer);
    void accept(Carrier& carrier, LinkRequest& request, Bytes private_data);

    uint64_t serial() const noexcept { return qp_.state.serial; }
    Driver& driver() noexcept { return driver_; }

    DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept override;
    DAT_RETURN post_request(Cookie& cookie, Segments segments,
                            const Operands* operands) noexcept override;
    void start() noexcept override;
    void close_gracefully() noexcept override;
    void abort(CloseReason reason) noexcept override;
    void await_closed() noexcept override;
    uint64_t progress() const noexcept override;
    uint64_t request_progress() const noexcept override;
    uint32_t shared_receives_held() const noexcept override {
        return qp_.responder.receives_held();
    }
    void describe(ChannelReport& out) override;

private:
    // While `revoking`, the link is closed but the peer may still be accessing memory (guarantee
    // 11).
    enum class Phase : uint8_t { opening, open, revoking, closed };

    ChannelOwner& endpoint() noexcept override { return qp_.state.endpoint; }
    Task& task() noexcept override { return *task_; }
    void on_established(Link& link, const Path& path, const LinkTraits& traits,
                        Bytes private_data) noexcept override;
    void on_dial_failed(DialFailure failure) noexcept override;
    void on_malformed() noexcept override { end(Fault::protocol); }
    void on_terminated(Fault fault) noexcept override;
    void on_ended(CloseReason reason, Bytes reject_data) noexcept override;
    void end(Fault fault) noexcept override;
    bool release_key(uint32_t key) noexcept override;

    bool run_task(uint32_t events) noexcept;
    void on_timer() noexcept;
    void dial_next() noexcept;
    void submit_requests() noexcept;

    // These need the endpoint's lock.
    void start_handshake() noexcept;
    void report_fallback(const Path& path) noexcept;
    void log_break(const char* event, const char* cause) const noexcept;
    void serve_requests() noexcept;
    void close(CloseReason reason, Fault fault, Bytes reject_data = {}) noexcept;
    void report_closed(Bytes reject_data) noexcept;

    SoftDevice& device_;
    Relaxed<Phase> phase_{Phase::opening};
    bool handshake_failed_ = false;
    CloseReason close_reason_ = CloseReason::disconnected;
    // What the control lock's holder has asked for, and whoever next has the endpoint's lock does.
    std::atomic<bool> close_requested_{false};
    std::atomic<bool> abort_requested_{false};
    CloseReason abort_reason_ = CloseReason::disconnected;  // is set before that flag, and once

    std::optional<Task> task_;
    QueuePair qp_;
    Driver driver_;
    Carrier* carrier_ = nullptr;
    std::unique_ptr<Handshake> handshake_;
    Link* link_ = nullptr;  // the handshake's, once it is established
    std::unique_ptr<Dialer> dialer_;
    Timer timer_;
    Address remote_;  // once established
};

}  // namespace dapple::soft
