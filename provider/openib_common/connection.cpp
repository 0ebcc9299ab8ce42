#include "provider/openib_common/connection.hpp"

#include <algorithm>

#include "provider/verbs/connection.hpp"

namespace dapple::verbs::cm {
namespace {

// A depth is never zero, because programs post Reads on endpoints that state no read depth.
uint8_t read_depth(uint32_t wanted, uint32_t limit) noexcept {
    return static_cast<uint8_t>(std::min(std::max(wanted, 1U), limit));
}

class HandshakeConnection final : public Connection, HandshakeOwner {
public:
    HandshakeConnection(Port& port, const ChannelSpec& spec, std::unique_ptr<Handshake>& handshake,
                        const ConnectSpec& to)
        : HandshakeConnection(port, spec, State::connecting, handshake) {
        own_ = port.request(queue_pair().number(), QpType::rc, to);
        own_.reads_in = read_depth(spec.reads_in, port.device.capabilities().reads_in);
    }

    HandshakeConnection(Port& port, const ChannelSpec& spec, std::unique_ptr<Handshake>& handshake,
                        const Message& request, Bytes private_data)
        : HandshakeConnection(port, spec, State::accepting, handshake) {
        peer_ = request;
        own_ = port.reply(queue_pair().number(), request, private_data);
        // The active side of uDAPL's ucm limits its Reads only by the depth in its own request, so
        // this side must accept at least that many.
        own_.reads_in = read_depth(std::max<uint32_t>(spec.reads_in, request.reads_in),
                                   port.device.capabilities().reads_in);
    }

    void start() noexcept override {
        if (state() == State::connecting) return handshake_->request(*this, own_);
        if (const int problem = activate_queue_pair(); problem != 0) {
            return fail_attempt(CloseReason::accept_failed, "ibv_modify_qp", problem);
        }
        if (!handshake_->accept(*this, own_)) {
            fail_attempt(CloseReason::accept_failed, "sending the reply", ECONNRESET);
        }
    }

private:
    HandshakeConnection(Port& port, const ChannelSpec& spec, State state,
                        std::unique_ptr<Handshake>& handshake)
        : Connection(port, spec, state, handshake->remote(), port.init_attributes(QpType::rc)),
          port_(port),
          reads_out_(read_depth(spec.reads_out, port.device.capabilities().reads_out)),
          handshake_(std::move(handshake)) {}

    bool send_disconnect() noexcept override { return handshake_->disconnect(); }
    void cancel_handshake() noexcept override { handshake_.reset(); }
    // Data that overtakes the confirmation needs no action. scm sends that over TCP, and ucm
    // repeats its reply until it is confirmed.
    void on_early_arrival() noexcept override {}

    void on_reply(const Message& reply) noexcept override {
        if (!in_handshake()) return;
        if (reply.source.type != QpType::rc) return close(CloseReason::refused);
        peer_ = reply;
        if (const int problem = activate_queue_pair(); problem != 0) {
            return fail_attempt(CloseReason::unreachable, "ibv_modify_qp", problem);
        }
        handshake_->confirm();
        establish(handshake_->local(), peer_.data.bytes());
    }
    void on_confirmed() noexcept override {
        if (in_handshake()) establish(handshake_->local(), {});
    }
    void on_failed(CloseReason reason, Bytes reject_data) noexcept override {
        if (in_handshake()) close(reason, reject_data);
    }
    void on_disconnected() noexcept override {
        if (is_connected()) on_peer_disconnected();
    }

    // Moves the queue pair to RTS. Returns an errno.
    int activate_queue_pair() noexcept {
        const uint8_t out = peer_.reads_in != 0 ? std::min(reads_out_, peer_.reads_in) : reads_out_;
        for (const QpAttributes& move :
             port_.connect_attributes(own_, peer_, {.in = own_.reads_in, .out = out})) {
            if (const int problem = queue_pair().modify(move); problem != 0) return problem;
        }
        return 0;
    }

    Port& port_;
    const uint8_t reads_out_;
    Message own_;
    Message peer_;
    // This is null once an attempt has been given up.
    std::unique_ptr<Handshake> handshake_;
};

}  // namespace

std::unique_ptr<Channel> create_connection(Port& port, const ChannelSpec& spec,
                                           std::unique_ptr<Handshake> handshake,
                                           const ConnectSpec& to) {
    return std::make_unique<HandshakeConnection>(port, spec, handshake, to);
}

std::unique_ptr<Channel> accept_connection(Port& port, const ChannelSpec& spec,
                                           std::unique_ptr<Handshake>& handshake,
                                           const Message& request, Bytes private_data) {
    return std::make_unique<HandshakeConnection>(port, spec, handshake, request, private_data);
}

}  // namespace dapple::verbs::cm
