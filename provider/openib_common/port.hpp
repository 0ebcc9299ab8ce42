// The port of an scm or ucm IA. No subnet administrator is asked for a path: the attributes of a
// queue pair come from the peer's message and from the settings.
#pragma once

#include "provider/openib_common/message.hpp"
#include "provider/verbs/device_list.hpp"
#include "provider/verbs/ia_resources.hpp"
#include "provider/verbs/path.hpp"

namespace dapple::verbs::cm {

// Every UD queue pair has this Q_Key, whether it carries messages or a consumer's datagrams.
inline constexpr uint32_t queue_key = 0x78654321;

// The device and port that an IA's parameters name.
struct PortChoice {
    // Returns nothing unless `parameters` is "device port", for an InfiniBand or RoCE device.
    static std::optional<PortChoice> from(Reactor& reactor, const std::string& parameters);

    DeviceList devices;  // which keeps `device` valid
    ibv_device* device;
    uint8_t number;
    std::optional<Address> ip_address;
};

// The Reads that one end of a connection executes at once, and those that it has outstanding.
struct ReadDepths {
    uint8_t in;
    uint8_t out;
};

class Port : public IaResources {
public:
    Port(TransportOwner& adapter, const PortChoice& choice, const char* provider_name,
         const Address& address);

    const std::optional<Address>& ip_address() const noexcept { return ip_address_; }
    // Returns the RoCE GID of ip_address(), which crosses routers. GID 0 does not.
    std::optional<Gid> routed_gid() const noexcept;
    QpAddress address_of(uint32_t qpn, QpType type) const noexcept;

    // These describe this side's queue pair. The caller adds the read depth of an RC one.
    Message request(uint32_t qpn, QpType type, const ConnectSpec& to) const noexcept;
    Message reply(uint32_t qpn, const Message& request, Bytes private_data) const noexcept;

    ibv_ah_attr path_to(const QpAddress& peer) const noexcept;
    ibv_ah_attr path_between(const Message& own, const Message& peer) const noexcept;

    QpAttributes init_attributes(QpType type) const noexcept;
    // Returns the moves of an RC queue pair to RTR and to RTS.
    std::array<QpAttributes, 2> connect_attributes(const Message& own, const Message& peer,
                                                   ReadDepths reads) const noexcept;

private:
    ibv_mtu own_mtu() const noexcept;
    ibv_mtu mtu_with(const Message& peer) const noexcept;

    const PathSettings settings_;
    const bool global_routing_;
    const bool mtu_is_set_;
    const uint16_t pkey_index_;
    const Gid gid_;
    const std::optional<Address> ip_address_;
    std::optional<uint8_t> routed_gid_index_;
};

}  // namespace dapple::verbs::cm
