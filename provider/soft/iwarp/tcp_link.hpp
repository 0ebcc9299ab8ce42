// One iWARP connection. tcp_handshake.cpp takes it as far as established, tcp_link.cpp from there.
#pragma once

#include "provider/soft/iwarp/linger.hpp"
#include "provider/soft/iwarp/liveness.hpp"
#include "provider/soft/iwarp/receiver.hpp"
#include "provider/soft/iwarp/transmitter.hpp"

namespace dapple::soft::iwarp {

// What the links of one IA share.
struct TcpCommons {
    explicit TcpCommons(Reactor& ia_reactor);

    bool wants_crc(bool same_host) const noexcept {
        return same_host ? crc_within_host : crc_beyond;
    }

    Reactor& reactor;
    bool crc_within_host = false;
    bool crc_beyond = true;
    Clock::duration handshake_timeout;
    Liveness liveness;
    BlockPool pool;
    Linger linger;
};

// Reads what has arrived of a greeting. The stream's end makes it invalid, with no objection.
GreetingReader::State read_greeting(int socket, GreetingReader& reader) noexcept;

class TcpLink final : public Link, private ParserSink {
public:
    // Dials.
    TcpLink(TcpCommons& commons, LinkOwner& owner, const DialSpec& spec);
    // Answers `request`. Takes the socket only if it succeeds.
    TcpLink(TcpCommons& commons, LinkOwner& owner, Descriptor& socket, const Address& remote,
            const Greeting& request, Bytes private_data);

    void start() noexcept override;
    void close(const Termination& termination) noexcept override;

    bool push(const Frame& message, Spans payload, uint32_t& offset, Ack ack) noexcept override;
    bool push_status(Ack ack, ControlState control) noexcept override;
    bool flush() noexcept override;

    bool may_have_input() const noexcept override { return true; }
    bool receive() noexcept override;

    int descriptor() const noexcept override { return outbox_.socket(); }
    uint32_t events(bool blocked) const noexcept override;
    void on_ready(uint32_t epoll_events) noexcept override;
    bool arm(bool /*blocked*/) noexcept override { return !owes_report(); }

private:
    enum class State : uint8_t {
        connecting,
        awaiting_reply,
        awaiting_first_fpdu,  // an RTR or a hello
        awaiting_input,       // of an initiator that sends no RTR
        established,
        closed,
    };

    // Needed only until the connection is established.
    struct Handshake {
        Greeting request;
        GreetingReader reply{Role::responder};
        int connect_error = 0;
    };

    TcpLink(TcpCommons& commons, LinkOwner& owner, Role role, const Address& remote,
            bool same_host);

    // In tcp_handshake.cpp.
    void adopt(Descriptor socket, const Greeting& own, Bytes private_data) noexcept;
    void set_terms(const Greeting& reply) noexcept;
    void continue_handshake() noexcept;
    void continue_connecting() noexcept;
    void read_reply() noexcept;
    void read_first_fpdu() noexcept;
    void look_for_input() noexcept;
    bool on_first_frame(const Frame& frame) noexcept;
    bool establish(bool dapple) noexcept;
    void on_handshake_timer() noexcept;

    Spans destination(const Frame& frame, uint32_t offset, uint32_t length,
                      std::span<iovec> out) noexcept override;
    bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept override;
    bool on_response(const OpenRequest& request, const Frame& frame, uint32_t placed,
                     Bytes rest) noexcept override;
    bool on_hello(uint16_t version) noexcept override;
    bool on_ack(Ack ack) noexcept override;
    bool on_control(ControlState control) noexcept override;
    void on_terminate(Cause cause) noexcept override;
    void on_error(Cause cause) noexcept override;

    bool expect_established() noexcept;
    bool owes_report() const noexcept;
    bool report_executed(uint32_t count) noexcept;
    void watch_output() noexcept;
    void on_timer() noexcept;
    void on_stream_end(int error) noexcept;
    void end(CloseReason reason) noexcept;

    TcpCommons& commons_;
    LinkOwner& owner_;
    const Role role_;
    const bool same_host_;
    const Address remote_;
    State state_ = State::connecting;
    Terms terms_;
    bool dapple_ = false;
    std::unique_ptr<Handshake> handshake_;

    Outbox outbox_;
    OpenRequests open_;
    Transmitter transmitter_{outbox_, open_};
    Parser parser_{*this, open_, commons_.pool};

    uint32_t executed_ = 0;           // as reported for a foreign peer
    const Frame* current_ = nullptr;  // being passed up
    std::optional<Cause> grievance_;  // found by the link, to be sent by close()
    bool peer_gone_ = false;

    // Limits the handshake, and then looks for a silent peer while output waits.
    Timer timer_;
    bool watching_ = false;
    uint32_t writes_watched_ = 0;
};

}  // namespace dapple::soft::iwarp
