// A connection request that the consumer has yet to accept or reject. Destroying the object refuses
// the request.
#pragma once

#include "provider/core/endpoint.hpp"

namespace dapple {

class Cr final : public Object {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_CR;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_CR;

    Cr(Ia& owner, DAT_CONN_QUAL qualifier, std::shared_ptr<void> backlog_token)
        : Object(owner, handle_type),
          qualifier_(qualifier),
          backlog_token_(std::move(backlog_token)) {}
    ~Cr() override;

    // `endpoint` is the one that the service point supplies, or null.
    void take(Endpoint* endpoint, std::unique_ptr<ConnectRequest>& request) noexcept;
    // Whether the endpoint was created for this request, and is destroyed with it.
    bool owns_endpoint() const noexcept;
    DAT_CR_PARAM parameters() noexcept;

    // After any of these returns, the Cr can only be destroyed. After a Failure, the request is
    // still pending.
    void accept(Endpoint* given, Bytes private_data);
    void reject(Bytes private_data);
    void hand_off(DAT_CONN_QUAL qualifier);

private:
    DAT_CONN_QUAL qualifier_;
    std::shared_ptr<void> backlog_token_;
    std::unique_ptr<ConnectRequest> request_;
    Endpoint* endpoint_ = nullptr;
    // These are copies, because programs write through the pointers that dat_cr_query returns.
    Address remote_;
    size_t private_data_size_ = 0;
    std::array<std::byte, max_private_data> private_data_{};
};

}  // namespace dapple
