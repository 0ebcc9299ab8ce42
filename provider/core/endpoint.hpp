// An endpoint: DAT's states and checks around one channel at a time.
//
// Until it connects or accepts, an endpoint has no channel and keeps its receives itself, so it
// costs the transport nothing and can be modified freely. `lock` guards the state and the queues;
// the configuration and the channel change only under the control lock as well.
#pragma once

#include <array>

#include "provider/core/evd.hpp"
#include "provider/core/memory/pz.hpp"
#include "provider/core/post.hpp"
#include "provider/core/spi/fast_path.hpp"
#include "provider/core/srq.hpp"

namespace dapple {

struct EndpointReport;

struct EndpointConfig {
    Use<Pz> pz;
    Use<Evd> receive_evd;
    Use<Evd> request_evd;
    std::shared_ptr<SharedEvd> connect_evd;
    Use<Srq> srq;
    DAT_EP_ATTR attributes{};

    // Whether the endpoint has the extension's service type (UD) rather than RC.
    bool connectionless() const noexcept { return attributes.service_type != DAT_SERVICE_TYPE_RC; }
    uint32_t receive_depth() const noexcept;
    uint32_t request_depth() const noexcept;
    uint32_t receive_segments() const noexcept;
    uint32_t request_segments() const noexcept;
};

DAT_EP_ATTR default_endpoint_attributes(const Capabilities& can) noexcept;

// What a consumer posts to the request queue.
struct WorkRequest {
    Opcode opcode;
    SegmentList segments;
    DAT_DTO_COOKIE context;
    DAT_COMPLETION_FLAGS flags;
    const Operands* operands = nullptr;
    uint32_t immediate = 0;
};

class Endpoint final : public Object, public ChannelOwner {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_EP;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_EP;

    Endpoint(Ia& owner, const EndpointConfig& config);
    ~Endpoint() override;

    // -- With no lock. These are in endpoint_post.hpp.

    DAT_RETURN post(const WorkRequest& request) noexcept;
    template <FastPath Fast>
    DAT_RETURN post(const WorkRequest& request) noexcept;
    template <FastPath Fast>
    DAT_RETURN post_receive(SegmentList segments, DAT_DTO_COOKIE context,
                            DAT_COMPLETION_FLAGS flags) noexcept;

    struct Status {
        DAT_EP_STATE state;
        uint64_t receives_outstanding;
        uint64_t requests_outstanding;
    };
    Status status() noexcept;
    void add_work_to(WorkTotals& sum) const noexcept;

    // -- Under the control lock. A method that may meet a channel releases that lock while it
    // waits, so it needs a consumer's call and a Claim on the endpoint.

    Pz* pz() const noexcept { return config_.pz.get(); }
    const EndpointConfig& config() const noexcept { return config_; }
    DAT_EP_STATE state() const noexcept { return state_; }
    // Whether a service point or a connection request holds the endpoint.
    bool held_for_request() const noexcept {
        return state_ == DAT_EP_STATE_RESERVED ||
               state_ == DAT_EP_STATE_PASSIVE_CONNECTION_PENDING ||
               state_ == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
    }
    // Fails with the code that names the present state.
    [[noreturn]] void fail_for_state() const;
    DAT_EP_PARAM parameters() noexcept;
    // Counts the IA's endpoints from 1, in the order of their creation.
    uint64_t number() const noexcept { return number_; }
    // This keeps the control lock, waits for no other for long, and needs no Claim.
    EndpointReport report();
    void reconfigure(const EndpointConfig& config);
    void set_watermarks(DAT_COUNT soft, DAT_COUNT hard);
    // Returns false if the bind was flushed at once.
    bool post_bind(DAT_RMR_HANDLE rmr, Window& window, const Binding& binding,
                   DAT_RMR_COOKIE context, DAT_COMPLETION_FLAGS flags);

    // Moves between the states that have no channel. Service points use this to reserve and release
    // the endpoint.
    void set_idle_state(DAT_EP_STATE state) noexcept;
    void connect(const ConnectSpec& to, DAT_TIMEOUT timeout);
    void accept(ConnectRequest& request, DAT_CONN_QUAL qualifier, Bytes private_data);
    void disconnect(DAT_CLOSE_FLAGS flags);
    void reset();
    // Begins to end the connection or attempt, if there is one. This one never waits.
    void abort(CloseReason reason) noexcept;
    // Returns once that end has been reported.
    void abort_and_wait(CloseReason reason) noexcept;
    // Returns the address and qualifier that this endpoint connected to. Fails unless it was the
    // active side and is still connected. It needs no Claim.
    ConnectSpec connect_target();

    // A Service calls prepare_attempt() to get the parameters for a channel, and open() to give the
    // endpoint that channel.
    ChannelSpec prepare_attempt();
    void open(std::unique_ptr<Channel> channel) noexcept {
        begin_attempt(std::move(channel), DAT_EP_STATE_CONNECTED);
    }
    Channel* channel() const noexcept { return channel_.get(); }
    // Whether the endpoint may connect, or accept a request that brings no endpoint of its own.
    bool available() const noexcept {
        return state_ == DAT_EP_STATE_UNCONNECTED ||
               (state_ == DAT_EP_STATE_CONNECTED && config_.connectionless());
    }

private:
    using Pool = std::list<CookiePool>;  // holds one pool, which Ia::retire() can splice away

    struct StallCheck {
        explicit StallCheck(Endpoint& endpoint)
            : timer(endpoint.ia().reactor, [&endpoint] { endpoint.check_for_stall(); }) {}

        Timer timer;
        // These are under the control lock, and hold what the last check saw.
        uint64_t finished = 0;
        uint64_t progress = 0;
        uint32_t unchanged_checks = 0;
    };

    // Remembers when report() first saw a wait, which ends when its queue finishes something.
    struct SeenWait {
        Clock::duration age(bool waits, uint64_t now_finished, Clock::time_point began_by) noexcept;

        uint64_t finished = 0;
        Clock::time_point since = Clock::time_point::max();
    };

    void established(const Path& path, Bytes private_data) noexcept override;
    void closed(CloseReason reason, Bytes reject_data) noexcept override;
    bool holds_shared_receives(uint32_t count) noexcept override;

    // These pairs pass a WorkRequest's fields in registers. If the slow path took the structure,
    // the compiler would build it on the fast path too.
    struct CountAndFlags {
        DAT_COUNT count;
        DAT_COMPLETION_FLAGS flags;
    };
    struct OpcodeAndImmediate {
        Opcode opcode;
        uint32_t immediate;
    };
    [[gnu::noinline]] DAT_RETURN post_slow(CountAndFlags list, const DAT_LMR_TRIPLET* first,
                                           DAT_DTO_COOKIE context, OpcodeAndImmediate operation,
                                           const Operands* operands) noexcept;
    [[gnu::noinline]] DAT_RETURN post_receive_slow(DAT_COUNT count, const DAT_LMR_TRIPLET* first,
                                                   DAT_DTO_COOKIE context,
                                                   DAT_COMPLETION_FLAGS flags) noexcept;
    void begin_attempt(std::unique_ptr<Channel> channel, DAT_EP_STATE state) noexcept;
    void on_deadline() noexcept;
    void start_stall_check() noexcept;
    void check_for_stall() noexcept;

    // These need `lock`.
    void set_state(DAT_EP_STATE state) noexcept;
    void prepare(Cookie& cookie, const WorkRequest& request, uint32_t length) noexcept;
    void prepare_receive(Cookie& cookie, uint32_t length, DAT_DTO_COOKIE context,
                         DAT_COMPLETION_FLAGS flags) noexcept;
    DAT_RETURN dispatch(Cookie& cookie, Segments segments, const Operands* operands) noexcept;
    DAT_RETURN dispatch_receive(Cookie& cookie, Segments segments) noexcept;
    // These finish a post that the transport's fast path declined, and release `lock`.
    DAT_RETURN dispatch_and_leave(Cookie& cookie, const DAT_LMR_TRIPLET& segment,
                                  const Operands* operands) noexcept;
    DAT_RETURN dispatch_receive_and_leave(Cookie& cookie, const DAT_LMR_TRIPLET& segment) noexcept;
    void move_early_receives(CookiePool& pool);
    void flush_early_receives() noexcept;
    void post_connection_event(DAT_EVENT_NUMBER number, Bytes private_data) noexcept;
    uint32_t receives_held() const noexcept;
    uint64_t progress() const noexcept;
    bool within_watermarks(uint32_t held) noexcept;

    Channel* request_channel_ = nullptr;  // while connected
    // A request may take the fast path if it is no longer than the first, and a receive if it is
    // longer than the second. While that path is disabled, no length is.
    uint32_t longest_fast_request_ = 0;
    uint32_t fast_receive_floor_ = UINT32_MAX;
    CookiePool* request_pool_ = nullptr;
    CookiePool* receive_pool_ = nullptr;
    uint32_t longest_request_;
    // DAT_COMPLETION_UNSIGNALLED_FLAG where the attributes allow it, else 0.
    uint8_t unsignalled_requests_ = 0;
    uint8_t unsignalled_receives_ = 0;
    Relaxed<DAT_EP_STATE> state_{DAT_EP_STATE_UNCONNECTED};
    Relaxed<uint64_t> requests_posted_;
    WorkQueue::Totals receives_posted_;

    EndpointConfig config_;
    Pool request_cookies_;
    Pool receive_cookies_;
    Fifo<Cookie> early_receives_;  // posted before the endpoint has a channel
    DAT_COUNT soft_watermark_ = DAT_WATERMARK_INFINITE;
    DAT_COUNT hard_watermark_ = DAT_WATERMARK_INFINITE;

    // The connection events are allocated before an attempt begins, so that they cannot be lost.
    std::array<std::unique_ptr<ControlEvent>, 2> control_events_;
    Timer deadline_;
    uint64_t progress_at_deadline_ = 0;
    std::unique_ptr<StallCheck> stall_check_;  // only with DAPL_STALL_TIMEOUT_MS
    bool aborted_ = false;  // under the control lock; closed() may be yet to come
    bool active_ = false;
    DAT_CONN_QUAL qualifier_ = 0;
    Path path_;
    DAT_NAMED_ATTR link_attribute_{};
    std::array<std::byte, max_private_data> private_data_;  // the consumer reads it from the event
    std::unique_ptr<Channel> channel_;

    const uint64_t number_ = ia().created(handle_type) + 1;
    SeenWait request_wait_;
    SeenWait arrival_wait_;
};

}  // namespace dapple
