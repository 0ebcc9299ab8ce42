// The software transport: an RDMA device in software, over any of several kinds of link.
#pragma once

#include "provider/core/spi/pending_handshakes.hpp"
#include "provider/soft/cm/dialer.hpp"
#include "provider/soft/device.hpp"
#include "provider/soft/udp/udp_port.hpp"

namespace dapple::soft {

class SoftTransport final : public Transport {
public:
    // An IA's parameters, "NAME[,NAME...] [PORT [KIND[,KIND]]]". The port is ignored.
    struct Parameters {
        // Throws Failure.
        Parameters(const std::string& text, std::span<const LinkKind> known);

        std::string names = "127.0.0.1";
        std::string links = "soft";
        std::vector<LinkKind> kinds;  // in the order of `known`, which is that of preference
    };

    SoftTransport(TransportOwner& owner, const Parameters& parameters, const FastBinding& fast);

    const Capabilities& capabilities() const noexcept override { return capabilities_; }
    const Address& address() const noexcept override { return addresses_.advertised(); }

    void thread_started() noexcept override;
    void thread_stopping() noexcept override;
    void process_exiting() noexcept override;

    std::unique_ptr<Zone> create_zone() override;
    std::unique_ptr<Region> create_region(Zone& zone, const RegionSpec& spec) override;
    std::unique_ptr<Window> create_window(Zone& zone, WindowScope scope) override;
    std::shared_ptr<std::byte> allocate(size_t size) override;
    std::unique_ptr<CompletionSource> create_source(EventQueue& queue) override;
    std::unique_ptr<SharedQueue> create_shared_queue(const SharedQueueSpec& spec) override;
    std::unique_ptr<Channel> connect(const ChannelSpec& spec, const ConnectSpec& to) override;
    std::unique_ptr<Listener> listen(DAT_CONN_QUAL qualifier,
                                     ConnectRequestHandler handler) override;
    DatagramPort* datagrams() noexcept override { return &datagrams_; }

private:
    const LocalAddresses addresses_;
    const PortRange& ports_;
    Capabilities capabilities_;
    Clock::duration connect_grace_;
    bool peers_map_memory_ = false;
    SoftDevice device_;
    PendingHandshakes handshakes_;
    Carriers carriers_;
    udp::UdpPort datagrams_;
};

}  // namespace dapple::soft
