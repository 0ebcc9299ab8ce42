// The interface between the core and the extension that implements dat_extension_op.
#pragma once

#include <string>
#include <vector>

#include "provider/core/spi/cookie.hpp"

namespace dapple {

class Endpoint;
class Ia;
class ConnectRequest;
struct Capabilities;
struct ConnectSpec;

using NamedValues = std::vector<std::pair<std::string, std::string>>;

// A service type besides DAT's own, for one IA. Its endpoints have no connection: each may connect
// and accept any number of times, and the first of these gives it a channel for life. The methods
// run under the control lock.
class Service : public Interface {
public:
    virtual DAT_SERVICE_TYPE type() const noexcept = 0;
    virtual DAT_EVENT_NUMBER request_event() const noexcept = 0;
    // Finishes the event for a request of this type. Its arrival data is filled in.
    virtual void describe_request(DAT_EVENT& event) const noexcept = 0;

    // After a Failure, nothing has changed.
    virtual void connect(Endpoint& endpoint, const ConnectSpec& to, DAT_TIMEOUT timeout) = 0;
    virtual void accept(Endpoint& endpoint, ConnectRequest& request, Bytes private_data) = 0;
};

struct Extension {
    // Finishes the event for a cookie whose opcode is not standard. Its DTO data is filled in,
    // and the rest is zero.
    void (*describe)(const Cookie& cookie, DAT_EVENT& event) noexcept;
    // Adds the IA attributes for the extensions that a transport's capabilities allow.
    void (*advertise)(const Capabilities& capabilities, DAT_IA_ATTR& adapter, NamedValues& named);
    // Returns null if the IA's transport cannot carry the service.
    std::unique_ptr<Service> (*open_service)(Ia& ia);
    // Returns what answers `datinfo --pid` for as long as it exists, or null.
    std::unique_ptr<Interface> (*open_inspector)(Ia& ia);
    // Called under the control lock when an IA is about to close, or the process exits with it
    // open.
    void (*closing)(Ia& ia);
    // Bits of DAT_MEM_PRIV_FLAGS beyond DAT's own.
    uint32_t privileges;
};

}  // namespace dapple
