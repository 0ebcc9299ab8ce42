#include "provider/core/ia.hpp"

#include <dat2/dat_registry.h>

#include "dat/common/settings.hpp"
#include "provider/core/calls/entry.hpp"
#include "provider/core/cno.hpp"
#include "provider/core/cr.hpp"
#include "provider/core/endpoint.hpp"
#include "provider/core/evd.hpp"
#include "provider/core/open_adapters.hpp"

namespace dapple {
namespace {

// Each type comes before those that it depends on.
constexpr std::array teardown_order = {
    DAT_HANDLE_TYPE_PSP, DAT_HANDLE_TYPE_RSP, DAT_HANDLE_TYPE_CSP, DAT_HANDLE_TYPE_CR,
    DAT_HANDLE_TYPE_EP,  DAT_HANDLE_TYPE_RMR, DAT_HANDLE_TYPE_SRQ, DAT_HANDLE_TYPE_LMR,
    DAT_HANDLE_TYPE_EVD, DAT_HANDLE_TYPE_CNO, DAT_HANDLE_TYPE_PZ};

Ia::Settings read_settings() {
    return {
        .wait_spin = std::chrono::microseconds(settings::read_number(settings::wait_spin_us)),
        .close_timeout = settings::read_milliseconds(settings::close_timeout_ms),
        .peer_timeout = settings::read_milliseconds(settings::peer_timeout_ms),
        .stall_timeout = settings::read_milliseconds(settings::stall_timeout_ms),
        .type_of_service = static_cast<uint8_t>(settings::read_number(settings::cm_tos)),
        .print_counters = settings::read_text(settings::print_counters) == "on",
    };
}

struct Limit {
    uint32_t max;
    const char* objects;
    DAT_RETURN_SUBTYPE resource;
};

Limit limit_of(const Capabilities& can, DAT_HANDLE_TYPE kind) {
    switch (kind) {
        case DAT_HANDLE_TYPE_EP: return {can.endpoints, "endpoints", DAT_RESOURCE_TEP};
        case DAT_HANDLE_TYPE_EVD: return {can.dispatchers, "EVDs", DAT_RESOURCE_TEVD};
        case DAT_HANDLE_TYPE_PZ: return {can.zones, "PZs", DAT_RESOURCE_PROTECTION_DOMAIN};
        case DAT_HANDLE_TYPE_LMR: return {can.regions, "LMRs", DAT_RESOURCE_MEMORY_REGION};
        case DAT_HANDLE_TYPE_RMR: return {can.windows, "RMRs", DAT_RESOURCE_MEMORY_REGION};
        case DAT_HANDLE_TYPE_SRQ: return {can.shared_queues, "SRQs", DAT_RESOURCE_SRQ};
        default: return {UINT32_MAX, "objects of this type", DAT_RESOURCE_MEMORY};
    }
}

}  // namespace

Object::Object(Ia& ia, DAT_HANDLE_TYPE kind) noexcept : Handle{ia.table, kind}, ia_(ia) {}

Ia::Ia(const Registration& registration)
    : Handle{&table_, handle_type},
      table_(registration.table),
      name_(registration.info.ia_name),
      info_(registration.info),
      extension_(registration.spec.extension),
      settings_(read_settings()) {
    table_.device_name = name_.c_str();
}

Ia& Ia::open(const Registration& registration, DAT_COUNT async_length, DAT_EVD_HANDLE& async_evd) {
    OpenAdapters::watch_for_forks();
    std::unique_ptr<Ia> ia(new Ia(registration));
    {
        const ControlLock control(ia->reactor);
        ia->transport_ = registration.spec.open_transport(*ia, registration.parameters);
        ia->capabilities_ = &ia->transport_->capabilities();
        ia->address_ = ia->transport_->address();
        ia->service_ = ia->extension_.open_service(*ia);
        ia->describe();
        ia->inspector_ = ia->extension_.open_inspector(*ia);
        if (async_evd == nullptr) {
            require(async_length >= 0, bad_argument(2));
            ia->own_async_evd_ = &ia->create<Evd>(std::max(async_length, 1), DAT_EVD_ASYNC_FLAG);
        }
    }
    settings::warn_of_unread();
    BiasedLock::enable_bias();
    Transport& transport = *ia->transport_;
    ia->reactor.start(
        [&] {
            ia->thread_policy.apply();
            transport.thread_started();
        },
        [&] { transport.thread_stopping(); });
    OpenAdapters::add(*ia, async_evd != nullptr ? async_evd : ia->own_async_evd_->handle());
    async_evd = ia->async_evd()->handle();
    return *ia.release();
}

Ia::~Ia() {
    OpenAdapters::remove(*this);
    {
        const ControlLock control(reactor);
        inspector_.reset();
        for (const DAT_HANDLE_TYPE kind : teardown_order) {
            if (kind == DAT_HANDLE_TYPE_EP) abort_connections();
            while (!objects_[kind].empty()) destroy(*objects_[kind].back());
        }
        allocations.clear();
    }
    reactor.stop();
    const ControlLock control(reactor);
    service_.reset();
    transport_.reset();
    log::flush_repeats();
}

// Every connection is aborted before any is waited for, so that a slow one keeps no other running.
void Ia::abort_connections() noexcept {
    for (const auto& endpoint : objects_[DAT_HANDLE_TYPE_EP]) {
        static_cast<Endpoint&>(*endpoint).abort(CloseReason::disconnected);
    }
}

void Ia::close(DAT_CLOSE_FLAGS flags) {
    require(flags == DAT_CLOSE_ABRUPT_FLAG || flags == DAT_CLOSE_GRACEFUL_FLAG, bad_argument(2));
    std::vector<Thread> agents;
    {
        const ControlLock control(reactor);
        Claim::wait_for_all(*this);
        require(flags == DAT_CLOSE_ABRUPT_FLAG || !has_consumer_objects(),
                error(DAT_INVALID_STATE, DAT_INVALID_STATE_IA_IN_USE));
        for (const auto& cno : objects_[DAT_HANDLE_TYPE_CNO]) {
            static_cast<Cno&>(*cno).refuse_own_agent();
        }
        // An agent could otherwise free an EVD while shut_down() has released the control lock.
        std::vector<Use<Evd>> evds;
        for (const auto& evd : objects_[DAT_HANDLE_TYPE_EVD]) {
            evds.emplace_back(static_cast<Evd*>(evd.get()));
        }
        agents.reserve(objects_[DAT_HANDLE_TYPE_CNO].size());
        extension_.closing(*this);
        for (const Use<Evd>& evd : evds) evd->shut_down();
        for (const auto& cno : objects_[DAT_HANDLE_TYPE_CNO]) {
            agents.push_back(static_cast<Cno&>(*cno).shut_down(Cno::PendingAgent::call));
        }
    }
    // An agent may be inside a DAT call, waiting for the control lock.
    for (Thread& agent : agents) agent.join();
    delete this;
}

// Pending requests, and the endpoints created for them, do not count: the IA destroys them itself.
bool Ia::has_consumer_objects() const noexcept {
    if (own_async_evd_ != nullptr && OpenAdapters::report_to(*own_async_evd_, this)) return true;
    size_t count = 0;
    for (const Objects& of_type : objects_) count += of_type.size();
    for (const auto& request : objects_[DAT_HANDLE_TYPE_CR]) {
        count -= static_cast<const Cr&>(*request).owns_endpoint() ? 2 : 1;
    }
    return count != (own_async_evd_ != nullptr ? 1 : 0);
}

DAT_IA_HANDLE Ia::consumer_handle() noexcept {
    // An IA from an open query has no index: its consumer holds the pointer.
    DAT_IA_HANDLE index = nullptr;
    return dats_get_ia_handle(handle(), &index) == DAT_SUCCESS ? index : handle();
}

Evd* Ia::async_evd() noexcept {
    const std::lock_guard guard(async_lock_);
    return async_evd_;
}

void Ia::set_async_evd(Evd* evd) noexcept {
    const std::lock_guard guard(async_lock_);
    async_evd_ = evd;
}

void Ia::report(DAT_EVENT_NUMBER event, DAT_HANDLE subject, DAT_COUNT reason) noexcept {
    DAT_HANDLE named = subject != nullptr ? subject : consumer_handle();
    const std::lock_guard guard(async_lock_);
    counters.add(AdapterCounter::async_events);
    if (event == DAT_ASYNC_ERROR_EP_BROKEN) counters.add(AdapterCounter::async_endpoint_events);
    if (event == DAT_ASYNC_ERROR_EVD_OVERFLOW) counters.add(AdapterCounter::async_overflow_events);
    if (async_evd_ != nullptr) async_evd_->post_async(event, named, reason);
}

void Ia::check_room(DAT_HANDLE_TYPE kind) const {
    const Limit limit = limit_of(capabilities(), kind);
    if (objects_[kind].size() >= limit.max) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, limit.resource), "%s allows %u %s, and has them all",
             name_.c_str(), limit.max, limit.objects);
    }
}

Object& Ia::adopt(Objects& place) noexcept {
    Object& object = *place.front();
    object.position_ = place.begin();
    objects_[object.type].splice(objects_[object.type].end(), place);
    ++created_[object.type];
    return object;
}

void Ia::destroy(Object& object) noexcept {
    abandoned.remove(object);
    // The object is unlinked first, since its destructor may destroy other objects.
    Objects doomed;
    doomed.splice(doomed.end(), objects_[object.type], object.position_);
}

void Ia::retire(std::list<CookiePool>& pool) noexcept {
    retired_pools_.splice(retired_pools_.begin(), pool);
    // Checking a few pools on each call frees them as fast as they are retired, at a constant cost.
    constexpr int checks = 4;
    for (int check = 0; check < checks && !retired_pools_.empty(); ++check) {
        if (retired_pools_.front().in_use() == 0) {
            retired_pools_.pop_front();
        } else {
            retired_pools_.splice(retired_pools_.end(), retired_pools_, retired_pools_.begin());
        }
    }
}

}  // namespace dapple
