// libdaplsoft: the core and the IB extensions on the software transport.
#include "provider/core/spi/provider.hpp"

#include "extensions/dto/calls.hpp"
#include "provider/core/calls/data_calls.hpp"
#include "provider/soft/express.hpp"
#include "provider/soft/shm/short.hpp"
#include "provider/soft/soft_transport.hpp"

namespace dapple {
namespace {

using FastCalls = soft::FastCalls<soft::shm::ShmLink>;

std::unique_ptr<Transport> open_transport(TransportOwner& owner, const std::string& parameters) {
    return std::make_unique<soft::SoftTransport>(owner, parameters);
}

}  // namespace

constinit const ProviderSpec provider_spec{
    open_transport, ib::extension, ib::DtoCalls<FastCalls>::operate, DataCalls<FastCalls>::install};

}  // namespace dapple
