// libdaplsoft: the core and the IB extensions on the software transport.
#include "provider/core/spi/provider.hpp"

#include "extensions/dto/calls.hpp"
#include "provider/core/calls/data_calls.hpp"
#include "provider/soft/fast_path.hpp"
#include "provider/soft/flow/flow_carrier.hpp"
#include "provider/soft/flow/rail_names.hpp"
#include "provider/soft/iwarp/tcp_carrier.hpp"
#include "provider/soft/shm/records.hpp"
#include "provider/soft/shm/shm_carrier.hpp"
#include "provider/soft/soft_transport.hpp"

namespace dapple {
namespace {

using FastCalls = soft::FastCalls<soft::shm::ShmLink>;

// A connect tries these in order.
constexpr std::array<soft::LinkKind, 3> link_kinds{{
    {.name = "shm",
     .is_default = true,
     .maps_memory = true,
     .make_carrier = soft::shm::make_carrier},
    {.name = "tcp",
     .is_default = true,
     .maps_memory = false,
     .make_carrier = soft::iwarp::make_carrier},
    {.name = "flow",
     .is_default = false,
     .maps_memory = false,
     .make_carrier = soft::flow::make_carrier,
     .addresses_of = soft::flow::addresses_of_rails},
}};

std::unique_ptr<Transport> open_transport(TransportOwner& owner, const std::string& parameters) {
    return std::make_unique<soft::SoftTransport>(
        owner, soft::SoftTransport::Parameters(parameters, link_kinds), FastCalls::binding);
}

}  // namespace

constinit const ProviderSpec provider_spec{
    open_transport, ib::extension, ib::DtoCalls<FastCalls>::operate, DataCalls<FastCalls>::install};

}  // namespace dapple
