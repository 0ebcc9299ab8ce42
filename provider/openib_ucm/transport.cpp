#include "provider/openib_ucm/transport.hpp"

#include "dat/common/status.hpp"
#include "provider/openib_common/sockets.hpp"
#include "provider/openib_common/transport.hpp"
#include "provider/openib_ucm/message_queue.hpp"
#include "provider/openib_ucm/neighbours.hpp"
#include "provider/openib_ucm/sessions.hpp"

namespace dapple::verbs::ucm {
namespace {

Timing read_timing() {
    using namespace settings;
    return {.request_timeout = read_milliseconds(ucm_rep_time),
            .reply_timeout = read_milliseconds(ucm_rtu_time),
            .sends = static_cast<uint32_t>(read_number(ucm_retry)),
            .disconnect_timeout = read_milliseconds(ucm_drep_time),
            .disconnect_resends = static_cast<uint32_t>(read_number(ucm_dreq_retry)),
            .time_wait = read_milliseconds(ucm_wait_time),
            .grace = read_milliseconds(connect_grace_ms)};
}

// The IA's address holds the port's LID, which it has only once it is active.
cm::Port& require_active(cm::Port& port) {
    if (port.device.port_attributes().state == IBV_PORT_ACTIVE) return port;
    fail(bare(DAT_INTERNAL_ERROR),
         "port %u of %s is not active, which ucm needs; check its cable and the subnet manager",
         port.device.port(), port.device.name());
}

// A qualifier belongs to one IA, so several processes of a host may listen on the same. Only the
// first of them has the socket, for peers that dial the port's IP address.
struct Listeners final : Listener {
    bool shares_qualifier() const noexcept override { return shares; }

    std::unique_ptr<Listener> datagrams;
    std::unique_ptr<Listener> socket;
    bool shares = false;
};

class UcmTransport final : public cm::HandshakeTransport, Medium {
public:
    UcmTransport(TransportOwner& owner, const cm::PortChoice& port)
        : HandshakeTransport(owner, port, "UCM",
                             port.ip_address.value_or(Address::wildcard(AF_INET))),
          sockets_(owner, ia_.ip_address(), ia_.routed_gid()),
          neighbours_(owner.reactor, [this](uint64_t presence) { on_neighbour_gone(presence); }),
          queue_(require_active(ia_),
                 [this](const cm::Message& message) { sessions_.receive(message); }),
          address_(queue_.address().ia_address()),
          timer_(owner.reactor, [this] { on_timer(); }),
          sessions_(*this, {queue_.address(), neighbours_.presence(), random_value<uint32_t>()},
                    read_timing(), owner.traffic) {}

    // The reactor has stopped, and nothing else would repeat a lost request to disconnect.
    ~UcmTransport() override {
        sessions_.repeat_rejections();
        while (sessions_.awaits_disconnect_reply() && !ia_.async.device_lost()) {
            queue_.await_arrival(sessions_.next_due() - now());
            on_timer();
        }
    }

    const Address& address() const noexcept override { return address_; }
    void process_exiting() noexcept override { sessions_.announce_exit(); }

private:
    std::unique_ptr<cm::Handshake> dial(const ConnectSpec& to) override {
        const std::optional<cm::QpAddress> peer = cm::QpAddress::from(to.remote);
        if (!peer) return sockets_.dial(to);
        return sessions_.dial(*peer, static_cast<uint16_t>(to.qualifier));
    }

    std::unique_ptr<Listener> take_requests(DAT_CONN_QUAL qualifier,
                                            const cm::RequestHandler& handler) override {
        if (qualifier == 0) fail(bad_argument(2), "qualifier 0 is no port in ucm");
        auto listeners = std::make_unique<Listeners>();
        listeners->datagrams = sessions_.listen(static_cast<uint16_t>(qualifier), handler);
        if (!listeners->datagrams) return nullptr;
        if (const auto second = second_address()) {
            listeners->socket = sockets_.listen(*second, qualifier, handler);
            listeners->shares = !listeners->socket;
        }
        return listeners;
    }

    // In both of these, what has already arrived comes first.
    void on_timer() noexcept {
        queue_.receive();
        sessions_.advance();
    }
    void on_neighbour_gone(uint64_t presence) noexcept {
        queue_.receive();
        sessions_.lose_peer(presence);
    }

    Time now() const noexcept override { return Clock::now(); }
    void wake_at(Time time) noexcept override {
        if (time == never) return timer_.cancel();
        timer_.start(time - now());
    }
    void send(const cm::QpAddress& to, const cm::Message& message) noexcept override {
        queue_.send(to, message);
    }
    void watch_peer(uint64_t presence) noexcept override { neighbours_.watch(presence); }

    cm::Sockets sockets_;
    // This outlives the queue, so that a neighbour has the last messages before it sees the IA go.
    Neighbours neighbours_;
    MessageQueue queue_;
    const Address address_;
    Timer timer_;
    Sessions sessions_;
};

std::unique_ptr<Transport> create(TransportOwner& owner, const cm::PortChoice& port) {
    return std::make_unique<UcmTransport>(owner, port);
}

}  // namespace

std::unique_ptr<Transport> open_transport(TransportOwner& owner, const std::string& parameters) {
    return cm::open_manager(owner, parameters, create);
}

}  // namespace dapple::verbs::ucm
