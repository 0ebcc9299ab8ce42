// A transport's shortcuts for the commonest calls. They are bound when its provider is compiled,
// so that such a call is one function from the provider's table to the device or the ring.
#pragma once

#include <concepts>

#include "provider/core/transport.hpp"

namespace dapple {

// The posts run under the endpoint's lock, on an established connection of DAT's own service type,
// with one segment that is not empty. Each does all that Channel's would, or returns false having
// changed nothing, and Channel's is then called. `opcode` repeats the cookie's as a constant.
// poll() does all that CompletionSource's would, as the favourite of the EVD's lock.
template <typename Express>
concept ExpressPath = requires(Channel& channel, Cookie& cookie, Opcode opcode,
                               const DAT_LMR_TRIPLET& segment, const Operands* operands,
                               CompletionSource& source) {
    { Express::post_request(channel, cookie, opcode, segment, operands) } -> std::same_as<bool>;
    { Express::post_receive(channel, cookie, segment) } -> std::same_as<bool>;
    { Express::poll(source) } -> std::same_as<CompletionSource::Advice>;
};

// For a transport that has none.
struct NoShortcuts {
    static bool post_request(Channel&, Cookie&, Opcode, const DAT_LMR_TRIPLET&,
                             const Operands*) noexcept {
        return false;
    }
    static bool post_receive(Channel&, Cookie&, const DAT_LMR_TRIPLET&) noexcept { return false; }
    static CompletionSource::Advice poll(CompletionSource& source) noexcept {
        return source.poll();
    }
};

}  // namespace dapple
