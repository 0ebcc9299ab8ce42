#include "provider/openib_common/port.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "dat/common/status.hpp"
#include "provider/openib_cma/locate.hpp"

namespace dapple::verbs::cm {
namespace {

constexpr uint32_t first_psn = 1;

// A port needs no IP address here, and the host needs no rdma_cm, so only a shortage is an error.
std::optional<Address> find_ip_address(Reactor& reactor, const std::string& parameters) {
    try {
        cma::CmChannel channel(reactor, [] {});
        return cma::locate(channel, parameters).address;
    } catch (const Failure& failure) {
        if (DAT_GET_TYPE(failure.code()) == DAT_INSUFFICIENT_RESOURCES) throw;
        log::trace(log::Topic::utility, "the port has no IP address: %s", failure.what());
        return std::nullopt;
    }
}

DeviceSpec device_spec(const PortChoice& choice, const char* provider_name,
                       const Address& address) {
    constexpr uint32_t data = PrivateData::capacity;
    return {.device = *choice.device,
            .port = choice.number,
            .address = address,
            .provider_name = provider_name,
            .private_data = {data, data, data},
            .max_read_depth = UINT8_MAX};
}

// An entry that differs only in the membership bit is the second choice.
uint16_t find_pkey_index(const Device& device) {
    const auto wanted = static_cast<uint16_t>(settings::read_number(settings::ib_pkey));
    if (wanted == 0) return 0;
    constexpr uint16_t full_member = 0x8000;
    for (const uint16_t key : {wanted, static_cast<uint16_t>(wanted ^ full_member)}) {
        const int index = ibv_get_pkey_index(device.context(), device.port(), htobe16(key));
        if (index >= 0) return static_cast<uint16_t>(index);
    }
    log::warning("%s=%#x is not a partition of port %u of %s; using the port's first",
                 settings::ib_pkey.name, wanted, device.port(), device.name());
    return 0;
}

Gid first_gid(const Device& device) {
    ibv_gid gid{};
    if (ibv_query_gid(device.context(), device.port(), 0, &gid) != 0) fail_errno("query a GID");
    return std::bit_cast<Gid>(gid);
}

}  // namespace

std::optional<PortChoice> PortChoice::from(Reactor& reactor, const std::string& parameters) {
    const std::vector<std::string> words = split_words(parameters);
    DeviceList devices;
    ibv_device* const device = words.empty() ? nullptr : devices.find(words[0]);
    if (device == nullptr || device->transport_type != IBV_TRANSPORT_IB) return std::nullopt;
    const uint8_t given = words.size() > 1 ? cma::port_number(words[0], words[1]) : 0;
    const uint8_t number = std::max<uint8_t>(given, 1);
    return PortChoice{std::move(devices), device, number,
                      find_ip_address(reactor, words[0] + ' ' + std::to_string(number))};
}

Port::Port(TransportOwner& adapter, const PortChoice& choice, const char* provider_name,
           const Address& address)
    : IaResources(adapter, device_spec(choice, provider_name, address)),
      settings_(device),
      global_routing_(settings::read_number(settings::global_routing) != 0 ||
                      device.needs_routing_header()),
      mtu_is_set_(settings::read_number(settings::ib_mtu) != 0),
      pkey_index_(find_pkey_index(device)),
      gid_(first_gid(device)),
      ip_address_(choice.ip_address) {
    if (!ip_address_ || !device.is_roce()) return;
    const auto entry = find_gid(device, std::bit_cast<ibv_gid>(gid_of(*ip_address_)));
    if (entry) routed_gid_index_ = static_cast<uint8_t>(entry->gid_index);
}

std::optional<Gid> Port::routed_gid() const noexcept {
    if (!ip_address_ || !routed_gid_index_) return std::nullopt;
    return gid_of(*ip_address_);
}

QpAddress Port::address_of(uint32_t qpn, QpType type) const noexcept {
    return {device.port_attributes().lid, qpn, gid_, type};
}

ibv_mtu Port::own_mtu() const noexcept {
    constexpr uint32_t smallest = 256;
    return static_cast<ibv_mtu>(IBV_MTU_256 + std::countr_zero(device.mtu() / smallest));
}

ibv_mtu Port::mtu_with(const Message& peer) const noexcept {
    // A peer whose version states no MTU uses 2048, or DAPL_IB_MTU, which a job sets on all nodes.
    const int unstated = mtu_is_set_ ? own_mtu() : IBV_MTU_2048;
    return static_cast<ibv_mtu>(std::min<int>(own_mtu(), peer.mtu != 0 ? peer.mtu : unstated));
}

Message Port::request(uint32_t qpn, QpType type, const ConnectSpec& to) const noexcept {
    return {.mtu = static_cast<uint8_t>(own_mtu()),
            .source = address_of(qpn, type),
            .data = PrivateData(to.private_data),
            .type_of_service = to.type_of_service};
}

Message Port::reply(uint32_t qpn, const Message& request, Bytes private_data) const noexcept {
    return {.mtu = static_cast<uint8_t>(mtu_with(request)),
            .source = address_of(qpn, request.source.type),
            .data = PrivateData(private_data),
            .routed_gid = request.routed_gid ? routed_gid() : std::nullopt,
            .type_of_service = request.type_of_service};
}

ibv_ah_attr Port::path_to(const QpAddress& peer) const noexcept {
    ibv_ah_attr path{};
    path.port_num = device.port();
    path.dlid = peer.lid;
    // uDAPL's test programs pass a ucm address on without its GID. That leaves only the LID, and on
    // RoCE only this port, to send to.
    const bool has_gid = peer.gid != Gid{};
    if (has_gid ? global_routing_ : device.needs_routing_header()) {
        path.is_global = 1;
        path.grh.dgid = std::bit_cast<ibv_gid>(has_gid ? peer.gid : gid_);
        path.grh.hop_limit = settings_.hop_limit.value;
    }
    settings_.apply_given(path);
    return path;
}

ibv_ah_attr Port::path_between(const Message& own, const Message& peer) const noexcept {
    ibv_ah_attr path = path_to(peer.source);
    if (peer.routed_gid && routed_gid_index_) {
        path.grh.dgid = std::bit_cast<ibv_gid>(*peer.routed_gid);
        path.grh.sgid_index = *routed_gid_index_;
    }
    if (own.type_of_service != 0) path.grh.traffic_class = own.type_of_service;
    return path;
}

QpAttributes Port::init_attributes(QpType type) const noexcept {
    QpAttributes init{.mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT};
    init.values.qp_state = IBV_QPS_INIT;
    init.values.pkey_index = pkey_index_;
    init.values.port_num = device.port();
    if (type == QpType::ud) {
        init.mask |= IBV_QP_QKEY;
        init.values.qkey = queue_key;
    } else {
        init.mask |= IBV_QP_ACCESS_FLAGS;
        init.values.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
        if (device.capabilities().atomics) init.values.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
    }
    return init;
}

std::array<QpAttributes, 2> Port::connect_attributes(const Message& own, const Message& peer,
                                                     ReadDepths reads) const noexcept {
    QpAttributes receive{.mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER};
    receive.values.qp_state = IBV_QPS_RTR;
    receive.values.ah_attr = path_between(own, peer);
    receive.values.path_mtu = mtu_with(peer);
    receive.values.dest_qp_num = peer.source.qpn;
    receive.values.rq_psn = first_psn;
    receive.values.max_dest_rd_atomic = reads.in;
    receive.values.min_rnr_timer = settings_.rnr_timer.value;

    QpAttributes send{.mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC};
    send.values.qp_state = IBV_QPS_RTS;
    send.values.sq_psn = first_psn;
    send.values.timeout = settings_.ack_timer.value;
    send.values.retry_cnt = settings_.ack_retry.value;
    send.values.rnr_retry = settings_.rnr_retry.value;
    send.values.max_rd_atomic = reads.out;
    return {receive, send};
}

}  // namespace dapple::verbs::cm
