// One software connection: a requester and a responder over a link.
//
// Three parties drive it, each under the endpoint's lock: a consumer that posts, one that polls or
// waits on an EVD (through a Source), and the progress thread. Its lease says which of the last two
// is answerable for it. Without the lease, the link is armed and the thread watches it.
#pragma once

#include "provider/soft/cm/dialer.hpp"
#include "provider/soft/lease.hpp"
#include "provider/soft/qp/close_machine.hpp"
#include "provider/soft/qp/requester.hpp"
#include "provider/soft/qp/responder.hpp"
#include "provider/soft/source.hpp"
#include "provider/soft/stragglers.hpp"
#include "provider/soft/warden.hpp"

namespace dapple::soft {

// What the connections of one IA share.
struct Commons {
    explicit Commons(Reactor& thread) : reactor(thread), warden(thread), stragglers(thread, keys) {}

    Reactor& reactor;
    KeyTable keys;
    Arena arena;
    Warden warden;
    Stragglers stragglers;
    uint64_t connections_made = 0;
};

class Connection final : public Channel, private LinkOwner, private KeyUser {
public:
    Connection(Commons& commons, const ChannelSpec& spec);
    ~Connection() override;

    // One of these follows construction.
    void dial(std::unique_ptr<Dialer> dialer);
    void accept(LinkRequest& offer, Bytes private_data);

    uint64_t serial() const noexcept { return context_.serial; }

    DAT_RETURN post_receive(Cookie& cookie, Segments segments) noexcept override;
    DAT_RETURN post_request(Cookie& cookie, Segments segments,
                            const Operands* operands) noexcept override;
    void start() noexcept override;
    void close_gracefully() noexcept override;
    void abort(CloseReason reason) noexcept override;
    uint64_t progress() const noexcept override {
        return context_.bytes_moved + context_.ack.executed +
               (is_open() ? link_->peer_placements() : 0);
    }
    uint32_t shared_receives_held() const noexcept override { return responder_.receives_held(); }

    // -- The express path, in express.hpp. The first two are under the endpoint's lock.

    template <typename Short>
    bool express_request(Cookie& cookie, Opcode opcode, const DAT_LMR_TRIPLET& segment,
                         const Operands* operands) noexcept;
    bool express_receive(Cookie& cookie, const DAT_LMR_TRIPLET& segment) noexcept;
    // In place of poll(), for one message or a stream's batch.
    template <typename Short>
    [[gnu::noinline, gnu::flatten]] bool express_input(Short& link, EventQueue& held) noexcept;

    // -- For a Source, under its EVD's lock alone

    bool is_open() const noexcept { return phase_ == Phase::open; }
    // The descriptor on which input shows, or -1 if may_have_input() tells.
    int socket() const noexcept { return socket_; }
    // Null unless its traits have short_messages.
    Link* short_link() const noexcept { return short_link_; }
    bool may_have_input() const noexcept { return link_->may_have_input(); }
    bool has_output() const noexcept { return has_output_; }
    // A count that changes with any traffic.
    uint32_t traffic() const noexcept { return traffic_; }
    // True if it got anything done.
    bool poll(EventQueue& held, bool look_for_input) noexcept;
    void credit_polls(uint32_t polls) noexcept;
    // Hands an idle connection back to the thread, and takes it out of the polling round.
    void dismiss(Source::Place& place) noexcept;
    // Whether the sleeper is to watch `descriptor`, which is null if it has no room for more.
    bool begin_sleep(EventQueue& held, Source::Place& place, pollfd* descriptor) noexcept;
    void end_sleep(Source::Place& place, uint32_t events) noexcept;

    // -- For the Warden, under the control lock alone

    void review_lease(Clock::time_point now) noexcept;
    void settle_debts() noexcept;

private:
    enum class Phase : uint8_t { opening, open, closed };
    // Whether what is owed to the peer, and what the link has buffered, may wait for a later poll.
    enum class Haste : uint8_t { hold_all, hold_status, none };
    // What the last spell of work left open to the express path.
    enum class Lane : uint8_t {
        general,  // nothing
        express,  // posts, each of which must be concluded
        polled,   // posts and arrivals, and the next poll will conclude them
    };

    // A stream never leaves the poller idle, and its sender must not run dry.
    static constexpr uint32_t status_batch = 32;

    ChannelOwner& endpoint() noexcept override { return context_.endpoint; }
    void on_established(const Path& path, const LinkTraits& traits,
                        Bytes private_data) noexcept override;
    bool on_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept override;
    Spans destination(const Frame& frame, uint32_t offset, uint32_t length,
                      std::span<iovec> out) noexcept override;
    bool on_ack(Ack ack) noexcept override;
    bool on_control(ControlState control) noexcept override;
    void on_malformed() noexcept override { fail(Fault::protocol); }
    void on_absent() noexcept override;
    void on_terminated(Fault fault) noexcept override;
    void on_ended(CloseReason reason, Bytes reject_data) noexcept override;
    bool release_key(uint32_t key) noexcept override;

    // The progress thread's entries.
    void on_descriptor(uint32_t events) noexcept;
    void on_timer() noexcept;
    void on_shared_receive() noexcept;
    void dial_next() noexcept;

    // The rest need the endpoint's lock.
    void start_link() noexcept;
    [[gnu::noinline]] DAT_RETURN queue_request(Cookie& cookie, Segments segments,
                                               const Operands* operands) noexcept;
    [[gnu::noinline]] bool take_frame(const Frame& frame, uint32_t placed, Bytes rest) noexcept;
    // Whether a poll is sure to follow soon.
    bool is_polled() const noexcept { return lease_.held() && sleepers_ == 0; }
    bool nothing_presses() const noexcept;
    void choose_lane() noexcept;

    [[gnu::noinline]] bool take_flow(Ack ack, EventQueue& held) noexcept;
    [[gnu::noinline]] void acknowledge(EventQueue& held) noexcept;
    void serve() noexcept;
    void transmit() noexcept;
    void conclude(Haste haste) noexcept;
    void conclude_post(bool streaming) noexcept;
    void stand_in_for_poll() noexcept;
    ControlState control() const noexcept;
    bool owes_status() const noexcept;
    bool status_is_due() const noexcept;
    void send_status() noexcept;
    void advance_close() noexcept;

    bool survives(Fault fault) noexcept;
    [[gnu::cold]] void fail(Fault fault) noexcept;
    void finish(CloseReason reason, Fault fault, Bytes reject_data = {}) noexcept;

    void join_sources() noexcept {
        for (Source::Place& place : places_) {
            if (!place.taken && place.source != nullptr) [[unlikely]]
                place.source->add(place);
        }
    }
    bool is_attended(Clock::time_point now) const noexcept;
    bool wants_thread() const noexcept;
    void earn_lease(uint32_t points) noexcept;
    void end_lease(bool work_was_left) noexcept;
    void arm_for_thread() noexcept;
    void update_watch() noexcept;

    Relaxed<Phase> phase_{Phase::opening};
    Relaxed<bool> has_output_{false};
    Lane lane_ = Lane::general;
    Relaxed<uint32_t> traffic_{0};
    int socket_ = -1;
    std::unique_ptr<Link> link_;  // constant once open
    Link* short_link_ = nullptr;
    bool link_closed_ = false;
    bool blocked_ = false;  // output is waiting for room, or for its next turn
    bool answers_next_ = false;
    bool has_slept_ = false;
    uint8_t idle_polls_ = 0;
    uint8_t sleepers_ = 0;
    Lease lease_;
    Relaxed<bool> posting_{false};  // in a post that stands in for a poll
    Relaxed<Clock::time_point> stood_in_at_{};
    CloseMachine closer_;
    ControlState told_signal_;
    uint64_t bytes_at_status_ = 0;
    uint32_t traffic_at_sleep_ = 0;
    std::array<Source::Place, 2> places_;  // one for each different EVD

    Context context_;
    Requester requester_;
    Responder responder_;

    Commons& commons_;
    SoftSharedQueue* const shared_queue_;
    Warden::Ward ward_;
    std::unique_ptr<Dialer> dialer_;
    Watch watch_;
    Timer timer_;
};

}  // namespace dapple::soft
