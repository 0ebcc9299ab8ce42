// The calls on an EVD.
#include "provider/core/calls/entry.hpp"
#include "provider/core/cno.hpp"
#include "provider/core/evd.hpp"
#include "provider/core/open_adapters.hpp"

namespace dapple {
namespace {

DAT_RETURN evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold,
                    DAT_EVENT* event, DAT_COUNT* more) {
    Evd* const evd = called_as<Evd>(handle);
    if (evd == nullptr) return invalid_handle<Evd>();
    if (threshold < 1 || static_cast<uint32_t>(threshold) > evd->length()) return bad_argument(3);
    if (event == nullptr) return bad_argument(4);
    if (more == nullptr) return bad_argument(5);
    return evd->wait(timeout, static_cast<uint32_t>(threshold), *event, *more);
}

DAT_RETURN evd_create(DAT_IA_HANDLE handle, DAT_COUNT length, DAT_CNO_HANDLE cno_handle,
                      DAT_EVD_FLAGS flags, DAT_EVD_HANDLE* out) {
    return control_call<Ia>("dat_evd_create", handle, [&](Ia& ia) {
        constexpr int streams =
            DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG | DAT_EVD_EXTENSION_BASE;
        Cno* const cno = ia.optional_object<Cno>(cno_handle);
        require(flags != 0 && (flags & ~streams) == 0, bad_argument(4));
        require(out != nullptr, bad_argument(5));
        Evd& evd = ia.create<Evd>(length, flags);
        try {
            evd.set_cno(cno);
        } catch (...) {
            ia.destroy(evd);
            throw;
        }
        *out = evd.handle();
    });
}

DAT_RETURN evd_free(DAT_EVD_HANDLE handle) {
    return control_call<Evd>("dat_evd_free", handle, [](Evd& evd) {
        require(!OpenAdapters::report_to(evd),
                error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_ASYNC));
        require(!evd.in_use(), error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE));
        require(!evd.has_waiter(), error(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER));
        evd.refuse_queued_requests();
        evd.ia().destroy(evd);
    });
}

DAT_RETURN evd_query(DAT_EVD_HANDLE handle, DAT_EVD_PARAM_MASK /*mask*/, DAT_EVD_PARAM* out) {
    return query_call<Evd>("dat_evd_query", handle, out);
}

DAT_RETURN evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno) {
    return control_call<Evd>("dat_evd_modify_cno", handle,
                             [&](Evd& evd) { evd.set_cno(evd.ia().optional_object<Cno>(cno)); });
}

DAT_RETURN evd_enable(DAT_EVD_HANDLE handle) {
    return control_call<Evd>("dat_evd_enable", handle, [](Evd& evd) { evd.set_enabled(true); });
}

DAT_RETURN evd_disable(DAT_EVD_HANDLE handle) {
    return control_call<Evd>("dat_evd_disable", handle, [](Evd& evd) { evd.set_enabled(false); });
}

DAT_RETURN evd_set_unwaitable(DAT_EVD_HANDLE handle) {
    return control_call<Evd>("dat_evd_set_unwaitable", handle,
                             [](Evd& evd) { evd.set_waitable(false); });
}

DAT_RETURN evd_clear_unwaitable(DAT_EVD_HANDLE handle) {
    return control_call<Evd>("dat_evd_clear_unwaitable", handle,
                             [](Evd& evd) { evd.set_waitable(true); });
}

DAT_RETURN evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT length) {
    return control_call<Evd>("dat_evd_resize", handle, [&](Evd& evd) { evd.resize(length); });
}

// The control lock keeps the EVD alive even if its consumer, woken by the event, tries to free it
// at once.
DAT_RETURN evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT* event) {
    return control_call<Evd>("dat_evd_post_se", handle, [&](Evd& evd) {
        require(event != nullptr && event->event_number == DAT_SOFTWARE_EVENT, bad_argument(2));
        evd.post_software(*event);
    });
}

}  // namespace

void install_evd_calls(DAT_PROVIDER& table) noexcept {
    table.evd_create_func = evd_create;
    table.evd_query_func = evd_query;
    table.evd_modify_cno_func = evd_modify_cno;
    table.evd_enable_func = evd_enable;
    table.evd_disable_func = evd_disable;
    table.evd_wait_func = evd_wait;
    table.evd_resize_func = evd_resize;
    table.evd_post_se_func = evd_post_se;
    table.evd_free_func = evd_free;
    table.evd_set_unwaitable_func = evd_set_unwaitable;
    table.evd_clear_unwaitable_func = evd_clear_unwaitable;
}

}  // namespace dapple
