// Endpoints, service points and shared receive queues.
#pragma once

#include <dat2/cxx/dispatcher.hpp>
#include <dat2/cxx/memory.hpp>

namespace dat {

// The local side of a post: no segment, one, or a contiguous range of them.
class Segments {
public:
    Segments() noexcept = default;
    Segments(const Local& one) noexcept : data_(&one), count_(1) {}
    template <std::convertible_to<std::span<const Local>> Range>
    Segments(const Range& range) noexcept
        : data_(std::ranges::data(range)),
          count_(static_cast<DAT_COUNT>(std::ranges::size(range))) {}

    // The C calls take a mutable pointer but only read through it.
    Local* data() const noexcept { return const_cast<Local*>(data_); }
    DAT_COUNT count() const noexcept { return count_; }

private:
    const Local* data_ = nullptr;
    DAT_COUNT count_ = 0;
};

// The last argument of every post: ep.send(data, {.cookie = 7, .flags = dat::suppress}).
struct Post {
    std::uint64_t cookie = 0;
    unsigned flags = 0;
    // If set, the outcome goes here and nothing is thrown. A full queue is insufficient_resources.
    std::error_code* error = nullptr;
};

inline constexpr unsigned suppress = DAT_COMPLETION_SUPPRESS_FLAG;
inline constexpr unsigned solicited = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
inline constexpr unsigned unsignalled = DAT_COMPLETION_UNSIGNALLED_FLAG;
inline constexpr unsigned fence = DAT_COMPLETION_BARRIER_FENCE_FLAG;

namespace detail {

inline DAT_DTO_COOKIE cookie(Post post) noexcept { return {.as_64 = post.cookie}; }
inline DAT_COMPLETION_FLAGS flags(Post post) noexcept {
    return static_cast<DAT_COMPLETION_FLAGS>(post.flags);
}
inline void posted(DAT_RETURN code, Post post, const char* call) {
    if (post.error != nullptr) {
        *post.error = return_error(code);
    } else {
        check(code, call);
    }
}

}  // namespace detail

class Srq : public Handle<dat_srq_free> {
public:
    Srq() noexcept = default;
    Srq(const Pz& pz, DAT_COUNT receives, DAT_COUNT segments = 1) {
        DAT_SRQ_ATTR attributes{receives, segments, DAT_SRQ_LW_DEFAULT};
        check(dat_srq_create(pz.ia(), pz.get(), &attributes, &handle_), "dat_srq_create");
    }

    void receive(Segments into, Post post = {}) const {
        detail::posted(dat_srq_post_recv(handle_, into.count(), into.data(), detail::cookie(post)),
                       post, "dat_srq_post_recv");
    }

    DAT_SRQ_PARAM parameters() const {
        DAT_SRQ_PARAM result{};
        check(dat_srq_query(handle_, DAT_SRQ_FIELD_ALL, &result), "dat_srq_query");
        return result;
    }
    // Asks for one AsyncEvent, DAPPLE_ASYNC_WATERMARK, when fewer than `receives` are left.
    void set_low_watermark(DAT_COUNT receives) const {
        check(dat_srq_set_lw(handle_, receives), "dat_srq_set_lw");
    }
};

// A public service point: connection requests for its qualifier arrive on `requests`.
class Psp : public Handle<dat_psp_free> {
public:
    Psp() noexcept = default;
    Psp(const Ia& ia, const Evd& requests, DAT_CONN_QUAL qualifier) : qualifier_(qualifier) {
        check(dat_psp_create(ia.get(), qualifier, requests.get(), DAT_PSP_CONSUMER_FLAG, &handle_),
              "dat_psp_create");
    }
    // Listens on any free qualifier.
    Psp(const Ia& ia, const Evd& requests) {
        check(dat_psp_create_any(ia.get(), &qualifier_, requests.get(), DAT_PSP_CONSUMER_FLAG,
                                 &handle_),
              "dat_psp_create_any");
    }

    DAT_CONN_QUAL qualifier() const noexcept { return qualifier_; }

private:
    DAT_CONN_QUAL qualifier_ = 0;
};

struct EpOptions {
    DAT_COUNT receives = 16;  // outstanding at once
    DAT_COUNT requests = 16;
    DAT_COUNT segments = 4;  // in one post
    DAT_COUNT reads = 4;     // RDMA reads and atomics on the wire, each way
    unsigned receive_flags = 0;
    unsigned request_flags = 0;
    bool datagram = false;
    DAT_SEG_LENGTH max_message_size = 0;  // a hint; 0 leaves it to the provider
    const Srq* srq = nullptr;
};

struct EpStatus {
    DAT_EP_STATE state;
    bool receives_idle;  // none is outstanding
    bool requests_idle;
};

class Ep : public Handle<dat_ep_free> {
public:
    Ep() noexcept = default;
    Ep(const Pz& pz, const Evd& transfers, const Evd& connections, const EpOptions& options = {})
        : Ep(pz, transfers, transfers, connections, options) {}
    Ep(const Pz& pz, const Evd& receives, const Evd& requests, const Evd& connections,
       const EpOptions& options = {}) {
        const DAT_EP_ATTR attributes = attributes_for(options);
        if (options.srq != nullptr) {
            check(dat_ep_create_with_srq(pz.ia(), pz.get(), receives.get(), requests.get(),
                                         connections.get(), options.srq->get(), &attributes,
                                         &handle_),
                  "dat_ep_create_with_srq");
        } else {
            check(dat_ep_create(pz.ia(), pz.get(), receives.get(), requests.get(),
                                connections.get(), &attributes, &handle_),
                  "dat_ep_create");
        }
    }

    // These three calls only start the operation. Its outcome is an event on the connection
    // dispatcher.
    void connect(const Address& peer, DAT_CONN_QUAL qualifier, PrivateData data = {},
                 Timeout timeout = std::chrono::seconds(30)) const {
        if (const auto all = peer.all(); all.size() > 1) {
            const DAT_RETURN code =
                dapple_connect_any(handle_, all.data(), static_cast<DAT_COUNT>(all.size()),
                                   qualifier, timeout.microseconds(), data.count(), data.pointer());
            // Other providers lack that call, and get the first address alone.
            if (return_error(code) != errc::not_implemented) return check(code, "dat_ep_connect");
        }
        check(dat_ep_connect(handle_, const_cast<sockaddr*>(&peer.get()), qualifier,
                             timeout.microseconds(), data.count(), data.pointer(),
                             DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG),
              "dat_ep_connect");
    }
    void accept(const ConnectionRequest& request, PrivateData data = {}) const {
        check(dat_cr_accept(request.cr, handle_, data.count(), data.pointer()), "dat_cr_accept");
    }
    void disconnect(DAT_CLOSE_FLAGS how = DAT_CLOSE_GRACEFUL_FLAG) const {
        check(dat_ep_disconnect(handle_, how), "dat_ep_disconnect");
    }

    void receive(Segments into, Post post = {}) const {
        detail::posted(dat_ep_post_recv(handle_, into.count(), into.data(), detail::cookie(post),
                                        detail::flags(post)),
                       post, "dat_ep_post_recv");
    }
    void send(Segments from, Post post = {}) const {
        detail::posted(dat_ep_post_send(handle_, from.count(), from.data(), detail::cookie(post),
                                        detail::flags(post)),
                       post, "dat_ep_post_send");
    }
    // A Send that also unbinds the peer's `window`, before its receive completes.
    void send_invalidate(Segments from, const Remote& window, Post post = {}) const {
        detail::posted(dat_ep_post_send_with_invalidate(handle_, from.count(), from.data(),
                                                        detail::cookie(post), detail::flags(post),
                                                        DAT_TRUE, window.rmr_context),
                       post, "dat_ep_post_send_with_invalidate");
    }
    void write(Segments from, const Remote& to, Post post = {}) const {
        detail::posted(dat_ep_post_rdma_write(handle_, from.count(), from.data(),
                                              detail::cookie(post), &to, detail::flags(post)),
                       post, "dat_ep_post_rdma_write");
    }
    void read(Segments into, const Remote& from, Post post = {}) const {
        detail::posted(dat_ep_post_rdma_read(handle_, into.count(), into.data(),
                                             detail::cookie(post), &from, detail::flags(post)),
                       post, "dat_ep_post_rdma_read");
    }
    void write_immediate(Segments from, const Remote& to, std::uint32_t immediate,
                         Post post = {}) const {
        detail::posted(
            dat_ib_post_rdma_write_immed(handle_, from.count(), from.data(), detail::cookie(post),
                                         &to, immediate, detail::flags(post)),
            post, "dat_ib_post_rdma_write_immed");
    }

    // `word` is 8 aligned bytes of the peer's memory. Its previous value is stored in `old`.
    void fetch_add(const Local& old, const Remote& word, std::uint64_t addend,
                   Post post = {}) const {
        detail::posted(dat_ib_post_fetch_and_add(handle_, addend, &old, detail::cookie(post), &word,
                                                 detail::flags(post)),
                       post, "dat_ib_post_fetch_and_add");
    }
    void compare_swap(const Local& old, const Remote& word, std::uint64_t expected,
                      std::uint64_t desired, Post post = {}) const {
        detail::posted(dat_ib_post_cmp_and_swap(handle_, expected, desired, &old,
                                                detail::cookie(post), &word, detail::flags(post)),
                       post, "dat_ib_post_cmp_and_swap");
    }

    // Binds `window` to `part` of `region`. The peer may use the result once the bind has
    // completed.
    Remote bind(const Rmr& window, const Lmr& region, const Local& part, Access access,
                Post post = {}) const {
        Remote result{part.virtual_address, part.segment_length, 0};
        detail::posted(
            dat_rmr_bind(window.get(), region.get(), &part, static_cast<DAT_MEM_PRIV_FLAGS>(access),
                         DAT_VA_TYPE_VA, handle_, detail::cookie(post), detail::flags(post),
                         &result.rmr_context),
            post, "dat_rmr_bind");
        return result;
    }
    // The window's key has stopped working by the time of the BindCompleted event.
    void unbind(const Rmr& window, Post post = {}) const { bind(window, {}, {}, Access{}, post); }

    // These are for datagram endpoints only.
    void send_to(Segments from, const DAT_IB_ADDR_HANDLE& peer, Post post = {}) const {
        detail::posted(dat_ib_post_send_ud(handle_, from.count(), from.data(), &peer,
                                           detail::cookie(post), detail::flags(post)),
                       post, "dat_ib_post_send_ud");
    }
    void free_address(DAT_IB_ADDR_HANDLE address) const {
        check(dat_ib_ud_ah_free(handle_, &address), "dat_ib_ud_ah_free");
    }
    void free_context(DAT_CONTEXT context) const {  // releases a connection event's private data
        check(dat_extension_op(handle_, DAT_IB_UD_CM_FREE_OP, context), "dat_ib_ud_cm_free");
    }

    DAT_EP_PARAM parameters() const {
        DAT_EP_PARAM result{};
        check(dat_ep_query(handle_, DAT_EP_FIELD_ALL, &result), "dat_ep_query");
        return result;
    }
    EpStatus status() const {
        DAT_EP_STATE state{};
        DAT_BOOLEAN receives_idle = DAT_FALSE;
        DAT_BOOLEAN requests_idle = DAT_FALSE;
        check(dat_ep_get_status(handle_, &state, &receives_idle, &requests_idle),
              "dat_ep_get_status");
        return {state, receives_idle != DAT_FALSE, requests_idle != DAT_FALSE};
    }
    // Holding more than `soft` receives gives one AsyncEvent, DAPPLE_ASYNC_WATERMARK. Holding more
    // than `hard` breaks the connection.
    void set_high_watermarks(DAT_COUNT soft, DAT_COUNT hard = DAT_WATERMARK_INFINITE) const {
        check(dat_ep_set_watermark(handle_, soft, hard), "dat_ep_set_watermark");
    }
    // Returns "shm", "tcp", "flow" or "verbs" once connected, if the provider reports its link.
    std::optional<std::string_view> link() const {
        const DAT_EP_ATTR all = parameters().ep_attr;
        return detail::find(all.ep_transport_specific, all.ep_transport_specific_count,
                            DAPPLE_ATTR_LINK);
    }

private:
    static DAT_EP_ATTR attributes_for(const EpOptions& options) noexcept {
        DAT_EP_ATTR result{};
        result.service_type = options.datagram
                                  ? static_cast<DAT_SERVICE_TYPE>(DAT_IB_SERVICE_TYPE_UD)
                                  : DAT_SERVICE_TYPE_RC;
        result.max_message_size = options.max_message_size;
        result.recv_completion_flags = static_cast<DAT_COMPLETION_FLAGS>(options.receive_flags);
        result.request_completion_flags = static_cast<DAT_COMPLETION_FLAGS>(options.request_flags);
        result.max_recv_dtos = options.receives;
        result.max_request_dtos = options.requests;
        result.max_recv_iov = result.max_request_iov = options.segments;
        if (!options.datagram) {
            result.max_rdma_read_in = result.max_rdma_read_out = options.reads;
            result.max_rdma_read_iov = result.max_rdma_write_iov = options.segments;
        }
        return result;
    }
};

}  // namespace dat
