#include "provider/core/evd.hpp"

#include <sched.h>

#include "provider/core/cno.hpp"
#include "provider/core/cr.hpp"
#include "provider/core/evd_take.hpp"

namespace dapple {
namespace {

constexpr int completion_streams = DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG;

DAT_DTOS standard_operation(Opcode opcode) {
    if (is_plain(opcode)) return static_cast<DAT_DTOS>(opcode);
    return opcode == Opcode::receive_invalidate ? DAT_DTO_RECEIVE_WITH_INVALIDATE : DAT_DTO_SEND;
}

uint32_t checked_length(const Ia& ia, DAT_COUNT length) {
    require(length > 0, bad_argument(2));
    if (static_cast<uint32_t>(length) > ia.capabilities().dispatcher_length) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_TEVD),
             "an EVD of %d events asked; the limit is %u", length,
             ia.capabilities().dispatcher_length);
    }
    return static_cast<uint32_t>(length);
}

}  // namespace

void SharedEvd::post(std::unique_ptr<ControlEvent> control_event) noexcept {
    const std::lock_guard guard(lock_);
    if (evd_ != nullptr) evd_->post(std::move(control_event));
}

DAT_EVD_HANDLE SharedEvd::handle() noexcept {
    const std::lock_guard guard(lock_);
    return evd_ != nullptr ? evd_->handle() : nullptr;
}

Evd::Evd(Ia& owner, DAT_COUNT length, DAT_EVD_FLAGS flags)
    : Object(owner, handle_type),
      flags_(flags),
      length_(checked_length(owner, length)),
      spin_(owner.settings().wait_spin) {
    if (takes(DAT_EVD_CONNECTION_FLAG)) shared_ = std::make_shared<SharedEvd>(*this);
    if (takes(completion_streams)) set_source(owner.transport().create_source(*this));
    if (flags != DAT_EVD_ASYNC_FLAG) owner.wake_pool().reserve();
    update_fast_path();
}

Evd::~Evd() {
    if (shared_) {
        const std::lock_guard guard(shared_->lock_);
        shared_->evd_ = nullptr;
    }
    const std::lock_guard guard(lock());
    if (cno_ != nullptr) cno_->detach(*this);
    merge_pushed();
    for (DAT_EVENT ignored; size() != 0;) take(ignored);
}

void Evd::update_fast_path() noexcept {
    fast_path_ = takes(DAT_EVD_DTO_FLAG) && cno_ == nullptr && !waiting_;
}

DAT_RETURN Evd::dequeue_slow(DAT_EVENT& event) noexcept {
    lock().lock_last();
    std::unique_lock guard(lock(), std::adopt_lock);
    if (waiting_) return error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER);
    lock().note_use();
    if (cno_ != nullptr && !cno_polling_ && source() != nullptr) {
        set_cno_polling(ia().capabilities().cno_polling && cno_->start_polling(*this));
    }
    const bool polled = empty();
    const bool yield = polled && poll();
    if (!empty()) {
        counters.add(DispatcherCounter::dequeues_found);
        if (polled) counters.add(DispatcherCounter::dequeues_polled);
        take(event);
        update_cno();
        return DAT_SUCCESS;
    }
    counters.add(DispatcherCounter::dequeues_empty);
    const DAT_RETURN code = takes(DAT_EVD_DTO_FLAG) ? dto_empty_code : error(DAT_QUEUE_EMPTY);
    guard.unlock();
    return yield ? yield_and_return(code) : code;
}

DAT_RETURN Evd::yield_and_return(DAT_RETURN code) noexcept {
    sched_yield();
    return code;
}

void Evd::describe_further(const Cookie& cookie, DAT_EVENT& event) const noexcept {
    if (cookie.opcode <= Opcode::send_invalidate) return;
    if (!is_standard(cookie.opcode)) return ia().extension().describe(cookie, event);
    auto& data = event.event_data;
    if (cookie.opcode == Opcode::receive_invalidate) {
        data.dto_completion_event_data.rmr_context = cookie.immediate;
        return;
    }
    const DAT_DTO_COMPLETION_STATUS status = data.dto_completion_event_data.status;
    std::memset(&data, 0, sizeof data);
    event.event_number = DAT_RMR_BIND_COMPLETION_EVENT;
    data.rmr_completion_event_data = {cookie.subject, cookie.context, status};
}

DAT_RETURN Evd::take_other_and_leave(DAT_EVENT& event) noexcept {
    counters.add(DispatcherCounter::dequeues_found);
    take_other(event);
    lock().leave();
    return DAT_SUCCESS;
}

void Evd::take_other(DAT_EVENT& event) noexcept {
    EventNode& node = pop();
    if (node.kind != EventNode::Kind::control_event) {
        auto& cookie = static_cast<Cookie&>(node);
        describe(cookie, standard_operation(cookie.opcode), event);
        describe_further(cookie, event);
        return cookie.pool->give_back(cookie);
    }
    const std::unique_ptr<ControlEvent> control_event(&static_cast<ControlEvent&>(node));
    event = control_event->event;
    event.evd_handle = handle();
    if (control_event->quota != nullptr) --*control_event->quota;
}

void Evd::collect() noexcept {
    append_batch([this] { poll(); });
}

void Evd::post_async(DAT_EVENT_NUMBER number, DAT_HANDLE subject, DAT_COUNT reason) noexcept {
    // The queue is bounded, since many programs never read their async EVD.
    const uint32_t limit = length() + overflow_allowance;
    const uint32_t queued = async_events_++;
    std::unique_ptr<ControlEvent> control_event(queued <= limit ? new (std::nothrow) ControlEvent
                                                                : nullptr);
    if (!control_event) {
        --async_events_;
        return;
    }
    control_event->quota = &async_events_;
    DAT_EVENT& event = control_event->event;
    if (queued < limit) {
        event.event_number = number;
        event.event_data.asynch_error_event_data = {subject, reason};
    } else {
        event.event_number = DAT_ASYNC_ERROR_EVD_OVERFLOW;
        event.event_data.asynch_error_event_data = {handle(), DAT_EVD_OVERFLOW_ERROR};
    }
    post(std::move(control_event));
}

void Evd::post_software(const DAT_EVENT& event) {
    require(software_events_ < length(), error(DAT_QUEUE_FULL));
    auto control_event = std::make_unique<ControlEvent>();
    control_event->event.event_number = DAT_SOFTWARE_EVENT;
    control_event->event.event_data.software_event_data = event.event_data.software_event_data;
    control_event->quota = &software_events_;
    ++software_events_;
    post(std::move(control_event));
}

void Evd::resize(DAT_COUNT length) {
    const uint32_t wanted = checked_length(ia(), length);
    const ControlReleased released(ia().reactor);
    append_batch([this] { merge_pushed(); });
    const std::lock_guard guard(lock());
    // The queue may hold more than its length, and growing must work then too.
    require(wanted >= length_ || wanted >= size(), error(DAT_INVALID_STATE));
    length_ = wanted;
}

void Evd::set_cno(Cno* cno) {
    if (cno == cno_) return;
    if (cno != nullptr) cno->attach(*this);
    try {
        if (source() != nullptr) source()->set_has_cno(cno != nullptr);
    } catch (...) {
        if (cno != nullptr) cno->detach(*this);
        throw;
    }
    const auto guard = wait_for_lock(ia().reactor, lock());
    Cno* previous = nullptr;
    {
        const std::lock_guard signal_guard(signal_lock_);
        previous = std::exchange(cno_, cno);
    }
    if (previous != nullptr) previous->detach(*this);
    set_cno_polling(false);
    arm_notify(cno != nullptr || waiting_);
    update_fast_path();
    update_cno();
}

void Evd::set_enabled(bool enabled) noexcept {
    const auto guard = wait_for_lock(ia().reactor, lock());
    {
        const std::lock_guard signal_guard(signal_lock_);
        enabled_ = enabled;
    }
    update_cno();
}

void Evd::update_cno() noexcept {
    if (cno_ == nullptr) return;
    merge_pushed();
    cno_->update(*this, enabled_ && !waiting_, size() != 0);
}

void Evd::set_cno_polling(bool polling) noexcept {
    if (std::exchange(cno_polling_, polling) != polling) source()->set_cno_polling(polling);
}

bool Evd::poll_for_cno(bool last) noexcept {
    const uint64_t before = notifications();
    lock().note_use();
    if (last) set_cno_polling(false);
    const bool yield = poll();
    if (notifications() != before) announce();
    return yield;
}

void Evd::announce() noexcept {
    // If the waiter leaves without this event, its update_cno() sees it.
    if (waiting_) return interrupt_sleep();
    const std::lock_guard guard(signal_lock_);
    if (cno_ != nullptr && enabled_) cno_->trigger(*this);
}

void Evd::refuse_queued_requests() noexcept {
    for (;;) {
        DAT_EVENT event;
        {
            const std::lock_guard guard(lock());
            merge_pushed();
            if (size() == 0) return;
            take(event);
        }
        const Service* const service = ia().service();
        if (event.event_number == DAT_CONNECTION_REQUEST_EVENT ||
            (service != nullptr && event.event_number == service->request_event())) {
            ia().destroy(*called_as<Cr>(event.event_data.cr_arrival_event_data.cr_handle));
        }
    }
}

DAT_EVD_PARAM Evd::parameters() noexcept {
    const auto guard = wait_for_lock(ia().reactor, lock());
    const int state = (enabled_ ? DAT_EVD_STATE_ENABLED : DAT_EVD_STATE_DISABLED) |
                      (waitable_ ? DAT_EVD_STATE_WAITABLE : DAT_EVD_STATE_UNWAITABLE);
    return {
        .ia_handle = ia().consumer_handle(),
        .evd_qlen = static_cast<DAT_COUNT>(length()),
        .evd_state = static_cast<DAT_EVD_STATE>(state),
        .cno_handle = cno_ != nullptr ? cno_->handle() : nullptr,
        .evd_flags = flags_,
    };
}

}  // namespace dapple
