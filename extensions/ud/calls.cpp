// The UD calls that post a send and free handles. Address resolution starts in service.hpp.
#include "extensions/ud/calls.hpp"

#include "extensions/ud/channel.hpp"
#include "provider/core/calls/entry.hpp"
#include "provider/core/endpoint_post.hpp"

namespace dapple::ib::ud {
namespace {

Token token_of(const DAT_IB_ADDR_HANDLE& address) noexcept {
    return reinterpret_cast<Token>(address.ah);
}

// `free` returns false if the channel did not own the handle.
template <typename Free>
DAT_RETURN free_call(const char* call, DAT_HANDLE handle, Free&& free) {
    return control_call<Endpoint>(call, handle, [&](const Endpoint& endpoint) {
        require(endpoint.config().connectionless(), invalid_handle<Endpoint>());
        DatagramChannel* const channel = DatagramChannel::of(endpoint);
        require(channel != nullptr && free(*channel), bad_argument(2));
    });
}

}  // namespace

DAT_RETURN post_send(DAT_HANDLE handle, va_list arguments) noexcept {
    const auto count = va_arg(arguments, DAT_COUNT);
    const auto* const segments = va_arg(arguments, DAT_LMR_TRIPLET*);
    const auto* const address = va_arg(arguments, DAT_IB_ADDR_HANDLE*);
    const auto context = va_arg(arguments, DAT_DTO_COOKIE);
    const auto flags = static_cast<DAT_COMPLETION_FLAGS>(va_arg(arguments, int));

    auto* const endpoint = called_as<Endpoint>(handle);
    if (endpoint == nullptr || !endpoint->config().connectionless()) {
        return invalid_handle<Endpoint>();
    }
    if (address == nullptr) return bad_argument(4);
    const Operands operands{.remote_address = token_of(*address)};
    return endpoint->post({Opcode::send_datagram, {count, segments}, context, flags, &operands});
}

DAT_RETURN free_context(DAT_HANDLE handle, va_list arguments) {
    const auto token = static_cast<Token>(va_arg(arguments, DAT_CONTEXT).as_index);
    // An error event has no context, so freeing a zero one succeeds.
    return free_call("dat_ib_ud_cm_free", handle, [&](DatagramChannel& channel) {
        return token == 0 || channel.free_context(token);
    });
}

DAT_RETURN free_address(DAT_HANDLE handle, va_list arguments) {
    const auto* const address = va_arg(arguments, DAT_IB_ADDR_HANDLE*);
    return free_call("dat_ib_ud_ah_free", handle, [&](DatagramChannel& channel) {
        return address != nullptr && channel.free_address(token_of(*address));
    });
}

}  // namespace dapple::ib::ud
