// An open RDMA device, the port of it that an IA uses, and what they can do.
#pragma once

#include "provider/core/spi/transport.hpp"
#include "provider/openib_cma/locate.hpp"
#include "provider/openib_cma/opened.hpp"

namespace dapple::verbs {

// The context is the IA's own, not the one that librdmacm shares within a process: its
// asynchronous events reach nobody else, and a forked child can be made to close it. In return we
// take queue pairs through their states ourselves.
class Device : NonCopyable {
public:
    explicit Device(const Location& location);

    ibv_context* context() const noexcept { return context_.get(); }
    int async_descriptor() const noexcept { return context_.events_descriptor(); }
    const char* name() const noexcept { return capabilities_.device.c_str(); }
    const Address& address() const noexcept { return address_; }
    uint8_t port() const noexcept { return port_; }
    const ibv_device_attr& limits() const noexcept { return limits_; }
    const ibv_port_attr& port_attributes() const noexcept { return port_attributes_; }
    const Capabilities& capabilities() const noexcept { return capabilities_; }

    // As it is reported, which a setting may lower.
    uint32_t mtu() const noexcept { return mtu_; }
    std::optional<uint64_t> read_counter(std::string_view counter) const;

    bool is_iwarp() const noexcept {
        return context()->device->transport_type == IBV_TRANSPORT_IWARP;
    }
    bool is_roce() const noexcept {
        return !is_iwarp() && port_attributes_.link_layer == IBV_LINK_LAYER_ETHERNET;
    }
    // InfiniBand asks for one on a virtual function.
    bool needs_routing_header() const noexcept {
        return is_roce() || (port_attributes_.flags & IBV_QPF_GRH_REQUIRED) != 0;
    }
    bool has(ibv_device_cap_flags flag) const noexcept {
        return (limits_.device_cap_flags & flag) != 0;
    }

private:
    bool is_siw() const noexcept;
    Capabilities describe() const;
    std::vector<std::pair<std::string, std::string>> named_attributes() const;

    Opened<ibv_context, ibv_close_device> context_;
    CqHandle siw_filler_;
    Address address_;
    uint8_t port_;
    ibv_device_attr limits_{};
    ibv_port_attr port_attributes_{};
    uint32_t mtu_ = 0;
    Capabilities capabilities_;
};

}  // namespace dapple::verbs
