#include "provider/core/abandoned.hpp"

#include <algorithm>

#include "provider/core/calls/entry.hpp"
#include "provider/core/cno.hpp"
#include "provider/core/endpoint.hpp"
#include "provider/core/memory/lmr.hpp"
#include "provider/core/open_adapters.hpp"

namespace dapple {
namespace {

bool is_unused(Object* object) noexcept {
    if (object->in_use() || Claim::exists(object->ia(), *object)) return false;
    switch (object->type) {
        case Evd::handle_type: return !OpenAdapters::report_to(static_cast<Evd&>(*object));
        case Cno::handle_type: return static_cast<Cno&>(*object).idle();
        case Endpoint::handle_type: return !static_cast<Endpoint&>(*object).held_for_request();
        default: return true;
    }
}

template <typename T>
DAT_RETURN free_later(DAT_HANDLE handle) {
    return control_call<T>("dapple_abandon", handle, [](T& object) {
        if constexpr (std::is_same_v<T, Evd>) object.shut_down();
        if constexpr (std::is_same_v<T, Cno>) object.stop();
        object.ia().abandoned.add(object);
    });
}

}  // namespace

void Abandoned::add(Object& object) {
    remove(object);
    objects_.push_back(&object);
}

void Abandoned::free_unused(Ia& ia) noexcept {
    // Freeing one object may leave another unused, so each search starts afresh.
    for (;;) {
        const auto found = std::ranges::find_if(objects_, is_unused);
        if (found == objects_.end()) return;
        Object& object = **found;
        if (Evd* const evd = called_as<Evd>(object.handle())) evd->refuse_queued_requests();
        ia.destroy(object);
    }
}

DAT_RETURN abandon(DAT_HANDLE handle) {
    switch (static_cast<Handle*>(handle)->type) {
        case Pz::handle_type: return free_later<Pz>(handle);
        case Evd::handle_type: return free_later<Evd>(handle);
        case Cno::handle_type: return free_later<Cno>(handle);
        case Srq::handle_type: return free_later<Srq>(handle);
        case Endpoint::handle_type: return free_later<Endpoint>(handle);
        default:
            return control_call<Lmr>("dapple_abandon", handle, [](Lmr& lmr) {
                lmr.unbind_and_revoke();
                lmr.ia().destroy(lmr);
            });
    }
}

}  // namespace dapple
