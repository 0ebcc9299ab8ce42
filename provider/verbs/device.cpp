#include "provider/verbs/device.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "dat/common/uncancellable.hpp"
#include "provider/verbs/device_list.hpp"
#include "provider/verbs/queues/request_queue.hpp"
#include "provider/verbs/status_map.hpp"

namespace dapple::verbs {
namespace {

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

int post_send_uncancellably(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    const Uncancellable uncancellable;
    return ibv_post_send(qp, request, refused);
}

}  // namespace

SendPoster::SendPoster(const Device& device) noexcept {
    static constexpr auto* uncancellable = post_send_uncancellably;
    function_ = device.posts_by_system_call() ? &uncancellable : &device.context()->ops.post_send;
}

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
    mtu_ = reported_mtu(port_attributes_.active_mtu);
    capabilities_ = describe(spec);
    if (is_siw()) siw_filler_ = occupy_bad_siw_offset(context());
}

bool Device::is_siw() const noexcept {
    constexpr uint32_t siw_vendor = 0x626d74;
    return limits_.vendor_id == siw_vendor;
}

bool Device::is_soft_roce() const noexcept {
    constexpr uint32_t rxe_vendor = 0xffffff;
    // Older kernels give Soft-RoCE no vendor at all.
    return is_roce() && (limits_.vendor_id == rxe_vendor || limits_.vendor_id == 0);
}

// The two software drivers ring their doorbell with write(2). Those of Omni-Path and TrueScale
// (hfi1 and qib) pass each work request to the kernel.
bool Device::posts_by_system_call() const noexcept {
    constexpr uint32_t hfi1_and_qib_vendor = 0x001175;
    return is_soft_roce() || is_siw() || limits_.vendor_id == hfi1_and_qib_vendor;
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
    can.dispatcher_length = count_of(limits_.max_cqe);
    can.zones = count_of(limits_.max_pd);
    can.regions = count_of(limits_.max_mr);
    can.region_size = limits_.max_mr_size;
    can.message_size = port_attributes_.max_msg_sz != 0 ? port_attributes_.max_msg_sz : 1U << 31;

    // All the completions of one queue must fit one CQ.
    const uint32_t deepest = count_of(limits_.max_qp_wr, can.dispatcher_length);
    can.queue_depth = deepest - std::min(deepest / 2, RequestQueue::max_internal_slots);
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
        can.shared_queue_depth = count_of(limits_.max_srq_wr, can.dispatcher_length);
    }

    can.connect_data = spec.private_data.connect;
    can.accept_data = spec.private_data.accept;
    can.reject_data = spec.private_data.reject;
    can.request_scratch = can.receive_scratch = sizeof(WrContext);

    can.immediate_data = !is_iwarp();
    can.datagrams = !is_iwarp();
    can.atomics = !is_iwarp() && limits_.atomic_cap != IBV_ATOMIC_NONE;
    // siw ignores the I/O virtual address that a region is registered with.
    can.zero_based = !is_siw();
    can.zone_windows = limits_.max_mw != 0 && has(IBV_DEVICE_MEM_WINDOW);
    can.endpoint_windows = limits_.max_mw != 0 && (has(IBV_DEVICE_MEM_WINDOW_TYPE_2A) ||
                                                   has(IBV_DEVICE_MEM_WINDOW_TYPE_2B));
    if (can.zone_windows || can.endpoint_windows) can.windows = count_of(limits_.max_mw);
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
