#include "provider/core/service_point.hpp"

#include <cinttypes>

#include "provider/core/calls/entry.hpp"
#include "provider/core/cr.hpp"

namespace dapple {

ServicePoint::ServicePoint(Ia& owner, DAT_HANDLE_TYPE kind, Evd& evd)
    : Object(owner, kind), evd_(&evd), backlog_token_(std::make_shared<char>()) {}

ServicePoint* ServicePoint::find(const Ia& ia, DAT_CONN_QUAL qualifier) noexcept {
    for (const DAT_HANDLE_TYPE kind : {Psp::handle_type, Rsp::handle_type, Csp::handle_type}) {
        for (const auto& object : ia.objects(kind)) {
            auto& point = static_cast<ServicePoint&>(*object);
            if (point.qualifier_ == qualifier) return &point;
        }
    }
    return nullptr;
}

bool ServicePoint::listen(DAT_CONN_QUAL qualifier) {
    qualifier_ = qualifier;
    listener_ = ia().transport().listen(qualifier, [this](std::unique_ptr<ConnectRequest> request) {
        on_request(std::move(request));
    });
    return listener_ != nullptr;
}

bool ServicePoint::has_room() const noexcept {
    return pending() < int64_t{evd_->length()} + Evd::overflow_allowance;
}

// A request that is dropped here is refused.
void ServicePoint::on_request(std::unique_ptr<ConnectRequest> request) noexcept {
    ia().counters.add(AdapterCounter::requests_received);
    if (request->service_type() != DAT_SERVICE_TYPE_RC) {
        ia().counters.add(AdapterCounter::address_requests_received);
    }
    if (has_room()) {
        guarded("connection request", [&] { receive(request); });
        return;
    }
    ia().counters.add(AdapterCounter::requests_overflowed);
    if (type != Rsp::handle_type && !std::exchange(overflow_reported_, true)) {
        log::warning("%s: qualifier %" PRIu64 " refuses requests while %ld are undecided",
                     ia().name().c_str(), qualifier_, pending());
    }
}

void ServicePoint::receive(std::unique_ptr<ConnectRequest>& request) {
    auto control_event = std::make_unique<ControlEvent>();
    const DAT_SERVICE_TYPE service_type = request->service_type();
    Cr& cr = ia().create<Cr>(qualifier_, backlog_token_);
    try {
        cr.take(endpoint_for_request(service_type), request);
    } catch (...) {
        ia().destroy(cr);
        throw;
    }
    control_event->event.event_number = DAT_CONNECTION_REQUEST_EVENT;
    auto& arrival = control_event->event.event_data.cr_arrival_event_data;
    arrival.sp_handle.psp_handle = handle();
    arrival.local_ia_address_ptr = ia().address();
    arrival.conn_qual = qualifier_;
    arrival.cr_handle = cr.handle();
    if (service_type != DAT_SERVICE_TYPE_RC) ia().service()->describe_request(control_event->event);
    evd_->post(std::move(control_event));
}

Endpoint& ServicePoint::make_tentative_endpoint(DAT_SERVICE_TYPE service_type) const {
    EndpointConfig config;
    config.attributes = default_endpoint_attributes(ia().capabilities());
    config.attributes.service_type = service_type;
    if (evd().takes(DAT_EVD_CONNECTION_FLAG)) config.connect_evd = evd().shared();
    auto& endpoint = ia().create<Endpoint>(config);
    endpoint.set_idle_state(DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING);
    return endpoint;
}

Endpoint* Psp::endpoint_for_request(DAT_SERVICE_TYPE service_type) {
    return flags_ == DAT_PSP_PROVIDER_FLAG ? &make_tentative_endpoint(service_type) : nullptr;
}

Rsp::Rsp(Ia& owner, Evd& events, Endpoint* endpoint)
    : ServicePoint(owner, handle_type, events),
      reserved_(endpoint),
      endpoint_handle_(endpoint != nullptr ? endpoint->handle() : nullptr) {
    if (endpoint == nullptr) return;
    if (endpoint->state() != DAT_EP_STATE_UNCONNECTED) endpoint->fail_for_state();
    endpoint->set_idle_state(DAT_EP_STATE_RESERVED);
}

Rsp::~Rsp() {
    if (reserved_ != nullptr) reserved_->set_idle_state(DAT_EP_STATE_UNCONNECTED);
}

Endpoint* Rsp::endpoint_for_request(DAT_SERVICE_TYPE service_type) {
    Endpoint* endpoint = std::exchange(reserved_, nullptr);
    if (endpoint != nullptr) {
        endpoint->set_idle_state(DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
    } else {
        endpoint = &make_tentative_endpoint(service_type);
    }
    spent_ = true;
    return endpoint;
}

namespace {

Evd& request_evd_argument(const Ia& ia, DAT_EVD_HANDLE handle) {
    Evd& evd = ia.object<Evd>(handle, DAT_INVALID_HANDLE_EVD_CR);
    require(evd.takes(DAT_EVD_CR_FLAG), invalid_handle<Evd>(DAT_INVALID_HANDLE_EVD_CR));
    return evd;
}

// Listens on `qualifier` or, if that is null, on any free one. Destroys `point` on failure.
DAT_CONN_QUAL start(ServicePoint& point, const DAT_CONN_QUAL* qualifier, DAT_RETURN taken) {
    try {
        if (qualifier != nullptr) {
            require(point.listen(*qualifier), taken);
            return *qualifier;
        }
        // The choice stays within 16 bits, as programs pass the result through htons().
        const PortRange& ports = point.ia().ports;
        const auto take = [&](uint16_t port) {
            return point.listen(port) && !point.shares_qualifier();
        };
        if (const auto chosen = ports.find(take)) return *chosen;
        fail(bare(DAT_CONN_QUAL_UNAVAILABLE), "every qualifier from %u to %u is in use; widen %s",
             ports.first(), ports.last(), settings::port_range.name);
    } catch (...) {
        point.ia().destroy(point);
        throw;
    }
}

// Programs compare this with the bare value to decide whether to try the next qualifier.
constexpr DAT_RETURN qualifier_in_use = bare(DAT_CONN_QUAL_IN_USE);

Psp& create_psp(Ia& ia, DAT_EVD_HANDLE evd_handle, DAT_PSP_FLAGS flags, const DAT_PSP_HANDLE* out) {
    Evd& evd = request_evd_argument(ia, evd_handle);
    require(flags == DAT_PSP_CONSUMER_FLAG || flags == DAT_PSP_PROVIDER_FLAG, bad_argument(4));
    require(out != nullptr, bad_argument(5));
    return ia.create<Psp>(evd, flags);
}

DAT_RETURN psp_create(DAT_IA_HANDLE handle, DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE evd,
                      DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* out) {
    return control_call<Ia>("dat_psp_create", handle, [&](Ia& ia) {
        Psp& psp = create_psp(ia, evd, flags, out);
        start(psp, &qualifier, qualifier_in_use);
        *out = psp.handle();
    });
}

DAT_RETURN psp_create_any(DAT_IA_HANDLE handle, DAT_CONN_QUAL* qualifier, DAT_EVD_HANDLE evd,
                          DAT_PSP_FLAGS flags, DAT_PSP_HANDLE* out) {
    return control_call<Ia>("dat_psp_create_any", handle, [&](Ia& ia) {
        require(qualifier != nullptr, bad_argument(2));
        Psp& psp = create_psp(ia, evd, flags, out);
        *qualifier = start(psp, nullptr, qualifier_in_use);
        *out = psp.handle();
        ia.counters.add(AdapterCounter::qualifiers_chosen);
    });
}

DAT_RETURN rsp_create(DAT_IA_HANDLE handle, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep_handle,
                      DAT_EVD_HANDLE evd_handle, DAT_RSP_HANDLE* out) {
    return control_call<Ia>("dat_rsp_create", handle, [&](Ia& ia) {
        auto* const endpoint = ia.optional_object<Endpoint>(ep_handle);
        Evd& evd = request_evd_argument(ia, evd_handle);
        require(out != nullptr, bad_argument(5));
        Rsp& rsp = ia.create<Rsp>(evd, endpoint);
        start(rsp, &qualifier, qualifier_in_use);
        *out = rsp.handle();
    });
}

// Returns whichever of the transport's addresses is nearer to what the consumer has asked for.
Address own_address(const Transport& transport, int family, const std::optional<Address>& wanted) {
    const Address& first = transport.address();
    const std::optional<Address> second = transport.second_address();
    const bool use_second =
        second && (first.family() != family || (wanted && wanted->same_host(*second)));
    return use_second ? *second : first;
}

DAT_RETURN csp_create(DAT_IA_HANDLE handle, DAT_COMM* comm, DAT_IA_ADDRESS_PTR address,
                      DAT_EVD_HANDLE evd_handle, DAT_CSP_HANDLE* out) {
    return control_call<Ia>("dat_csp_create", handle, [&](Ia& ia) {
        require(comm != nullptr, bad_argument(2));
        require(address != nullptr, bad_argument(3));
        Evd& evd = request_evd_argument(ia, evd_handle);
        require(out != nullptr, bad_argument(5));
        const std::optional<Address> at = Address::from(address);
        const Address own = own_address(ia.transport(), comm->domain, at);
        require(comm->domain == own.family() && comm->type == SOCK_STREAM &&
                    (comm->protocol == 0 || comm->protocol == IPPROTO_TCP),
                error(DAT_COMM_NOT_SUPPORTED));
        if (!at || !(at->is_wildcard() || at->same_host(own))) {
            fail(error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNSUPPORTED),
                 "%s takes its own address, %s, or the wildcard", ia.name().c_str(),
                 own.host().c_str());
        }
        Csp& csp = ia.create<Csp>(evd, *comm, own);
        const DAT_CONN_QUAL port = at->port();
        start(csp, port != 0 ? &port : nullptr, error(DAT_PORT_IN_USE));
        *out = csp.handle();
    });
}

DAT_RETURN psp_query(DAT_PSP_HANDLE handle, DAT_PSP_PARAM_MASK /*mask*/, DAT_PSP_PARAM* out) {
    return query_call<Psp>("dat_psp_query", handle, out);
}

DAT_RETURN rsp_query(DAT_RSP_HANDLE handle, DAT_RSP_PARAM_MASK /*mask*/, DAT_RSP_PARAM* out) {
    return query_call<Rsp>("dat_rsp_query", handle, out);
}

DAT_RETURN csp_query(DAT_CSP_HANDLE handle, DAT_CSP_PARAM_MASK /*mask*/, DAT_CSP_PARAM* out) {
    return query_call<Csp>("dat_csp_query", handle, out);
}

template <typename T>
DAT_RETURN free_point(const char* call, DAT_HANDLE handle) {
    return control_call<T>(call, handle, [](T& point) { point.ia().destroy(point); });
}

}  // namespace

void install_service_point_calls(DAT_PROVIDER& table) noexcept {
    table.psp_create_func = psp_create;
    table.psp_create_any_func = psp_create_any;
    table.psp_query_func = psp_query;
    table.psp_free_func = [](DAT_HANDLE psp) { return free_point<Psp>("dat_psp_free", psp); };
    table.rsp_create_func = rsp_create;
    table.rsp_query_func = rsp_query;
    table.rsp_free_func = [](DAT_HANDLE rsp) { return free_point<Rsp>("dat_rsp_free", rsp); };
    table.csp_create_func = csp_create;
    table.csp_query_func = csp_query;
    table.csp_free_func = [](DAT_HANDLE csp) { return free_point<Csp>("dat_csp_free", csp); };
}

}  // namespace dapple
