#include "provider/verbs/path.hpp"

#include <algorithm>

#include "dat/common/settings.hpp"

namespace dapple::verbs {
namespace {

PathSettings::Value read(const settings::Setting& setting) {
    const auto text = settings::given(setting);
    return {static_cast<uint8_t>(settings::read_number(setting)),
            text && !settings::why_invalid(setting, *text)};
}

void replace_if_given(uint8_t& attribute, PathSettings::Value setting) noexcept {
    if (setting.given) attribute = setting.value;
}

}  // namespace

PathSettings::PathSettings(const Device& device)
    : ack_timer(read(settings::ack_timer)),
      ack_retry(read(settings::ack_retry)),
      rnr_timer(read(settings::rnr_timer)),
      rnr_retry(read(settings::rnr_retry)),
      service_level(read(settings::ib_sl)),
      hop_limit(read(settings::hop_limit)),
      traffic_class(read(settings::tclass)) {
    if (!ack_timer.given) {
        ack_timer.value = std::max(ack_timer.value, device.limits().local_ca_ack_delay);
    }
}

void PathSettings::apply_given(ibv_ah_attr& path) const noexcept {
    replace_if_given(path.sl, service_level);
    replace_if_given(path.grh.hop_limit, hop_limit);
    if (path.grh.traffic_class == 0) replace_if_given(path.grh.traffic_class, traffic_class);
}

void PathSettings::apply_given(ibv_qp_attr& attributes) const noexcept {
    apply_given(attributes.ah_attr);
    replace_if_given(attributes.timeout, ack_timer);
    replace_if_given(attributes.retry_cnt, ack_retry);
    replace_if_given(attributes.min_rnr_timer, rnr_timer);
    replace_if_given(attributes.rnr_retry, rnr_retry);
}

std::optional<ibv_gid_entry> find_gid(const Device& device, const ibv_gid& gid,
                                      const std::optional<ibv_gid_entry>& known) noexcept {
    ibv_gid_entry entry{};
    const auto holds_it = [&](uint32_t index) {
        return ibv_query_gid_ex(device.context(), device.port(), index, &entry, 0) == 0 &&
               std::ranges::equal(entry.gid.raw, gid.raw);
    };
    if (known && holds_it(known->gid_index)) return entry;
    std::optional<ibv_gid_entry> found;
    const int entries = std::min(device.port_attributes().gid_tbl_len, UINT8_MAX + 1);
    for (int index = 0; index < entries; ++index) {
        if (!holds_it(index)) continue;
        found = entry;
        if (entry.gid_type != IBV_GID_TYPE_ROCE_V1) break;
    }
    return found;
}

}  // namespace dapple::verbs
