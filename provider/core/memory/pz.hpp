// A protection zone.
#pragma once

#include "provider/core/ia.hpp"

namespace dapple {

class Pz final : public Object {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_PZ;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_PZ;

    explicit Pz(Ia& owner) : Object(owner, handle_type), zone_(owner.transport().create_zone()) {}

    Zone& zone() const noexcept { return *zone_; }
    DAT_PZ_PARAM parameters() const noexcept { return {ia().consumer_handle()}; }

private:
    std::unique_ptr<Zone> zone_;
};

}  // namespace dapple
