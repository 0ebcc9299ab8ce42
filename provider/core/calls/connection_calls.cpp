// The calls that connect, disconnect and reset an endpoint.
#include <dat2/dapple.h>

#include "provider/core/calls/entry.hpp"
#include "provider/core/endpoint.hpp"

namespace dapple {
namespace {

uint8_t type_of_service(const Ia& ia, DAT_QOS qos) {
    if (qos == DAT_QOS_BEST_EFFORT) return ia.settings().type_of_service;
    require(ia.capabilities().type_of_service, error(DAT_MODEL_NOT_SUPPORTED));
    // The code points of RFC 4594, shifted into the IP header's byte.
    switch (qos) {
        case DAT_QOS_ECONOMY: return 0x20;          // CS1, low-priority data
        case DAT_QOS_HIGH_THROUGHPUT: return 0x28;  // AF11
        case DAT_QOS_LOW_LATENCY: return 0x48;      // AF21
        case DAT_QOS_PREMIUM: return 0xb8;          // EF
        default: fail(error(DAT_MODEL_NOT_SUPPORTED));
    }
}

Address address_argument(const sockaddr* address) {
    require(address != nullptr, bad_argument(2));
    const std::optional<Address> parsed = Address::from(address);
    if (!parsed) {
        fail(error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
             "the address has family %d; give an AF_INET or AF_INET6 one", address->sa_family);
    }
    return *parsed;
}

// The arguments that the connect calls share. The timeout is argument `position`, and the private
// data the next two.
struct Attempt {
    DAT_TIMEOUT timeout;
    DAT_COUNT data_size;
    const void* data;
    DAT_QOS qos;
    int position;

    void make(Endpoint& endpoint, const Address& remote, DAT_CONN_QUAL qualifier,
              std::vector<Address> alternatives = {}) const {
        const Ia& ia = endpoint.ia();
        require(timeout != 0, bad_argument(position));
        const Bytes private_data =
            private_data_argument(data_size, data, ia.capabilities().connect_data, position + 1);
        endpoint.connect(
            {remote, qualifier, private_data, type_of_service(ia, qos), std::move(alternatives)},
            timeout);
    }
};

DAT_RETURN ep_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qualifier,
                      DAT_TIMEOUT timeout, DAT_COUNT data_size, DAT_PVOID data, DAT_QOS qos,
                      DAT_CONNECT_FLAGS flags) {
    return control_call<Endpoint>("dat_ep_connect", handle, [&](Endpoint& endpoint) {
        const Address remote = address_argument(address);
        require(flags == DAT_CONNECT_DEFAULT_FLAG, error(DAT_MODEL_NOT_SUPPORTED));
        Attempt{timeout, data_size, data, qos, 4}.make(endpoint, remote, qualifier);
    });
}

DAT_RETURN ep_common_connect(DAT_EP_HANDLE handle, DAT_IA_ADDRESS_PTR address, DAT_TIMEOUT timeout,
                             DAT_COUNT data_size, DAT_PVOID data) {
    return control_call<Endpoint>("dat_ep_common_connect", handle, [&](Endpoint& endpoint) {
        const Address remote = address_argument(address);
        require(remote.port() != 0, error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_MALFORMED));
        Attempt{timeout, data_size, data, DAT_QOS_BEST_EFFORT, 3}.make(endpoint, remote,
                                                                       remote.port());
    });
}

DAT_RETURN ep_dup_connect(DAT_EP_HANDLE handle, DAT_EP_HANDLE model, DAT_TIMEOUT timeout,
                          DAT_COUNT data_size, DAT_PVOID data, DAT_QOS qos) {
    return control_call<Endpoint>("dat_ep_dup_connect", handle, [&](Endpoint& endpoint) {
        const ConnectSpec same = endpoint.ia().object<Endpoint>(model).connect_target();
        Attempt{timeout, data_size, data, qos, 3}.make(endpoint, same.remote, same.qualifier);
    });
}

DAT_RETURN ep_disconnect(DAT_EP_HANDLE handle, DAT_CLOSE_FLAGS flags) {
    return control_call<Endpoint>("dat_ep_disconnect", handle,
                                  [&](Endpoint& endpoint) { endpoint.disconnect(flags); });
}

DAT_RETURN ep_reset(DAT_EP_HANDLE handle) {
    return control_call<Endpoint>("dat_ep_reset", handle,
                                  [](Endpoint& endpoint) { endpoint.reset(); });
}

}  // namespace

DAT_RETURN connect_any(DAT_EP_HANDLE handle, va_list arguments) {
    const auto* const addresses = va_arg(arguments, const sockaddr_storage*);
    const auto count = va_arg(arguments, DAT_COUNT);
    const auto qualifier = va_arg(arguments, DAT_CONN_QUAL);
    const auto timeout = va_arg(arguments, DAT_TIMEOUT);
    const auto data_size = va_arg(arguments, DAT_COUNT);
    const auto* const data = va_arg(arguments, const void*);
    return control_call<Endpoint>("dapple_connect_any", handle, [&](Endpoint& endpoint) {
        require(addresses != nullptr, bad_argument(2));
        if (count < 1 || count > DAPPLE_MAX_CONNECT_ADDRESSES) {
            fail(bad_argument(3), "%d addresses given; give from 1 to %d", count,
                 DAPPLE_MAX_CONNECT_ADDRESSES);
        }
        std::vector<Address> all;
        for (const sockaddr_storage& each : std::span(addresses, count)) {
            all.push_back(address_argument(reinterpret_cast<const sockaddr*>(&each)));
        }
        Attempt{timeout, data_size, data, DAT_QOS_BEST_EFFORT, 5}.make(
            endpoint, all.front(), qualifier, {all.begin() + 1, all.end()});
    });
}

void install_connection_calls(DAT_PROVIDER& table) noexcept {
    table.ep_connect_func = ep_connect;
    table.ep_common_connect_func = ep_common_connect;
    table.ep_dup_connect_func = ep_dup_connect;
    table.ep_disconnect_func = ep_disconnect;
    table.ep_reset_func = ep_reset;
}

}  // namespace dapple
