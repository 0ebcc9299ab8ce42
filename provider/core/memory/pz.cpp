#include "provider/core/memory/pz.hpp"

#include "provider/core/calls/entry.hpp"

namespace dapple {
namespace {

DAT_RETURN pz_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE* out) {
    return control_call<Ia>("dat_pz_create", handle, [&](Ia& ia) {
        require(out != nullptr, bad_argument(2));
        *out = ia.create<Pz>().handle();
    });
}

DAT_RETURN pz_query(DAT_PZ_HANDLE handle, DAT_PZ_PARAM_MASK /*mask*/, DAT_PZ_PARAM* out) {
    return query_call<Pz>("dat_pz_query", handle, out);
}

DAT_RETURN pz_free(DAT_PZ_HANDLE handle) {
    return control_call<Pz>("dat_pz_free", handle, [](Pz& pz) {
        require(!pz.in_use(), error(DAT_INVALID_STATE, DAT_INVALID_STATE_PZ_IN_USE));
        pz.ia().destroy(pz);
    });
}

}  // namespace

void install_pz_calls(DAT_PROVIDER& table) noexcept {
    table.pz_create_func = pz_create;
    table.pz_query_func = pz_query;
    table.pz_free_func = pz_free;
}

}  // namespace dapple
