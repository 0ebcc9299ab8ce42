// A connection request that the consumer has yet to decide. Destroying it refuses it.
#pragma once

#include "provider/core/endpoint.hpp"

namespace dapple {

class Cr final : public Object {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_CR;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_CR;

    Cr(Ia& owner, DAT_CONN_QUAL qualifier, std::shared_ptr<void> ticket)
        : Object(owner, handle_type), qualifier_(qualifier), ticket_(std::move(ticket)) {}
    ~Cr() override;

    // `endpoint` is the one that the service point supplies, or null.
    void take(Endpoint* endpoint, std::unique_ptr<ConnectRequest>& request) noexcept;
    // Whether its endpoint was made for it, and goes with it.
    bool owns_endpoint() const noexcept;
    DAT_CR_PARAM parameters() noexcept;

    // After any of these returns, the request is spent; after a Failure, it is still undecided.
    void accept(Endpoint* given, Bytes private_data);
    void reject(Bytes private_data);
    void hand_off(DAT_CONN_QUAL qualifier);

private:
    DAT_CONN_QUAL qualifier_;
    std::shared_ptr<void> ticket_;
    std::unique_ptr<ConnectRequest> request_;
    Endpoint* endpoint_ = nullptr;
    // Copies, as programs write to them.
    Address remote_;
    size_t private_data_size_ = 0;
    std::array<std::byte, max_private_data> private_data_{};
};

}  // namespace dapple
