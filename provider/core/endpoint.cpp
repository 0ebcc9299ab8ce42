// An endpoint's configuration and queues.
#include "provider/core/endpoint.hpp"

#include <dat2/dapple.h>

#include <algorithm>

namespace dapple {
namespace {

bool exceeds(uint32_t held, DAT_COUNT watermark) {
    return watermark != DAT_WATERMARK_INFINITE && held > static_cast<uint32_t>(watermark);
}

}  // namespace

uint32_t EndpointConfig::receive_depth() const noexcept {
    return receive_evd && !srq ? attributes.max_recv_dtos : 0;
}

uint32_t EndpointConfig::request_depth() const noexcept {
    return request_evd ? attributes.max_request_dtos : 0;
}

uint32_t EndpointConfig::receive_segments() const noexcept {
    return std::max(attributes.max_recv_iov, 1);
}

// Programs leave the RDMA limits at zero and use RDMA all the same.
uint32_t EndpointConfig::request_segments() const noexcept {
    return std::max({attributes.max_request_iov, attributes.max_rdma_read_iov,
                     attributes.max_rdma_write_iov, 1});
}

DAT_EP_ATTR default_endpoint_attributes(const Capabilities& can) noexcept {
    const auto at_most = [](uint32_t preferred, uint32_t limit) {
        return static_cast<DAT_COUNT>(std::min(preferred, limit));
    };
    DAT_EP_ATTR out{};
    out.service_type = DAT_SERVICE_TYPE_RC;
    out.max_message_size = out.max_rdma_size = std::min(uint32_t{1} << 31, can.message_size);
    out.recv_completion_flags = out.request_completion_flags = DAT_COMPLETION_EVD_THRESHOLD_FLAG;
    out.max_recv_dtos = out.max_request_dtos = at_most(16, can.queue_depth);
    out.max_recv_iov = out.max_request_iov = out.max_rdma_write_iov = at_most(4, can.segments);
    out.max_rdma_read_iov = at_most(4, can.read_segments);
    out.max_rdma_read_in = at_most(4, can.reads_in);
    out.max_rdma_read_out = at_most(4, can.reads_out);
    out.srq_soft_hw = DAT_HW_DEFAULT;
    return out;
}

Endpoint::Endpoint(Ia& owner, const EndpointConfig& config)
    : Object(owner, handle_type),
      longest_request_(owner.capabilities().message_size),
      deadline_(owner.reactor, [this] { on_deadline(); }) {
    reconfigure(config);
}

Endpoint::~Endpoint() {
    abort_and_wait(CloseReason::disconnected);
    channel_.reset();
    {
        const auto guard = wait_for_lock(ia().reactor, lock);
        flush_early_receives();
    }
    if (config_.srq) config_.srq->account(receives.finished());
    ia().traffic.add(counters);
    add_work_to(ia().retired_work);
    ia().retire(request_cookies_);
    ia().retire(receive_cookies_);
}

// Fresh pools also give the endpoint its whole depth again, however many events are still queued.
void Endpoint::reconfigure(const EndpointConfig& config) {
    const Service* const service = ia().service();
    require(!config.connectionless() || (service != nullptr && !config.srq &&
                                         service->type() == config.attributes.service_type),
            error(DAT_MODEL_NOT_SUPPORTED));
    const Capabilities& can = ia().capabilities();
    Pool request_cookies;
    Pool receive_cookies;
    request_cookies.emplace_back(CookiePool::Shape{
        config.request_depth(), config.request_segments(), can.request_scratch, false});
    receive_cookies.emplace_back(CookiePool::Shape{
        config.receive_depth(), config.receive_segments(), can.receive_scratch, false});
    {
        const std::lock_guard guard(lock);
        move_early_receives(receive_cookies.front());
        config_ = config;
        std::swap(request_cookies_, request_cookies);
        std::swap(receive_cookies_, receive_cookies);
        request_pool_ = &request_cookies_.front();
        receive_pool_ = &receive_cookies_.front();

        const DAT_EP_ATTR& wanted = config.attributes;
        unsignalled_requests_ = wanted.request_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG;
        unsignalled_receives_ = wanted.recv_completion_flags & DAT_COMPLETION_UNSIGNALLED_FLAG;
        requests.configure(handle(), config.request_evd.get(), false);
        receives.configure(
            handle(), config.receive_evd.get(),
            (wanted.recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG) != 0);
        // Zero is what a cleared structure holds, and means that no mark was asked for.
        if (config.srq && wanted.srq_soft_hw > 0) soft_watermark_ = wanted.srq_soft_hw;
    }
    ia().retire(request_cookies);
    ia().retire(receive_cookies);
}

// Moves the early receives to `pool`. Fails, with nothing moved, if they do not fit.
void Endpoint::move_early_receives(CookiePool& pool) {
    uint32_t count = 0;
    for (const EventNode* node = early_receives_.front(); node != nullptr; node = node->next) {
        const auto& cookie = static_cast<const Cookie&>(*node);
        require(++count <= pool.depth() && cookie.segment_count <= pool.segments(),
                error(DAT_INVALID_STATE, DAT_INVALID_STATE_EP_EVD_RECV));
    }
    for (Fifo<Cookie> early = std::exchange(early_receives_, {}); !early.empty();) {
        Cookie& old = early.pop();
        Cookie& moved = *pool.take();
        moved.prepare(old.opcode, old.flags, old.notifies, old.length, old.context);
        moved.keep(old.kept());
        early_receives_.push(moved);
        old.pool->put_back(old);
    }
}

void Endpoint::flush_early_receives() noexcept {
    while (!early_receives_.empty()) {
        receives.fail(early_receives_.pop(), DAT_DTO_ERR_FLUSHED, nullptr);
    }
}

uint32_t Endpoint::receives_held() const noexcept {
    if (!config_.srq)
        return static_cast<uint32_t>(receives_posted_.operations - receives.finished());
    return channel_ ? channel_->shared_receives_held() : 0;
}

Endpoint::Status Endpoint::status() noexcept {
    std::unique_lock guard(lock);
    // A program may poll with this call alone.
    const std::array evds = {config_.receive_evd.get(), config_.request_evd.get()};
    if (request_channel_ != nullptr) {
        guard.unlock();
        for (Evd* evd : evds) {
            if (evd != nullptr) evd->collect();
        }
        guard.lock();
    }
    return {state_, receives_held(), requests_posted_ - requests.finished()};
}

void Endpoint::add_work_to(WorkTotals& sum) const noexcept {
    requests.add_to(sum);
    receives.add_to(sum);
    sum.receives_posted.operations += receives_posted_.operations;
    sum.receives_posted.bytes += receives_posted_.bytes;
}

bool Endpoint::holds_shared_receives(uint32_t count) noexcept { return within_watermarks(count); }

bool Endpoint::within_watermarks(uint32_t held) noexcept {
    if (exceeds(held, soft_watermark_)) {
        soft_watermark_ = DAT_WATERMARK_INFINITE;
        ia().report(DAPPLE_ASYNC_WATERMARK, handle(), DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
    }
    return !exceeds(held, hard_watermark_);
}

void Endpoint::set_watermarks(DAT_COUNT soft, DAT_COUNT hard) {
    require(soft >= DAT_WATERMARK_INFINITE, bad_argument(2));
    require(hard >= DAT_WATERMARK_INFINITE, bad_argument(3));
    require(ia().capabilities().high_watermark, error(DAT_MODEL_NOT_SUPPORTED));
    {
        const auto guard = wait_for_lock(ia().reactor, lock);
        soft_watermark_ = config_.attributes.srq_soft_hw = soft;
        hard_watermark_ = hard;
        set_state(state_);
        if (within_watermarks(receives_held()) || state_ != DAT_EP_STATE_CONNECTED) return;
    }
    abort_and_wait(CloseReason::broken);
}

DAT_EP_PARAM Endpoint::parameters() noexcept {
    DAT_EP_PARAM out{};
    out.ia_handle = ia().consumer_handle();
    const auto guard = wait_for_lock(ia().reactor, lock);
    out.ep_state = state_;
    out.comm = {ia().address()->sa_family, SOCK_STREAM, IPPROTO_TCP};
    out.local_ia_address_ptr = ia().address();
    out.remote_ia_address_ptr = path_.remote.get();
    out.local_port_qual = active_ ? path_.local.port() : qualifier_;
    out.remote_port_qual = active_ ? qualifier_ : path_.remote.port();
    out.pz_handle = config_.pz.handle();
    out.recv_evd_handle = config_.receive_evd.handle();
    out.request_evd_handle = config_.request_evd.handle();
    out.connect_evd_handle = config_.connect_evd ? config_.connect_evd->handle() : nullptr;
    out.srq_handle = config_.srq.handle();
    out.ep_attr = config_.attributes;
    if (*path_.link != '\0') {
        link_attribute_ = {DAPPLE_ATTR_LINK, path_.link};
        out.ep_attr.ep_transport_specific_count = 1;
        out.ep_attr.ep_transport_specific = &link_attribute_;
    }
    return out;
}

}  // namespace dapple
