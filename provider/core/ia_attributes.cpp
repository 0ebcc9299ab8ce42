// The attributes that dat_ia_query returns, derived from the transport's capabilities.
#include <dat2/dapple.h>

#include <algorithm>
#include <cstdio>

#include "provider/core/evd.hpp"
#include "provider/core/ia.hpp"

namespace dapple {
namespace {

DAT_COUNT count_of(uint64_t value) {
    return static_cast<DAT_COUNT>(std::min<uint64_t>(value, INT32_MAX));
}

DAT_BOOLEAN boolean(bool value) { return value ? DAT_TRUE : DAT_FALSE; }

void set_name(std::span<char, DAT_NAME_MAX_LENGTH> field, const std::string& value) {
    std::snprintf(field.data(), field.size(), "%s", value.c_str());
}

DAT_IA_ATTR adapter_attributes(const Capabilities& can) {
    DAT_IA_ATTR out{};
    set_name(out.adapter_name, can.device);
    set_name(out.vendor_name, can.vendor);
    out.hardware_version_major = can.hardware_version;
    out.firmware_version_major = static_cast<DAT_UINT32>(can.firmware_version >> 32);
    out.firmware_version_minor = static_cast<DAT_UINT32>(can.firmware_version);
    out.max_eps = count_of(can.endpoints);
    out.max_dto_per_ep = count_of(can.queue_depth);
    out.max_rdma_read_per_ep_in = count_of(can.reads_in);
    out.max_rdma_read_per_ep_out = count_of(can.reads_out);
    out.max_evds = count_of(can.dispatchers);
    out.max_evd_qlen = count_of(can.dispatcher_length);
    out.max_iov_segments_per_dto = count_of(can.segments);
    out.max_lmrs = count_of(can.regions);
    out.max_lmr_block_size =
        static_cast<DAT_SEG_LENGTH>(std::min<uint64_t>(can.region_size, UINT32_MAX));
    out.max_lmr_virtual_address = UINT64_MAX;
    out.max_pzs = count_of(can.zones);
    out.max_message_size = can.message_size;
    out.max_rdma_size = can.message_size;
    out.max_rmrs = count_of(can.windows);
    out.max_rmr_target_address = UINT64_MAX;
    out.max_srqs = count_of(can.shared_queues);
    out.max_ep_per_srq = can.shared_queues != 0 ? out.max_eps : 0;
    out.max_recv_per_srq = count_of(can.shared_queue_depth);
    out.max_iov_segments_per_rdma_read = count_of(can.read_segments);
    out.max_iov_segments_per_rdma_write = count_of(can.segments);
    out.max_rdma_read_in = count_of(uint64_t{can.reads_in} * can.endpoints);
    out.max_rdma_read_out = count_of(uint64_t{can.reads_out} * can.endpoints);
    out.max_rdma_read_per_ep_in_guaranteed = DAT_TRUE;
    out.max_rdma_read_per_ep_out_guaranteed = DAT_TRUE;
    out.zb_supported = boolean(can.zero_based);
    return out;
}

DAT_RMR_SCOPE rmr_scope(const Capabilities& can) {
    if (can.zone_windows && can.endpoint_windows) return DAT_RMR_SCOPE_ANY;
    return can.endpoint_windows ? DAT_RMR_SCOPE_EP : DAT_RMR_SCOPE_PZ;
}

DAT_PROVIDER_ATTR provider_attributes(const Capabilities& can) {
    // The bits of srq_watermarks_supported, srq_info_supported and ep_recv_info_supported.
    constexpr DAT_COUNT low_watermark = 0x001;
    constexpr DAT_COUNT high_watermarks = 0x110;
    constexpr DAT_COUNT available_count = 0x01;
    constexpr DAT_COUNT outstanding_count = 0x10;
    constexpr DAT_COUNT allocated_and_span = 0x11;

    DAT_PROVIDER_ATTR out{};
    out.provider_version_major = DAT_VERSION_MAJOR;
    out.provider_version_minor = DAT_VERSION_MINOR;
    out.lmr_mem_types_supported =
        static_cast<DAT_MEM_TYPE>(DAT_MEM_TYPE_LMR | DAT_MEM_TYPE_SHARED_VIRTUAL);
    out.iov_ownership_on_return = DAT_IOV_CONSUMER;
    if (can.type_of_service) {
        out.dat_qos_supported = static_cast<DAT_QOS>(DAT_QOS_HIGH_THROUGHPUT | DAT_QOS_LOW_LATENCY |
                                                     DAT_QOS_ECONOMY | DAT_QOS_PREMIUM);
    }
    out.completion_flags_supported = static_cast<DAT_COMPLETION_FLAGS>(
        DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |
        DAT_COMPLETION_UNSIGNALLED_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG |
        DAT_COMPLETION_EVD_THRESHOLD_FLAG);
    out.max_private_data_size =
        count_of(std::min({can.connect_data, can.accept_data, can.reject_data}));
    out.ep_creator = DAT_PSP_CREATES_EP_IFASKED;
    out.pz_support = DAT_PZ_UNIQUE;
    out.optimal_buffer_alignment = DAT_OPTIMAL_ALIGNMENT;
    for (auto& row : out.evd_stream_merging_supported) std::ranges::fill(row, DAT_TRUE);
    if (can.shared_queues != 0) {
        out.srq_supported = DAT_TRUE;
        out.srq_ep_pz_difference_supported = DAT_TRUE;
        out.srq_watermarks_supported =
            (can.low_watermark ? low_watermark : 0) | (can.high_watermark ? high_watermarks : 0);
        out.srq_info_supported = outstanding_count | available_count;
    }
    out.ep_recv_info_supported = can.high_watermark ? allocated_and_span : 0;
    out.rdma_write_for_rdma_read_req = boolean(can.read_needs_remote_write);
    out.rdma_read_lmr_rmr_context_exposure = boolean(can.read_needs_remote_write);
    out.rmr_scope_supported = rmr_scope(can);
    out.ha_loadbalancing = DAT_HA_LB_NONE;
    return out;
}

}  // namespace

void Ia::describe() {
    adapter_attributes_ = adapter_attributes(capabilities());
    adapter_attributes_.ia_address_ptr = address();
    named_values_ = capabilities().attributes;
    extension_.advertise(capabilities(), adapter_attributes_, named_values_);
    named_values_.emplace_back(DAPPLE_ATTR_TRANSPORT, capabilities().transport);
    named_values_.emplace_back(DAPPLE_ATTR_MAX_LMR_SIZE,
                               std::to_string(capabilities().region_size));
    for (const auto& [attribute, value] : named_values_) {
        named_attributes_.push_back({attribute.c_str(), value.c_str()});
    }
}

void Ia::query(DAT_EVD_HANDLE* async_handle, DAT_IA_ATTR* adapter, DAT_PROVIDER_ATTR* provider) {
    if (async_handle != nullptr) {
        Evd* const evd = async_evd();
        *async_handle = evd != nullptr ? evd->handle() : DAT_EVD_OUT_OF_SCOPE;
    }
    if (adapter != nullptr) *adapter = adapter_attributes_;
    if (provider == nullptr) return;
    *provider = provider_attributes(capabilities());
    set_name(provider->provider_name, name_);
    // uDAPL 2.1.10's registry finds an IA's entry again by these three, so they repeat its dat.conf
    // line.
    provider->dapl_version_major = info_.dapl_version_major;
    provider->dapl_version_minor = info_.dapl_version_minor;
    provider->is_thread_safe = info_.is_thread_safe;
    provider->num_provider_specific_attr = count_of(named_attributes_.size());
    provider->provider_specific_attr = named_attributes_.data();
}

}  // namespace dapple
