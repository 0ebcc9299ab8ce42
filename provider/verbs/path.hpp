// What every connection manager needs to describe a path on InfiniBand or RoCE.
#pragma once

#include <optional>

#include "provider/verbs/device.hpp"

namespace dapple::verbs {

// uDAPL 2.1.10's settings for a path and its retries.
struct PathSettings {
    struct Value {
        uint8_t value;
        bool given;  // otherwise the value is the default
    };

    explicit PathSettings(const Device& device);

    // These replace the attributes for which a setting is given, and leave the others. A traffic
    // class that is not zero stays too, since it is the connection's own type of service.
    void apply_given(ibv_ah_attr& path) const noexcept;
    void apply_given(ibv_qp_attr& attributes) const noexcept;

    Value ack_timer;
    Value ack_retry;
    Value rnr_timer;
    Value rnr_retry;
    Value service_level;
    Value hop_limit;
    Value traffic_class;
};

// Looks for `gid` in the port's table. RoCE lists a GID once for each RoCE version, and this
// prefers v2, as rdma_cm does. `known` is an earlier result, which is returned if it still holds.
std::optional<ibv_gid_entry> find_gid(const Device& device, const ibv_gid& gid,
                                      const std::optional<ibv_gid_entry>& known = {}) noexcept;

}  // namespace dapple::verbs
