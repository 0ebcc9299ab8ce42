// Service points: the three ways to listen. They differ only in how they are named and in which
// endpoint, if any, comes with a request.
#pragma once

#include "provider/core/endpoint.hpp"

namespace dapple {

class ServicePoint : public Object {
public:
    // Returns the service point that listens on `qualifier`, or null.
    static ServicePoint* find(const Ia& ia, DAT_CONN_QUAL qualifier) noexcept;

    // Returns false if the qualifier is in use.
    bool listen(DAT_CONN_QUAL qualifier);
    DAT_CONN_QUAL qualifier() const noexcept { return qualifier_; }
    // Counts the requests that have been neither accepted nor rejected.
    long pending() const noexcept { return backlog_token_.use_count() - 1; }
    bool shares_qualifier() const noexcept { return listener_->shares_qualifier(); }
    virtual bool has_room() const noexcept;
    // Passes the request to receive() if there is room, and otherwise refuses it.
    void on_request(std::unique_ptr<ConnectRequest> request) noexcept;
    // Creates a Cr for the request and posts its event. After a Failure, `request` is untouched.
    void receive(std::unique_ptr<ConnectRequest>& request);

protected:
    ServicePoint(Ia& owner, DAT_HANDLE_TYPE kind, Evd& evd);

    // Returns null if the consumer is to supply the endpoint.
    virtual Endpoint* endpoint_for_request(DAT_SERVICE_TYPE /*service_type*/) { return nullptr; }

    // Creates an endpoint for the consumer to configure. It is destroyed with its request unless
    // that is accepted.
    Endpoint& make_tentative_endpoint(DAT_SERVICE_TYPE service_type) const;
    Evd& evd() const noexcept { return *evd_; }

private:
    Use<Evd> evd_;
    DAT_CONN_QUAL qualifier_ = 0;
    // Each pending Cr holds a copy, so the use count gives the backlog. A Cr may outlive the
    // service point.
    std::shared_ptr<void> backlog_token_;
    bool overflow_reported_ = false;
    std::unique_ptr<Listener> listener_;
};

class Psp final : public ServicePoint {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_PSP;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_PSP;

    Psp(Ia& owner, Evd& events, DAT_PSP_FLAGS flags)
        : ServicePoint(owner, handle_type, events), flags_(flags) {}

    DAT_PSP_PARAM parameters() const noexcept {
        return {ia().consumer_handle(), qualifier(), evd().handle(), flags_};
    }

private:
    Endpoint* endpoint_for_request(DAT_SERVICE_TYPE service_type) override;

    DAT_PSP_FLAGS flags_;
};

// A reserved service point takes one request, for the endpoint that it reserved or, if it was given
// none, for one that it creates.
class Rsp final : public ServicePoint {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_RSP;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_RSP;

    Rsp(Ia& owner, Evd& events, Endpoint* endpoint);
    ~Rsp() override;

    bool has_room() const noexcept override { return !spent_; }
    DAT_RSP_PARAM parameters() const noexcept {
        return {ia().consumer_handle(), qualifier(), evd().handle(), endpoint_handle_};
    }

private:
    Endpoint* endpoint_for_request(DAT_SERVICE_TYPE service_type) override;

    Endpoint* reserved_;
    DAT_EP_HANDLE endpoint_handle_;
    bool spent_ = false;
};

// A common service point is named as a socket is, by address and port.
class Csp final : public ServicePoint {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_CSP;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_CSP;

    Csp(Ia& owner, Evd& events, const DAT_COMM& comm, const Address& host)
        : ServicePoint(owner, handle_type, events), comm_(comm), address_(host) {}

    DAT_CSP_PARAM parameters() noexcept {
        address_ = address_.with_port(static_cast<uint16_t>(qualifier()));
        return {ia().consumer_handle(), &comm_, address_.get(), evd().handle()};
    }

private:
    DAT_COMM comm_;
    Address address_;
};

}  // namespace dapple
