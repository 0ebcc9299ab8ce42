// A transport's fast path for the most frequent calls. It is bound when the provider is compiled,
// so that such a call is one function from the provider's table to the device or the ring.
#pragma once

#include <concepts>

#include "provider/core/spi/transport.hpp"

namespace dapple {

// A post that the fast path hands back for the Channel to do. A null cookie means that the fast
// path did the post.
struct Declined {
    Cookie* cookie = nullptr;
    const DAT_LMR_TRIPLET* segment = nullptr;
};

// The posts run under the endpoint's lock, on an established connection of DAT's own service type,
// with one segment that is not empty. Each either does all that Channel's method would, or changes
// nothing and declines, and the core then calls Channel's method. `opcode` repeats the cookie's as
// a constant. `channel` is the endpoint's own pointer, and a declined post is handed back, so that
// no register but the endpoint's has to be saved across a call to a driver. poll() does all that
// the source of `events` would in its own poll(), on the thread that owns the bias of their lock.
template <typename Fast>
concept FastPath = requires(Channel* const& channel, Cookie& cookie, Opcode opcode,
                            const DAT_LMR_TRIPLET& segment, const Operands* operands,
                            EventQueue& events) {
    { Fast::post_request(channel, cookie, opcode, segment, operands) } -> std::same_as<Declined>;
    { Fast::post_receive(channel, cookie, segment) } -> std::same_as<Declined>;
    { Fast::poll(events) } -> std::same_as<CompletionSource::Advice>;
};

}  // namespace dapple
