// The calls that create, change, query and free an endpoint.
#include "provider/core/calls/entry.hpp"
#include "provider/core/endpoint.hpp"

namespace dapple {
namespace {

Use<Evd> evd_argument(const Ia& ia, DAT_EVD_HANDLE handle, int streams, DAT_RETURN_SUBTYPE role) {
    Evd* const evd = ia.optional_object<Evd>(handle, role);
    require(evd == nullptr || evd->takes(streams), invalid_handle<Evd>(role));
    return Use<Evd>(evd);
}

std::shared_ptr<SharedEvd> connect_evd_argument(const Ia& ia, DAT_EVD_HANDLE handle) {
    if (handle == nullptr) return nullptr;
    constexpr DAT_RETURN unusable = invalid_handle<Evd>(DAT_INVALID_HANDLE_EVD_CONN);
    require(is_pointer(handle), unusable);
    // The EVD may be of any IA that this library serves, and those have the same calls.
    const DAT_PROVIDER* const table = static_cast<Handle*>(handle)->table;
    const Evd* const evd = called_as<Evd>(handle);
    require(evd != nullptr && table->ep_create_func == ia.table->ep_create_func && evd->shared(),
            unusable);
    return evd->shared();
}

void set_handles(const Ia& ia, EndpointConfig& config, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive,
                 DAT_EVD_HANDLE request, DAT_EVD_HANDLE connect) {
    config.pz = Use<Pz>(ia.optional_object<Pz>(pz));
    config.receive_evd = evd_argument(ia, receive, DAT_EVD_DTO_FLAG, DAT_INVALID_HANDLE_EVD_RECV);
    config.request_evd = evd_argument(ia, request, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG,
                                      DAT_INVALID_HANDLE_EVD_REQUEST);
    config.connect_evd = connect_evd_argument(ia, connect);
    require(!config.srq || config.receive_evd, invalid_handle<Evd>(DAT_INVALID_HANDLE_EVD_RECV));
}

// Checks the attributes, and returns them as the endpoint stores them.
DAT_EP_ATTR checked_attributes(const Capabilities& can, DAT_EP_ATTR asked, int position) {
    const auto check = [&](const char* name, int64_t value, uint32_t limit) {
        if (value < 0 || value > limit) {
            fail(bad_argument(position) & ~DAT_CLASS_ERROR, "%s is %lld; it may be from 0 to %u",
                 name, static_cast<long long>(value), limit);
        }
    };
    check("max_message_size", asked.max_message_size, can.message_size);
    check("max_rdma_size", asked.max_rdma_size, can.message_size);
    check("max_recv_dtos", asked.max_recv_dtos, can.queue_depth);
    check("max_request_dtos", asked.max_request_dtos, can.queue_depth);
    check("max_recv_iov", asked.max_recv_iov, can.segments);
    check("max_request_iov", asked.max_request_iov, can.segments);
    check("max_rdma_read_in", asked.max_rdma_read_in, can.reads_in);
    check("max_rdma_read_out", asked.max_rdma_read_out, can.reads_out);
    require((asked.recv_completion_flags & DAT_COMPLETION_SUPPRESS_FLAG) == 0,
            bad_argument(position));

    // uDAPL 2.1.10 reads none of these, so programs leave anything in them.
    const auto max_segments = static_cast<DAT_COUNT>(can.segments);
    for (DAT_COUNT* segments : {&asked.max_rdma_read_iov, &asked.max_rdma_write_iov}) {
        if (*segments < 0 || *segments > max_segments) *segments = asked.max_request_iov;
    }
    asked.ep_transport_specific_count = asked.ep_provider_specific_count = 0;
    asked.ep_transport_specific = asked.ep_provider_specific = nullptr;
    return asked;
}

// A queue must have a depth if it has an EVD, and no depth otherwise.
void check_depths(const EndpointConfig& config, int position) {
    const DAT_EP_ATTR& asked = config.attributes;
    const bool receives_agree =
        config.srq || (config.receive_evd ? asked.max_recv_dtos != 0 && asked.max_recv_iov != 0
                                          : asked.max_recv_dtos == 0);
    if (!receives_agree) {
        fail(bad_argument(position),
             "max_recv_dtos is %d and max_recv_iov %d, with%s a receive EVD", asked.max_recv_dtos,
             asked.max_recv_iov, config.receive_evd ? "" : "out");
    }
    if (static_cast<bool>(config.request_evd) != (asked.max_request_dtos != 0)) {
        fail(bad_argument(position), "max_request_dtos is %d, with%s a request EVD",
             asked.max_request_dtos, config.request_evd ? "" : "out");
    }
}

// The attributes are argument `position`, and the result the next.
void create_endpoint(Ia& ia, EndpointConfig& config, const DAT_EP_ATTR* asked, int position,
                     DAT_EP_HANDLE* out) {
    require(out != nullptr, bad_argument(position + 1));
    config.attributes = default_endpoint_attributes(ia.capabilities());
    if (asked != nullptr) {
        config.attributes = checked_attributes(ia.capabilities(), *asked, position);
        check_depths(config, position);
    }
    *out = ia.create<Endpoint>(config).handle();
}

DAT_RETURN ep_create(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive,
                     DAT_EVD_HANDLE request, DAT_EVD_HANDLE connect, const DAT_EP_ATTR* asked,
                     DAT_EP_HANDLE* out) {
    return control_call<Ia>("dat_ep_create", handle, [&](Ia& ia) {
        EndpointConfig config;
        set_handles(ia, config, pz, receive, request, connect);
        create_endpoint(ia, config, asked, 6, out);
    });
}

DAT_RETURN ep_create_with_srq(DAT_IA_HANDLE handle, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE receive,
                              DAT_EVD_HANDLE request, DAT_EVD_HANDLE connect, DAT_SRQ_HANDLE srq,
                              const DAT_EP_ATTR* asked, DAT_EP_HANDLE* out) {
    return control_call<Ia>("dat_ep_create_with_srq", handle, [&](Ia& ia) {
        EndpointConfig config;
        config.srq = Use<Srq>(&ia.object<Srq>(srq));
        set_handles(ia, config, pz, receive, request, connect);
        create_endpoint(ia, config, asked, 7, out);
    });
}

DAT_EP_ATTR merged_attributes(DAT_EP_ATTR merged, const DAT_EP_ATTR& given,
                              DAT_EP_PARAM_MASK mask) {
    const auto take = [&](DAT_EP_PARAM_MASK field, auto member) {
        if ((mask & field) != 0) merged.*member = given.*member;
    };
    take(DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE, &DAT_EP_ATTR::service_type);
    take(DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE, &DAT_EP_ATTR::max_message_size);
    take(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE, &DAT_EP_ATTR::max_rdma_size);
    take(DAT_EP_FIELD_EP_ATTR_QOS, &DAT_EP_ATTR::qos);
    take(DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS, &DAT_EP_ATTR::recv_completion_flags);
    take(DAT_EP_FIELD_EP_ATTR_REQUEST_COMPLETION_FLAGS, &DAT_EP_ATTR::request_completion_flags);
    take(DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &DAT_EP_ATTR::max_recv_dtos);
    take(DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS, &DAT_EP_ATTR::max_request_dtos);
    take(DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &DAT_EP_ATTR::max_recv_iov);
    take(DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV, &DAT_EP_ATTR::max_request_iov);
    take(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN, &DAT_EP_ATTR::max_rdma_read_in);
    take(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT, &DAT_EP_ATTR::max_rdma_read_out);
    take(DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW, &DAT_EP_ATTR::srq_soft_hw);
    take(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV, &DAT_EP_ATTR::max_rdma_read_iov);
    take(DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV, &DAT_EP_ATTR::max_rdma_write_iov);
    return merged;
}

DAT_RETURN ep_modify(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK mask, const DAT_EP_PARAM* given) {
    return control_call<Endpoint>("dat_ep_modify", handle, [&](Endpoint& endpoint) {
        constexpr DAT_EP_PARAM_MASK modifiable =
            DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
            DAT_EP_FIELD_REQUEST_EVD_HANDLE | DAT_EP_FIELD_CONNECT_EVD_HANDLE |
            DAT_EP_FIELD_EP_ATTR_ALL;
        require((mask & ~modifiable) == 0, bad_argument(2));
        require(given != nullptr, bad_argument(3));
        if (endpoint.state() != DAT_EP_STATE_UNCONNECTED && !endpoint.held_for_request()) {
            endpoint.fail_for_state();
        }

        const DAT_EP_PARAM present = endpoint.parameters();
        const auto pick = [&](DAT_EP_PARAM_MASK field, DAT_HANDLE DAT_EP_PARAM::*member) {
            return ((mask & field) != 0 ? *given : present).*member;
        };
        EndpointConfig config = endpoint.config();
        set_handles(endpoint.ia(), config, pick(DAT_EP_FIELD_PZ_HANDLE, &DAT_EP_PARAM::pz_handle),
                    pick(DAT_EP_FIELD_RECV_EVD_HANDLE, &DAT_EP_PARAM::recv_evd_handle),
                    pick(DAT_EP_FIELD_REQUEST_EVD_HANDLE, &DAT_EP_PARAM::request_evd_handle),
                    pick(DAT_EP_FIELD_CONNECT_EVD_HANDLE, &DAT_EP_PARAM::connect_evd_handle));
        config.attributes =
            checked_attributes(endpoint.ia().capabilities(),
                               merged_attributes(config.attributes, given->ep_attr, mask), 3);
        endpoint.reconfigure(config);
    });
}

DAT_RETURN ep_query(DAT_EP_HANDLE handle, DAT_EP_PARAM_MASK /*mask*/, DAT_EP_PARAM* out) {
    return query_call<Endpoint>("dat_ep_query", handle, out);
}

DAT_RETURN ep_free(DAT_EP_HANDLE handle) {
    return control_call<Endpoint>("dat_ep_free", handle, [](Endpoint& endpoint) {
        if (endpoint.held_for_request()) endpoint.fail_for_state();
        endpoint.abort_and_wait(CloseReason::disconnected);
        wait_until(endpoint.ia().reactor, [&] { return !endpoint.in_use(); });
        endpoint.ia().destroy(endpoint);
    });
}

DAT_RETURN ep_get_status(DAT_EP_HANDLE handle, DAT_EP_STATE* state, DAT_BOOLEAN* receives_idle,
                         DAT_BOOLEAN* requests_idle) {
    return unlocked_call<Endpoint>("dat_ep_get_status", handle, [&](Endpoint& endpoint) {
        const Endpoint::Status status = endpoint.status();
        const auto idle = [](uint64_t outstanding) {
            return outstanding == 0 ? DAT_TRUE : DAT_FALSE;
        };
        if (state != nullptr) *state = status.state;
        if (receives_idle != nullptr) *receives_idle = idle(status.receives_outstanding);
        if (requests_idle != nullptr) *requests_idle = idle(status.requests_outstanding);
    });
}

DAT_RETURN ep_recv_query(DAT_EP_HANDLE handle, DAT_COUNT* allocated, DAT_COUNT* span) {
    return control_call<Endpoint>("dat_ep_recv_query", handle, [&](Endpoint& endpoint) {
        const bool known = !endpoint.config().srq || endpoint.ia().capabilities().high_watermark;
        const ControlReleased released(endpoint.ia().reactor);
        const DAT_COUNT held = known
                                   ? static_cast<DAT_COUNT>(endpoint.status().receives_outstanding)
                                   : DAT_VALUE_UNKNOWN;
        if (allocated != nullptr) *allocated = held;
        // Messages arrive in order, so the receives held leave no gaps.
        if (span != nullptr) *span = held;
    });
}

DAT_RETURN ep_set_watermark(DAT_EP_HANDLE handle, DAT_COUNT soft, DAT_COUNT hard) {
    return control_call<Endpoint>("dat_ep_set_watermark", handle,
                                  [&](Endpoint& endpoint) { endpoint.set_watermarks(soft, hard); });
}

}  // namespace

void install_ep_calls(DAT_PROVIDER& table) noexcept {
    table.ep_create_func = ep_create;
    table.ep_create_with_srq_func = ep_create_with_srq;
    table.ep_modify_func = ep_modify;
    table.ep_query_func = ep_query;
    table.ep_free_func = ep_free;
    table.ep_get_status_func = ep_get_status;
    table.ep_recv_query_func = ep_recv_query;
    table.ep_set_watermark_func = ep_set_watermark;
}

}  // namespace dapple
