// An open RDMA device, the port that an IA uses on it, and their capabilities.
#pragma once

#include "provider/core/spi/transport.hpp"
#include "provider/verbs/fork_safe_handle.hpp"
#include "provider/verbs/quirks.hpp"

namespace dapple::verbs {

// The most bytes of a consumer's private data that each handshake message can carry.
struct PrivateDataLimits {
    uint32_t connect;
    uint32_t accept;
    uint32_t reject;
};

// The port that a connection manager has chosen for an IA, and that manager's own limits.
struct DeviceSpec {
    ibv_device& device;
    uint8_t port;
    Address address;
    const char* provider_name;  // the value of DAT_IB_PROVIDER_NAME
    PrivateDataLimits private_data;
    uint32_t max_read_depth;
};

template <typename Wr>
using PostFunction = int (*)(ibv_qp* qp, Wr* request, Wr** refused);

// Each IA opens its own ibv_context instead of using the one that librdmacm shares within a
// process. Its asynchronous events then reach no other user, and a forked child can close it. The
// cost is that the provider must move queue pairs through their states itself.
class Device : NonCopyable {
public:
    explicit Device(const DeviceSpec& spec);

    ibv_context* context() const noexcept { return context_.get(); }
    int async_descriptor() const noexcept { return context_.events_descriptor(); }
    const char* name() const noexcept { return capabilities_.device.c_str(); }
    const Address& address() const noexcept { return address_; }
    uint8_t port() const noexcept { return port_; }
    const ibv_device_attr& limits() const noexcept { return limits_; }
    const ibv_port_attr& port_attributes() const noexcept { return port_attributes_; }
    const Capabilities& capabilities() const noexcept { return capabilities_; }
    const Quirks& quirks() const noexcept { return quirks_; }

    // These are the device's own limits, which those of an EVD and an endpoint may exceed.
    uint32_t max_cq_entries() const noexcept;
    uint32_t max_queue_entries() const noexcept;

    // These do what ibv_post_send and ibv_post_recv do, and are never cancellation points. Only a
    // driver that posts with a system call pays for that: any other's own function is returned.
    PostFunction<ibv_send_wr> send_function() const noexcept;
    PostFunction<ibv_recv_wr> receive_function() const noexcept;

    // Returns the MTU that is reported to consumers, which DAPL_IB_MTU may lower.
    uint32_t mtu() const noexcept { return mtu_; }
    std::optional<uint64_t> read_counter(std::string_view counter) const;

    bool is_iwarp() const noexcept {
        return context()->device->transport_type == IBV_TRANSPORT_IWARP;
    }
    bool is_roce() const noexcept {
        return !is_iwarp() && port_attributes_.link_layer == IBV_LINK_LAYER_ETHERNET;
    }
    // RoCE always needs a global routing header (GRH), and InfiniBand does on a virtual function.
    bool needs_routing_header() const noexcept {
        return is_roce() || (port_attributes_.flags & IBV_QPF_GRH_REQUIRED) != 0;
    }
    bool has(ibv_device_cap_flags flag) const noexcept {
        return (limits_.device_cap_flags & flag) != 0;
    }

private:
    void require_thread_safety() const;
    void find_windows(Capabilities& can) const;
    Capabilities describe(const DeviceSpec& spec) const;
    std::vector<std::pair<std::string, std::string>> named_attributes(
        const char* provider_name) const;

    ForkSafeHandle<ibv_context, ibv_close_device> context_;
    CqHandle siw_filler_;
    Address address_;
    uint8_t port_;
    ibv_device_attr limits_{};
    ibv_port_attr port_attributes_{};
    Quirks quirks_;
    uint32_t mtu_ = 0;
    Capabilities capabilities_;
};

}  // namespace dapple::verbs
