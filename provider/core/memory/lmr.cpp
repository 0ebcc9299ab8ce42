#include "provider/core/memory/lmr.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "provider/core/calls/entry.hpp"
#include "provider/core/memory/rmr.hpp"

namespace dapple {

Lmr::Lmr(Ia& owner, Pz& pz, const Origin& origin, const RegionSpec& spec,
         std::unique_ptr<Region> region)
    : Object(owner, handle_type),
      pz_(&pz),
      origin_(origin),
      spec_(spec),
      allocation_(owner.allocations.hold(spec.start)),
      region_(std::move(region)),
      by_local_key_(owner.lmrs_by_local_key, region_->local_key(), this),
      by_remote_key_(owner.memory_by_remote_key, region_->remote_key(), this) {
    if (origin.type == DAT_MEM_TYPE_SHARED_VIRTUAL) {
        DAT_LMR_COOKIE& id = origin_.description.for_shared_memory.shared_memory_id;
        std::memcpy(shared_id_, *id, sizeof shared_id_);
        id = &shared_id_;
    }
}

DAT_VADDR Lmr::base() const noexcept {
    return spec_.zero_based ? 0 : reinterpret_cast<uintptr_t>(spec_.start);
}

bool Lmr::covers(DAT_VADDR address, uint64_t length) const noexcept {
    const uint64_t offset = address - base();
    return offset <= spec_.length && length <= spec_.length - offset;
}

DAT_LMR_PARAM Lmr::parameters() const noexcept {
    return {
        .ia_handle = ia().consumer_handle(),
        .mem_type = origin_.type,
        .region_desc = origin_.description,
        .length = spec_.length,
        .pz_handle = pz_.handle(),
        .mem_priv = spec_.privileges,
        .va_type = spec_.zero_based ? DAT_VA_TYPE_ZB : DAT_VA_TYPE_VA,
        .lmr_context = region_->local_key(),
        .rmr_context = region_->remote_key(),
        .registered_size = spec_.length,
        .registered_address = base(),
    };
}

void Lmr::revoke() {
    wait_until(ia().reactor, [this] { return !in_use(); });
    require(std::ranges::none_of(rmrs, &Rmr::bound),
            error(DAT_INVALID_STATE, DAT_INVALID_STATE_LMR_IN_USE));
    while (!rmrs.empty()) (*rmrs.begin())->forget_binding();
    revoking_ = true;
    try {
        region_->revoke();
    } catch (...) {
        revoking_ = false;
        throw;
    }
}

void Lmr::unbind_and_revoke() {
    revoking_ = true;
    for (;;) {
        wait_until(ia().reactor, [this] { return !in_use(); });
        if (rmrs.empty()) break;
        (*rmrs.begin())->take_window();
    }
    // A device keeps the region for a window whose unbind or rebind is still in a request queue.
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds(1);
    bool revoked = false;
    wait_until(ia().reactor, [&] { return (revoked = try_revoke()) || Clock::now() > deadline; });
    if (revoked) return;
    unbind_whole_zone();
    region_->revoke();
}

bool Lmr::try_revoke() noexcept {
    try {
        region_->revoke();
        return true;
    } catch (const std::exception&) {
        return false;
    }
}

// The device does not say which window keeps the region, and the memory is about to be reused.
void Lmr::unbind_whole_zone() {
    log::warning("%s: an abandoned LMR is still in use; unbinding every RMR of its PZ",
                 ia().name().c_str());
    std::vector<Rmr::TakenWindow> windows;
    for (const auto& object : ia().objects(Rmr::handle_type)) {
        auto& rmr = static_cast<Rmr&>(*object);
        if (&rmr.pz() == &pz() && !Claim::exists(ia(), rmr)) windows.push_back(rmr.take_window());
    }
}

uint32_t known_privileges(const Ia& ia) noexcept {
    return DAT_MEM_PRIV_ALL_FLAG | ia.extension().privileges;
}

bool is_zero_based(const Ia& ia, DAT_VA_TYPE type, int position) {
    require(type == DAT_VA_TYPE_VA || type == DAT_VA_TYPE_ZB, bad_argument(position));
    require(type == DAT_VA_TYPE_VA || ia.capabilities().zero_based, error(DAT_MODEL_NOT_SUPPORTED));
    return type == DAT_VA_TYPE_ZB;
}

namespace {

std::span<std::byte> memory_of(const Ia& ia, const Lmr::Origin& origin, DAT_VLEN length) {
    void* start = nullptr;
    switch (origin.type) {
        case DAT_MEM_TYPE_LMR: {
            const RegionSpec& other = ia.object<Lmr>(origin.description.for_lmr_handle).spec();
            return {other.start, other.length};
        }
        case DAT_MEM_TYPE_VIRTUAL: start = origin.description.for_va; break;
        case DAT_MEM_TYPE_SHARED_VIRTUAL:
            require(origin.description.for_shared_memory.shared_memory_id != nullptr,
                    bad_argument(3));
            start = origin.description.for_shared_memory.virtual_address;
            break;
        default: fail(bad_argument(2));
    }
    require(length != 0, error(DAT_LENGTH_ERROR));
    require(start != nullptr, bad_argument(3));
    require(length <= UINTPTR_MAX - reinterpret_cast<uintptr_t>(start), bad_argument(4));
    if (length > ia.capabilities().region_size) {
        fail(bad_argument(4), "%" PRIu64 " bytes asked; the largest region is %" PRIu64, length,
             ia.capabilities().region_size);
    }
    return {static_cast<std::byte*>(start), length};
}

// Pinning may take seconds, so the control lock is released meanwhile to keep connections running.
std::unique_ptr<Region> create_region_unlocked(Pz& pz, const RegionSpec& spec) {
    const Use<Pz> pinned(&pz);
    const ControlReleased released(pz.ia().reactor);
    return pz.ia().transport().create_region(pz.zone(), spec);
}

template <typename T>
void store_if_wanted(T* out, T value) {
    if (out != nullptr) *out = value;
}

DAT_RETURN lmr_create(DAT_IA_HANDLE handle, DAT_MEM_TYPE type, DAT_REGION_DESCRIPTION description,
                      DAT_VLEN length, DAT_PZ_HANDLE pz_handle, DAT_MEM_PRIV_FLAGS privileges,
                      DAT_VA_TYPE va_type, DAT_LMR_HANDLE* out, DAT_LMR_CONTEXT* local_key,
                      DAT_RMR_CONTEXT* remote_key, DAT_VLEN* size, DAT_VADDR* address) {
    return control_call<Ia>("dat_lmr_create", handle, [&](Ia& ia) {
        Pz& pz = ia.object<Pz>(pz_handle);
        const Lmr::Origin origin{type, description};
        const std::span<std::byte> memory = memory_of(ia, origin, length);
        require((privileges & ~known_privileges(ia)) == 0, bad_argument(6));
        const RegionSpec spec{memory.data(), memory.size(), privileges,
                              is_zero_based(ia, va_type, 7)};
        require(out != nullptr, bad_argument(8));
        ia.check_room(Lmr::handle_type);

        Lmr& lmr = ia.create<Lmr>(pz, origin, spec, create_region_unlocked(pz, spec));
        *out = lmr.handle();
        store_if_wanted(local_key, lmr.region().local_key());
        store_if_wanted(remote_key, lmr.region().remote_key());
        store_if_wanted(size, spec.length);
        store_if_wanted(address, lmr.base());
    });
}

DAT_RETURN lmr_query(DAT_LMR_HANDLE handle, DAT_LMR_PARAM_MASK /*mask*/, DAT_LMR_PARAM* out) {
    return query_call<Lmr>("dat_lmr_query", handle, out);
}

DAT_RETURN lmr_free(DAT_LMR_HANDLE handle) {
    return control_call<Lmr>("dat_lmr_free", handle, [](Lmr& lmr) {
        lmr.revoke();
        lmr.ia().destroy(lmr);
    });
}

// Memory is coherent on every transport, so only the checks remain.
DAT_RETURN lmr_sync(DAT_IA_HANDLE handle, const DAT_LMR_TRIPLET* segments, DAT_VLEN count) {
    return control_call<Ia>("dat_lmr_sync", handle, [&](Ia& ia) {
        require(count == 0 || segments != nullptr, bad_argument(2));
        for (const DAT_LMR_TRIPLET& segment : std::span(segments, count)) {
            const auto found = ia.lmrs_by_local_key.find(segment.lmr_context);
            require(found != ia.lmrs_by_local_key.end() &&
                        found->second->covers(segment.virtual_address, segment.segment_length),
                    bad_argument(2));
        }
    });
}

}  // namespace

void install_lmr_calls(DAT_PROVIDER& table) noexcept {
    table.lmr_create_func = lmr_create;
    table.lmr_query_func = lmr_query;
    table.lmr_free_func = lmr_free;
    table.lmr_sync_rdma_read_func = lmr_sync;
    table.lmr_sync_rdma_write_func = lmr_sync;
}

}  // namespace dapple
