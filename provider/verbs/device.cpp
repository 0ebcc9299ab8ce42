#include "provider/verbs/device.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "dat/common/uncancellable.hpp"
#include "provider/verbs/device_list.hpp"
#include "provider/verbs/status_map.hpp"
#include "provider/verbs/wr_context.hpp"

namespace dapple::verbs {
namespace {

// An endpoint's queues may be this deep on any device. What the device has no room for waits in a
// DeviceQueue.
constexpr uint32_t assured_queue_depth = 65536;

uint32_t count_of(int limit, uint32_t most = INT32_MAX) {
    // Some drivers report "no limit" as -1, so the limit is read as unsigned.
    return std::min(static_cast<uint32_t>(limit), most);
}

// Formats the bytes as groups of four hexadecimal digits, separated by colons.
std::string grouped_hex(Bytes bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string text;
    for (size_t i = 0; i < bytes.size(); ++i) {
        if (i != 0 && i % 2 == 0) text += ':';
        text += digits[std::to_integer<size_t>(bytes[i]) / 16];
        text += digits[std::to_integer<size_t>(bytes[i]) % 16];
    }
    return text;
}

const char* name_of(ibv_port_state state) {
    switch (state) {
        case IBV_PORT_NOP: return "NOP";
        case IBV_PORT_DOWN: return "DOWN";
        case IBV_PORT_INIT: return "INIT";
        case IBV_PORT_ARMED: return "ARMED";
        case IBV_PORT_ACTIVE: return "ACTIVE";
        case IBV_PORT_ACTIVE_DEFER: return "DEFER";
    }
    return "UNKNOWN";
}

uint32_t reported_mtu(ibv_mtu active) {
    constexpr uint32_t smallest = 256;
    const uint64_t most = settings::read_number(settings::ib_mtu);
    uint32_t bytes = smallest << (std::max(active, IBV_MTU_256) - IBV_MTU_256);
    while (most != 0 && bytes > most && bytes > smallest) bytes /= 2;
    return bytes;
}

// Parses "major.minor...", and puts the major number in the upper half.
uint64_t firmware_version(const char* text) {
    char* rest = nullptr;
    const uint64_t major = std::strtoul(text, &rest, 10);
    const uint64_t minor = *rest == '.' ? std::strtoul(rest + 1, nullptr, 10) : 0;
    return major << 32 | static_cast<uint32_t>(minor);
}

std::string vendor_text(uint32_t oui) {
    std::array<char, sizeof "0x00000000"> text{};
    std::snprintf(text.data(), text.size(), "0x%06x", oui);
    return text.data();
}

// siw's library mistakes the mmap offset 0x90000 for an error. The kernel hands out the lowest free
// offset, so every later queue would get that offset and fail. An unused first CQ that spans the
// offset prevents this.
CqHandle occupy_bad_siw_offset(ibv_context* context) {
    constexpr int bad_offset = 0x90000;
    constexpr int entry_size = 32;
    CqHandle filler(ibv_create_cq(context, bad_offset / entry_size + 1, nullptr, nullptr, 0));
    if (!filler) fail_to_create("create a completion queue", errno, DAT_RESOURCE_DEVICE);
    return filler;
}

// scripts/benchmark/instructions.py knows this function by its name.
int post_send_uncancellably(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    const Uncancellable uncancellable;
    return ibv_post_send(qp, request, refused);
}

}  // namespace

Device::Device(const DeviceSpec& spec) : address_(spec.address), port_(spec.port) {
    ibv_device* const device = &spec.device;
    if (!context_.open([&] { return ibv_open_device(device); })) {
        fail_if_out_of_descriptors();
        fail(bare(DAT_INTERNAL_ERROR),
             "cannot open %s (%s); check ulimit -l and this user's access to /dev/infiniband/%s",
             ibv_get_device_name(device), errno_text(errno).c_str(), device->dev_name);
    }
    int problem = ibv_query_device(context(), &limits_);
    if (problem == 0) problem = ibv_query_port(context(), port_, &port_attributes_);
    if (problem != 0) {
        fail(bare(DAT_INTERNAL_ERROR), "cannot query port %u of %s: %s", port_,
             ibv_get_device_name(device), errno_text(problem).c_str());
    }
    quirks_ = quirks_of(limits_.vendor_id, is_roce());
    require_thread_safety();
    mtu_ = reported_mtu(port_attributes_.active_mtu);
    capabilities_ = describe(spec);
    if (quirks_.bad_mmap_offset) siw_filler_ = occupy_bad_siw_offset(context());
}

// The IA's own thread polls, probes and closes queues while the consumer uses them.
void Device::require_thread_safety() const {
    const char* const variable = quirks_.single_threaded_variable;
    const char* const value = variable != nullptr ? std::getenv(variable) : nullptr;
    if (value == nullptr || std::string_view(value) != "1") return;
    fail(bare(DAT_INTERNAL_ERROR),
         "%s=1 makes the driver of %s abort when two threads use it, and every IA has a thread of "
         "its own; unset that variable",
         variable, ibv_get_device_name(context()->device));
}

uint32_t Device::max_cq_entries() const noexcept { return count_of(limits_.max_cqe); }

// All the completions of one queue must fit one CQ.
uint32_t Device::max_queue_entries() const noexcept {
    return count_of(limits_.max_qp_wr, max_cq_entries());
}

PostFunction<ibv_send_wr> Device::send_function() const noexcept {
    return quirks_.posts_by_system_call ? post_send_uncancellably : context()->ops.post_send;
}

PostFunction<ibv_recv_wr> Device::receive_function() const noexcept {
    return context()->ops.post_recv;
}

// The attributes mislead: bnxt_re reports windows that it lacks, and mlx4 reports a limit of 0 for
// those that it has. One of each type is therefore tried.
void Device::find_windows(Capabilities& can) const {
    const PdHandle pd(ibv_alloc_pd(context()));
    if (!pd) fail_to_create("allocate a protection domain", errno, DAT_RESOURCE_DEVICE);
    can.zone_windows = MwHandle(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_1)) != nullptr;
    can.endpoint_windows = MwHandle(ibv_alloc_mw(pd.get(), IBV_MW_TYPE_2)) != nullptr;
    if (!can.zone_windows && !can.endpoint_windows) return;
    can.windows = count_of(limits_.max_mw != 0 ? limits_.max_mw : limits_.max_mr);
}

// sysfs has the standard counters under the port, and a driver's own under the port or the device.
std::optional<uint64_t> Device::read_counter(std::string_view counter) const {
    const std::string device = context()->device->ibdev_path;
    const std::string port = device + "/ports/" + std::to_string(port_);
    for (std::string path :
         {port + "/counters/", port + "/hw_counters/", device + "/hw_counters/"}) {
        path += counter;
        const Descriptor file =
            Descriptor::open([&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC); });
        std::array<char, 32> text{};
        if (file && read(file.get(), text.data(), text.size() - 1) > 0) {
            return std::strtoull(text.data(), nullptr, 10);
        }
    }
    return std::nullopt;
}

Capabilities Device::describe(const DeviceSpec& spec) const {
    Capabilities can;
    can.transport = "verbs";
    can.device = ibv_get_device_name(context()->device);
    can.vendor = vendor_text(limits_.vendor_id);
    can.hardware_version = limits_.hw_ver;
    can.firmware_version = firmware_version(limits_.fw_ver);
    can.attributes = named_attributes(spec.provider_name);

    can.endpoints = count_of(limits_.max_qp);
    can.dispatchers = count_of(limits_.max_cq);
    // An EVD's length sets the size of no CQ. It can cover both queues of the deepest endpoint.
    can.dispatcher_length = std::max(max_cq_entries(), 2 * assured_queue_depth);
    can.zones = count_of(limits_.max_pd);
    can.regions = count_of(limits_.max_mr);
    can.region_size = limits_.max_mr_size;
    can.message_size = port_attributes_.max_msg_sz != 0 ? port_attributes_.max_msg_sz : 1U << 31;

    can.queue_depth = std::max(max_queue_entries(), assured_queue_depth);
    if (const uint64_t most = settings::read_number(settings::wr_max); most != 0) {
        can.queue_depth = std::min(can.queue_depth, static_cast<uint32_t>(most));
    }
    can.segments = count_of(limits_.max_sge, UINT8_MAX);
    // An iWARP Read has a single destination segment (RFC 5040, 4.4).
    can.read_segments = is_iwarp() ? 1 : can.segments;
    if (limits_.max_sge_rd > 0) can.read_segments = count_of(limits_.max_sge_rd, can.segments);
    can.reads_in = count_of(limits_.max_qp_rd_atom, spec.max_read_depth);
    can.reads_out = count_of(limits_.max_qp_init_rd_atom, spec.max_read_depth);
    can.shared_queues = count_of(limits_.max_srq);
    if (can.shared_queues != 0) {
        can.shared_queue_depth = count_of(limits_.max_srq_wr, max_cq_entries());
    }

    can.connect_data = spec.private_data.connect;
    can.accept_data = spec.private_data.accept;
    can.reject_data = spec.private_data.reject;
    can.request_scratch = can.receive_scratch = sizeof(WrContext);

    can.immediate_data = !is_iwarp();
    can.datagrams = !is_iwarp();
    can.atomics = !is_iwarp() && limits_.atomic_cap != IBV_ATOMIC_NONE;
    can.zero_based = !quirks_.ignores_iova;
    find_windows(can);
    can.send_invalidate = can.endpoint_windows;
    can.type_of_service = true;
    can.low_watermark = can.shared_queues != 0;
    can.read_needs_remote_write = is_iwarp();
    return can;
}

std::vector<std::pair<std::string, std::string>> Device::named_attributes(
    const char* provider_name) const {
    ibv_gid gid{};
    if (ibv_query_gid(context(), port_, 0, &gid) != 0) gid = {};
    return {
        {"DAT_IB_PROVIDER_NAME", provider_name},
        {"DAT_IB_DEVICE_NAME", ibv_get_device_name(context()->device)},
        {"DAT_IB_CONNECTIVITY_MODE", "DIRECT"},
        {"DAT_IB_RDMA_READ", limits_.max_qp_init_rd_atom != 0 ? "TRUE" : "FALSE"},
        {"DAT_IB_NODE_GUID", grouped_hex(std::as_bytes(std::span(&limits_.node_guid, 1)))},
        {"DAT_IB_GID", grouped_hex(std::as_bytes(std::span(gid.raw)))},
        {"DAT_IB_TRANSPORT_MTU", std::to_string(mtu_)},
        {"DAT_IB_PORT_STATUS", name_of(port_attributes_.state)},
        {"DAT_IB_PORT_NUMBER", std::to_string(port_)},
    };
}

}  // namespace dapple::verbs
