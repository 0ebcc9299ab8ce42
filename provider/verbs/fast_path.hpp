// The verbs transport's FastPath: the common posts and the poll, bound at compile time.
#pragma once

#include "provider/verbs/connection.hpp"

namespace dapple::verbs {

struct FastCalls {
    static Declined post_request(Channel* const& channel, Cookie& cookie, Opcode opcode,
                                 const DAT_LMR_TRIPLET& segment,
                                 const Operands* operands) noexcept {
        const int problem =
            queues_of(channel).requests.try_post(cookie, opcode, {&segment, 1}, operands);
        if (problem == 0) return {};
        return decline(queues_of(channel).requests, problem);
    }
    static Declined post_receive(Channel* const& channel, Cookie& cookie,
                                 const DAT_LMR_TRIPLET& segment) noexcept {
        const int problem = queues_of(channel).receives.try_post(cookie, {&segment, 1});
        if (problem == 0) return {};
        return decline(queues_of(channel).receives, problem);
    }
    static CompletionSource::Advice poll(EventQueue& events) noexcept {
        return Completions::poll(events);
    }

private:
    static QueuePair& queues_of(Channel* channel) noexcept {
        return static_cast<Connection*>(channel)->queue_pair();
    }
    // Handles a post that the driver refused. If the error stands, the post is handed back to the
    // core, whose call of the Channel's post meets the same error and returns it.
    template <typename Queue>
    [[gnu::cold, gnu::noinline]] static Declined decline(Queue& queue, int problem) noexcept {
        const Declined posted = queue.last_post();
        return queue.handle_post_error(problem) == DAT_SUCCESS ? Declined{} : posted;
    }
};

}  // namespace dapple::verbs
