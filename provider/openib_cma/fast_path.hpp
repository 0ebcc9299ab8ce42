// The transport's FastPath: its usual posts and poll, bound at compile time.
#pragma once

#include "provider/openib_cma/connection.hpp"

namespace dapple::verbs {

struct FastCalls {
    static Declined post_request(Channel* const& channel, Cookie& cookie, Opcode opcode,
                                 const DAT_LMR_TRIPLET& segment,
                                 const Operands* operands) noexcept {
        const int problem =
            queues_of(channel).requests.offer(cookie, opcode, {&segment, 1}, operands);
        if (problem == 0) return {};
        return decline(queues_of(channel).requests, problem);
    }
    static Declined post_receive(Channel* const& channel, Cookie& cookie,
                                 const DAT_LMR_TRIPLET& segment) noexcept {
        const int problem = queues_of(channel).receives.offer(cookie, {&segment, 1});
        if (problem == 0) return {};
        return decline(queues_of(channel).receives, problem);
    }
    static CompletionSource::Advice poll(CompletionSource& source) noexcept {
        return static_cast<Completions&>(source).poll();
    }

private:
    static QueuePair& queues_of(Channel* channel) noexcept {
        return static_cast<Connection*>(channel)->queue_pair();
    }
    // The Channel's post then meets the same refusal, and reports it.
    template <typename Queue>
    [[gnu::cold, gnu::noinline]] static Declined decline(Queue& queue, int problem) noexcept {
        const Declined offered = queue.last_offer();
        return queue.resolve(problem) == DAT_SUCCESS ? Declined{} : offered;
    }
};

}  // namespace dapple::verbs
