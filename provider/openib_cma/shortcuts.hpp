// The transport's ExpressPath: its usual posts and poll, bound at compile time.
#pragma once

#include "provider/openib_cma/connection.hpp"

namespace dapple::verbs {

// A post that is refused has changed nothing, so the core's second try finds out the reason.
struct Shortcuts {
    static bool post_request(Channel& channel, Cookie& cookie, Opcode opcode,
                             const DAT_LMR_TRIPLET& segment, const Operands* operands) noexcept {
        auto& connection = static_cast<Connection&>(channel);
        return connection.post_request(cookie, opcode, {&segment, 1}, operands) == DAT_SUCCESS;
    }
    static bool post_receive(Channel& channel, Cookie& cookie,
                             const DAT_LMR_TRIPLET& segment) noexcept {
        return static_cast<Connection&>(channel).post_receive(cookie, {&segment, 1}) == DAT_SUCCESS;
    }
    static CompletionSource::Advice poll(CompletionSource& source) noexcept {
        return static_cast<Completions&>(source).poll();
    }
};

}  // namespace dapple::verbs
