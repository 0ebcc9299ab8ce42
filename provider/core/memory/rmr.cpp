#include "provider/core/memory/rmr.hpp"

#include "provider/core/calls/entry.hpp"
#include "provider/core/endpoint.hpp"

namespace dapple {

Rmr::Rmr(Ia& owner, Pz& pz, WindowScope scope)
    : Object(owner, handle_type),
      pz_(&pz),
      scope_(scope),
      window_(owner.transport().create_window(pz.zone(), scope)) {}

DAT_RMR_PARAM Rmr::parameters() const noexcept {
    DAT_RMR_PARAM out{};
    out.ia_handle = ia().consumer_handle();
    out.pz_handle = pz_.handle();
    out.rmr_scope = scope_ == WindowScope::endpoint ? DAT_RMR_SCOPE_EP : DAT_RMR_SCOPE_PZ;
    if (bound()) {
        out.lmr_triplet = {binding_.address, binding_.length, lmr_->region().local_key()};
        out.mem_priv = binding_.privileges;
        out.rmr_context = window_->key();
        out.va_type = binding_.zero_based ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA;
    }
    return out;
}

DAT_RMR_CONTEXT Rmr::bind(Lmr* lmr, const Binding& binding, Endpoint& endpoint,
                          DAT_RMR_COOKIE context, DAT_COMPLETION_FLAGS flags) {
    // The set's node is allocated first, so that recording a posted bind in the LMR cannot fail.
    std::set<Rmr*> membership{this};
    // The post may release the control lock while the window is on either LMR.
    const std::array pinned{Use<Lmr>(lmr_), Use<Lmr>(lmr)};
    if (!window_) window_ = ia().transport().create_window(pz_->zone(), scope_);

    if (!endpoint.post_bind(handle(), *window_, binding, context, flags)) return 0;
    forget_binding();
    if (lmr == nullptr) return 0;
    lmr_ = lmr;
    binding_ = binding;
    lmr->rmrs.merge(membership);
    by_remote_key_.emplace(ia().memory_by_remote_key, window_->key(), this);
    return window_->key();
}

void Rmr::forget_binding() noexcept {
    by_remote_key_.reset();
    if (lmr_ != nullptr) std::exchange(lmr_, nullptr)->rmrs.erase(this);
}

Rmr::TakenWindow Rmr::take_window() noexcept {
    const Use<Lmr> lmr(lmr_);
    forget_binding();
    return {lmr, std::move(window_)};
}

DAT_LMR_TRIPLET Rmr::local_sink(const DAT_RMR_TRIPLET& sink) const {
    require((binding_.privileges & DAT_MEM_PRIV_REMOTE_WRITE_FLAG) != 0,
            error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE));
    const uint64_t offset = sink.virtual_address - (binding_.zero_based ? 0 : binding_.address);
    require(offset <= binding_.length && sink.segment_length <= binding_.length - offset,
            bad_argument(2));
    return {binding_.address + offset, sink.segment_length, lmr_->region().local_key()};
}

DAT_LMR_TRIPLET resolve_read_sink(const Ia& ia, const DAT_RMR_TRIPLET& sink) {
    const auto [first, last] = ia.memory_by_remote_key.equal_range(sink.rmr_context);
    for (auto entry = first; entry != last; ++entry) {
        if (const Lmr* lmr = called_as<Lmr>(entry->second->handle())) {
            return {sink.virtual_address, sink.segment_length, lmr->region().local_key()};
        }
        const auto& rmr = static_cast<const Rmr&>(*entry->second);
        if (rmr.bound()) return rmr.local_sink(sink);
    }
    fail(bad_argument(2));
}

namespace {

DAT_RETURN create_rmr(const char* call, DAT_PZ_HANDLE handle, WindowScope scope,
                      DAT_RMR_HANDLE* out) {
    return control_call<Pz>(call, handle, [&](Pz& pz) {
        require(out != nullptr, bad_argument(2));
        const Capabilities& can = pz.ia().capabilities();
        require(scope == WindowScope::zone ? can.zone_windows : can.endpoint_windows,
                error(DAT_MODEL_NOT_SUPPORTED));
        *out = pz.ia().create<Rmr>(pz, scope).handle();
    });
}

DAT_RETURN rmr_create(DAT_PZ_HANDLE handle, DAT_RMR_HANDLE* out) {
    return create_rmr("dat_rmr_create", handle, WindowScope::zone, out);
}

DAT_RETURN rmr_create_for_ep(DAT_PZ_HANDLE handle, DAT_RMR_HANDLE* out) {
    return create_rmr("dat_rmr_create_for_ep", handle, WindowScope::endpoint, out);
}

DAT_RETURN rmr_query(DAT_RMR_HANDLE handle, DAT_RMR_PARAM_MASK /*mask*/, DAT_RMR_PARAM* out) {
    return query_call<Rmr>("dat_rmr_query", handle, out);
}

// DAT 1.2 names the LMR by the triplet's context alone.
Lmr& lmr_argument(const Ia& ia, DAT_LMR_HANDLE handle, const DAT_LMR_TRIPLET& range) {
    if (handle != nullptr) return ia.object<Lmr>(handle);
    const auto found = ia.lmrs_by_local_key.find(range.lmr_context);
    require(found != ia.lmrs_by_local_key.end(), invalid_handle<Lmr>());
    return *found->second;
}

void check_binding(const Rmr& rmr, const Lmr& lmr, const DAT_LMR_TRIPLET& range,
                   uint32_t privileges) {
    require(&lmr.pz() == &rmr.pz(), error(DAT_PROTECTION_VIOLATION));
    require(lmr.covers(range.virtual_address, range.segment_length), bad_argument(3));
    require((privileges & ~known_privileges(rmr.ia())) == 0, bad_argument(4));
    // A window cannot let a peer change what this process may not.
    const uint32_t changing = DAT_MEM_PRIV_REMOTE_WRITE_FLAG | rmr.ia().extension().privileges;
    require((privileges & changing) == 0 ||
                (lmr.spec().privileges & DAT_MEM_PRIV_LOCAL_WRITE_FLAG) != 0,
            error(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_RDMA_WRITE));
}

DAT_RETURN rmr_bind(DAT_RMR_HANDLE handle, DAT_LMR_HANDLE lmr_handle, const DAT_LMR_TRIPLET* range,
                    DAT_MEM_PRIV_FLAGS privileges, DAT_VA_TYPE va_type, DAT_EP_HANDLE ep_handle,
                    DAT_RMR_COOKIE context, DAT_COMPLETION_FLAGS flags, DAT_RMR_CONTEXT* key) {
    return control_call<Rmr>("dat_rmr_bind", handle, [&](Rmr& rmr) {
        Ia& ia = rmr.ia();
        require(range != nullptr, bad_argument(3));
        auto& endpoint = ia.object<Endpoint>(ep_handle);
        const Claim claim(ia, &endpoint);
        require(endpoint.pz() == &rmr.pz(), error(DAT_PROTECTION_VIOLATION));

        Lmr* lmr = nullptr;
        Binding binding{};
        if (range->segment_length != 0) {
            lmr = &lmr_argument(ia, lmr_handle, *range);
            require(!lmr->revoking(), invalid_handle<Lmr>());
            check_binding(rmr, *lmr, *range, privileges);
            binding = {&lmr->region(), range->virtual_address, range->segment_length, privileges,
                       is_zero_based(ia, va_type, 5)};
        }
        const DAT_RMR_CONTEXT issued = rmr.bind(lmr, binding, endpoint, context, flags);
        if (key != nullptr) *key = issued;
    });
}

DAT_RETURN rmr_free(DAT_RMR_HANDLE handle) {
    return control_call<Rmr>("dat_rmr_free", handle, [](Rmr& rmr) { rmr.ia().destroy(rmr); });
}

}  // namespace

void install_rmr_calls(DAT_PROVIDER& table) noexcept {
    table.rmr_create_func = rmr_create;
    table.rmr_create_for_ep_func = rmr_create_for_ep;
    table.rmr_query_func = rmr_query;
    table.rmr_bind_func = rmr_bind;
    table.rmr_free_func = rmr_free;
}

}  // namespace dapple
