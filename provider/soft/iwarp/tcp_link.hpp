// One iWARP connection over TCP. tcp_handshake.cpp establishes it, and tcp_link.cpp does the rest.
#pragma once

#include "provider/soft/carrier.hpp"
#include "provider/soft/iwarp/linger.hpp"
#include "provider/soft/iwarp/liveness.hpp"
#include "provider/soft/iwarp/receiver.hpp"
#include "provider/soft/iwarp/transmitter.hpp"
#include "provider/soft/progress/nudge.hpp"

namespace dapple::soft::iwarp {

// What the links of one IA share.
struct TcpShared {
    explicit TcpShared(const CarrierContext& context);

    bool wants_crc(bool same_host) const noexcept {
        return same_host ? crc_within_host : crc_between_hosts;
    }

    Reactor& reactor;
    bool crc_within_host = false;
    bool crc_between_hosts = true;
    Clock::duration handshake_timeout;
    Liveness liveness;
    BlockPool pool;
    Linger linger;
    NudgeSockets nudges;
};

// Reads what has arrived of an MPA frame. If the stream ends first, the state is `invalid` and
// reader.problem() is null.
MpaFrameReader::State read_mpa_frame(int socket, MpaFrameReader& reader) noexcept;

class TcpLink final : public Link, public Handshake, private ParserSink {
public:
    // Creates the active side.
    TcpLink(TcpShared& shared, LinkOwner& owner, const DialSpec& spec);
    // Creates the passive side, which answers `request`. Takes the socket only on success.
    TcpLink(TcpShared& shared, LinkOwner& owner, Descriptor& socket, const Address& remote,
            const MpaFrame& request, Bytes private_data);

    void start() noexcept override;
    void abandon() noexcept override { close({}); }
    void close(const Termination& termination) noexcept override;

    Pushed push(const Frame& message, const Sgl& payload, uint32_t& offset,
                Ack ack) noexcept override;
    bool push_status(Ack ack, ControlState control) noexcept override;
    bool flush() noexcept override;
    uint64_t progress() const noexcept override;

    Input receive(FrameSink& sink) noexcept override;

    bool watch(const Interest& interest) noexcept override;
    pollfd sleep_descriptor(const Interest& interest) const noexcept override {
        return {descriptor(), static_cast<short>(epoll_events(interest)), 0};
    }
    void on_woken(uint32_t events) noexcept override;

    Clock::duration reaction_time() const noexcept override;
    void nudge() noexcept override;
    bool peer_is_blocked() const noexcept override { return parser_.is_amid_fpdu(); }

    void describe_rails(std::vector<RailReport>& rails) const override;
    PeerReport describe_peer() const override;

    // This needs no lock. Once the link is closed, the number may be another file's.
    int polled_socket() const noexcept { return polled_socket_; }

private:
    enum class State : uint8_t {
        connecting,
        awaiting_reply,
        awaiting_first_fpdu,  // an RTR or a hello
        awaiting_input,       // from an initiator that sends no RTR
        established,
        closed,
    };

    // The state that is needed only until the connection is established.
    struct Setup {
        MpaFrame request;
        MpaFrameReader reply{Role::responder};
        int connect_error = 0;
        bool has_alternatives = false;
    };

    TcpLink(TcpShared& shared, LinkOwner& owner, Role role, const Address& remote, bool same_host);

    int descriptor() const noexcept { return send_buffer_.socket(); }

    // These are in tcp_handshake.cpp.
    void adopt(Descriptor socket, const MpaFrame& own, Bytes private_data) noexcept;
    void set_params(const MpaFrame& reply) noexcept;
    void watch_handshake() noexcept;
    void continue_handshake() noexcept;
    void continue_connecting() noexcept;
    void read_reply() noexcept;
    void read_first_fpdu() noexcept;
    void look_for_input() noexcept;
    bool on_first_frame(const Frame& frame) noexcept;
    // `version` is that of a Dapple peer, or zero.
    bool establish(uint16_t version) noexcept;
    void on_handshake_timer() noexcept;

    Spans placement(const Frame& frame, uint32_t offset, uint32_t length,
                    std::span<iovec> out) noexcept override;
    bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept override;
    bool on_response(const OpenRequest& request, const Frame& frame, uint32_t placed,
                     Bytes rest) noexcept override;
    bool on_hello(uint16_t version) noexcept override;
    bool on_nudge_address(NudgeAddress address) noexcept override;
    bool on_ack(Ack ack) noexcept override;
    bool on_control(ControlState control) noexcept override;
    void on_terminate(Cause cause) noexcept override;
    void on_error(Cause cause) noexcept override;

    bool expect_established() noexcept;
    bool report_pending() const noexcept;
    bool report_executed(uint32_t count) noexcept;
    void watch_output() noexcept;
    void on_timer() noexcept;
    uint32_t epoll_events(const Interest& interest) const noexcept;
    void on_stream_end(int error) noexcept;
    void end(CloseReason reason) noexcept;

    TcpShared& shared_;
    LinkOwner& owner_;
    const Role role_;
    const bool same_host_;
    const Address remote_;
    State state_ = State::connecting;
    MpaParams params_;
    bool dapple_ = false;
    std::unique_ptr<Setup> handshake_;

    // These are for output, for an FPDU that is arriving, and to read ahead.
    BlockPool::Reservation blocks_{shared_.pool, 3};
    SendBuffer send_buffer_;
    OpenRequests open_;
    Transmitter transmitter_{send_buffer_, open_};
    Parser parser_{*this, open_, shared_.pool};

    uint32_t executed_ = 0;                 // the count last reported on behalf of a foreign peer
    const Frame* current_ = nullptr;        // the frame that the owner is handling
    std::optional<Cause> terminate_cause_;  // an error that the link found, for close() to send
    FrameSink* sink_ = nullptr;             // during receive()
    bool peer_gone_ = false;
    bool hung_up_ = false;  // the stream's end is in the socket, and will raise no further event
    int polled_socket_ = -1;

    std::optional<NudgeSockets::Registration> nudges_;
    NudgeAddress peer_nudge_address_;
    Clock::duration round_trip_{};
    Watch handshake_watch_;

    // This timer limits the handshake, and afterwards checks for a silent peer while output waits.
    Timer timer_;
    bool watching_ = false;
    uint32_t writes_watched_ = 0;
};

}  // namespace dapple::soft::iwarp
