#include "provider/core/cr.hpp"

#include <cinttypes>

#include "provider/core/calls/entry.hpp"
#include "provider/core/service_point.hpp"

namespace dapple {

Cr::~Cr() {
    if (owns_endpoint()) {
        ia().destroy(*endpoint_);
    } else if (endpoint_ != nullptr) {
        endpoint_->set_idle_state(DAT_EP_STATE_UNCONNECTED);
    }
}

void Cr::take(Endpoint* endpoint, std::unique_ptr<ConnectRequest>& request) noexcept {
    endpoint_ = endpoint;
    request_ = std::move(request);
    remote_ = request_->remote();
    const Bytes data = request_->private_data();
    private_data_size_ = std::min(data.size(), private_data_.size());
    std::copy_n(data.begin(), private_data_size_, private_data_.begin());
}

bool Cr::owns_endpoint() const noexcept {
    return endpoint_ != nullptr && endpoint_->state() == DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING;
}

DAT_CR_PARAM Cr::parameters() noexcept {
    return {
        .remote_ia_address_ptr = remote_.get(),
        .remote_port_qual = remote_.port(),
        .private_data_size = static_cast<DAT_COUNT>(private_data_size_),
        // The pointer is never null: programs pass it to dat_cr_accept with a size of their own.
        .private_data = private_data_.data(),
        .local_ep_handle = endpoint_ != nullptr ? endpoint_->handle() : nullptr,
    };
}

void Cr::accept(Endpoint* given, Bytes private_data) {
    Endpoint* const endpoint = endpoint_ != nullptr ? endpoint_ : given;
    require(endpoint != nullptr && (given == nullptr || given == endpoint),
            invalid_handle<Endpoint>());
    require(endpoint == endpoint_ || endpoint->available(), bare(DAT_INVALID_STATE));
    endpoint->accept(*request_, qualifier_, private_data);
    endpoint_ = nullptr;
    ia().counters.add(AdapterCounter::requests_accepted);
}

void Cr::reject(Bytes private_data) {
    request_->reject(private_data);
    ia().counters.add(AdapterCounter::requests_rejected);
}

void Cr::hand_off(DAT_CONN_QUAL qualifier) {
    ServicePoint* const point = ServicePoint::find(ia(), qualifier);
    if (point == nullptr) {
        fail(bad_argument(2), "no service point of this IA has qualifier %" PRIu64, qualifier);
    }
    require(point->has_room(), error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY));
    point->receive(request_);
}

namespace {

DAT_RETURN cr_query(DAT_CR_HANDLE handle, DAT_CR_PARAM_MASK /*mask*/, DAT_CR_PARAM* out) {
    return query_call<Cr>("dat_cr_query", handle, out);
}

template <typename Decision>
DAT_RETURN decide(const char* call, DAT_CR_HANDLE handle, Decision&& decision) {
    return control_call<Cr>(call, handle, [&](Cr& cr) {
        decision(cr, cr.ia());
        cr.ia().destroy(cr);
    });
}

DAT_RETURN cr_accept(DAT_CR_HANDLE handle, DAT_EP_HANDLE endpoint, DAT_COUNT size, DAT_PVOID data) {
    return decide("dat_cr_accept", handle, [&](Cr& cr, const Ia& ia) {
        auto* const given = ia.optional_object<Endpoint>(endpoint);
        cr.accept(given, private_data_argument(size, data, ia.capabilities().accept_data, 3));
    });
}

DAT_RETURN cr_reject(DAT_CR_HANDLE handle, DAT_COUNT size, DAT_PVOID data) {
    return decide("dat_cr_reject", handle, [&](Cr& cr, const Ia& ia) {
        cr.reject(private_data_argument(size, data, ia.capabilities().reject_data, 2));
    });
}

DAT_RETURN cr_handoff(DAT_CR_HANDLE handle, DAT_CONN_QUAL qualifier) {
    return decide("dat_cr_handoff", handle, [&](Cr& cr, const Ia&) { cr.hand_off(qualifier); });
}

}  // namespace

void install_cr_calls(DAT_PROVIDER& table) noexcept {
    table.cr_query_func = cr_query;
    table.cr_accept_func = cr_accept;
    table.cr_reject_func = cr_reject;
    table.cr_handoff_func = cr_handoff;
}

}  // namespace dapple
