// A transport's shortcuts for the commonest calls. They are bound when its provider is compiled,
// so that such a call is one function from the provider's table to the device or the ring.
#pragma once

#include <concepts>

#include "provider/core/spi/transport.hpp"

namespace dapple {

// A post that a shortcut leaves to the Channel; with a null cookie, none.
struct Declined {
    Cookie* cookie = nullptr;
    const DAT_LMR_TRIPLET* segment = nullptr;
};

// The posts run under the endpoint's lock, on an established connection of DAT's own service type,
// with one segment that is not empty. Each does all that Channel's would, or declines having
// changed nothing, and Channel's is then called. `opcode` repeats the cookie's as a constant.
// `channel` is the endpoint's own pointer, and a declined post is handed back, so that no register
// but the endpoint's has to be saved across a call to a driver.
// poll() does all that CompletionSource's would, as the favourite of the EVD's lock.
template <typename Express>
concept FastPath = requires(Channel* const& channel, Cookie& cookie, Opcode opcode,
                            const DAT_LMR_TRIPLET& segment, const Operands* operands,
                            CompletionSource& source) {
    { Express::post_request(channel, cookie, opcode, segment, operands) } -> std::same_as<Declined>;
    { Express::post_receive(channel, cookie, segment) } -> std::same_as<Declined>;
    { Express::poll(source) } -> std::same_as<CompletionSource::Advice>;
};

}  // namespace dapple
