// A local memory region.
#pragma once

#include <set>

#include "provider/core/memory/pz.hpp"
#include "provider/core/sys/index_entry.hpp"

namespace dapple {

using RemoteKeyEntry = IndexEntry<decltype(Ia::memory_by_remote_key)>;

class Lmr final : public Object {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_LMR;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_LMR;

    // How the consumer named the memory.
    struct Origin {
        DAT_MEM_TYPE type;
        DAT_REGION_DESCRIPTION description;
    };

    Lmr(Ia& owner, Pz& pz, const Origin& origin, const RegionSpec& spec,
        std::unique_ptr<Region> region);

    Pz& pz() const noexcept { return *pz_; }
    Region& region() const noexcept { return *region_; }
    const RegionSpec& spec() const noexcept { return spec_; }
    // The address of the region's first byte as its keys see it: 0 if the region is zero-based.
    DAT_VADDR base() const noexcept;
    bool covers(DAT_VADDR address, uint64_t length) const noexcept;
    DAT_LMR_PARAM parameters() const noexcept;

    // Fails while an RMR is bound to it. It may release the control lock.
    void revoke();
    // Unbinds the RMRs instead of failing.
    void unbind_and_revoke();
    bool revoking() const noexcept { return revoking_; }

    // The RMRs that were last bound to this LMR, whether or not they are still bound.
    std::set<Rmr*> rmrs;

private:
    bool try_revoke() noexcept;
    void unbind_whole_zone();

    Use<Pz> pz_;
    Origin origin_;
    RegionSpec spec_;
    std::shared_ptr<std::byte> allocation_;
    std::unique_ptr<Region> region_;
    IndexEntry<decltype(Ia::lmrs_by_local_key)> by_local_key_;
    RemoteKeyEntry by_remote_key_;
    bool revoking_ = false;
    char shared_id_[DAT_LMR_COOKIE_SIZE]{};  // NOLINT(modernize-avoid-c-arrays): DAT's type
};

// The privileges that exist on this IA.
uint32_t known_privileges(const Ia& ia) noexcept;
// Fails unless `type`, which is argument `position`, is valid and supported.
bool is_zero_based(const Ia& ia, DAT_VA_TYPE type, int position);

}  // namespace dapple
