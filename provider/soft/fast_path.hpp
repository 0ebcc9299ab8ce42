// The fast path: the posts and the poll, instantiated for one class of link and one segment, so
// that each is a single function from the provider's table to the ring. The rules are those of the
// general path, in Requester::issue() and Responder::on_request(). What is here only puts off the
// end of the turn to the next poll.
#pragma once

#include "provider/core/spi/fast_path.hpp"
#include "provider/soft/connection.hpp"

namespace dapple::soft {

template <typename FastLink>
bool Driver::post_request_inline(Cookie& cookie, Opcode opcode, const DAT_LMR_TRIPLET& segment,
                                 const Operands* operands) noexcept {
    if (fast_ == Fast::nothing) [[unlikely]]
        return false;
    auto& link = static_cast<FastLink&>(*fast_link_);
    const bool overlapped = qp_.requester.has_in_flight();
    const Step step = qp_.requester.post(link, cookie, opcode, segment, operands);
    if (step == Step::placed && opcode != Opcode::send) return true;
    if (step != Step::sent && step != Step::placed) [[unlikely]]
        return false;
    if (fast_ != Fast::everything || !link.peer_is_polling()) [[unlikely]] {
        finish_inline_post(segment.segment_length, overlapped);
        return true;
    }
    posts_ += 1;
    has_output_ = true;
    if (post_run_.is_due_to_poll(segment.segment_length, overlapped)) [[unlikely]] {
        poll_in_post();
    } else if (!overlapped && (waited_ || link.peer_gave_up())) {
        await_pickup_inline(link);
    }
    return true;
}

// A reply or an acknowledgement that covers the request ends the wait, and is left for the next
// poll.
template <typename FastLink>
void Driver::await_pickup_inline(FastLink& link) noexcept {
    waited_ = false;
    qp_.requester.finish_retiring(nullptr);
    const bool expects_reply =
        checks_pickup_ && !qp_.requester.awaits_response() && !entries_[0].poller->has_several();
    if (!expects_reply || !link.await_reply()) await_pickup();
}

inline bool Driver::post_receive_inline(Cookie& cookie, const DAT_LMR_TRIPLET& segment) noexcept {
    if (fast_ != Fast::everything) [[unlikely]]
        return false;
    cookie.keep({&segment, 1});
    qp_.responder.add_receive(cookie);
    has_output_ = true;  // the peer may soon need the credit
    return true;
}

template <typename FastLink>
bool Driver::poll_inline(FastLink& link, EventQueue& held) noexcept {
    if (!lock().enter()) [[unlikely]]
        return false;
    Sink sink(*this, &held);
    const bool received = fast_ == Fast::everything && link.receive_short(sink);
    if (received) [[likely]] {
        arrivals_ += 1;
        idle_polls_ = 0;
        has_output_ = true;
        link.publish(qp_.state.ack);
        if (qp_.state.has_new_work || qp_.ack_batch_is_due() || link.peer_is_waiting()) [[unlikely]]
            finish_poll(held);
    }
    lock().leave();
    return received;
}

template <typename FastLink>
CompletionSource::Advice Poller::poll_set() noexcept {
    // The tick comes first, so that it never delays an event that this poll finds.
    const Advice advice = polls_until_tick_ < 0 ? tick() : Advice::carry_on;
    --polls_until_tick_;
    polls_ += 1;
    merge_added();
    bool has_other_links = false;
    entries_.for_each([&](const PollEntry& entry) {
        Driver& driver = *entry.driver;
        auto* const link = static_cast<FastLink*>(driver.fast_link());
        if (link == nullptr) {
            has_other_links = true;
        } else if (link->has_input()) {
            if (driver.poll_inline(*link, queue_)) [[likely]] {
                ++arrivals_;
                polls_until_tick_ -= arrival_weight;
            } else {
                poll_one(driver, true);
            }
        } else if (driver.has_output()) {
            poll_one(driver, false);
        }
    });
    if (has_other_links) poll_by_carrier();
    return advice == Advice::yield && arrivals_ == 0 ? begin_yield() : Advice::carry_on;
}

// The software transport's FastPath, for links of the class `FastLink`.
template <typename FastLink>
struct FastCalls {
    static Declined post_request(Channel* channel, Cookie& cookie, Opcode opcode,
                                 const DAT_LMR_TRIPLET& segment,
                                 const Operands* operands) noexcept {
        Driver& driver = static_cast<Connection&>(*channel).driver();
        if (driver.post_request_inline<FastLink>(cookie, opcode, segment, operands)) return {};
        return {&cookie, &segment};
    }
    static Declined post_receive(Channel* channel, Cookie& cookie,
                                 const DAT_LMR_TRIPLET& segment) noexcept {
        Driver& driver = static_cast<Connection&>(*channel).driver();
        if (driver.post_receive_inline(cookie, segment)) return {};
        return {&cookie, &segment};
    }
    static CompletionSource::Advice poll(EventQueue& events) noexcept {
        return static_cast<Poller&>(*events.source()).poll_set<FastLink>();
    }

    // What the rest of the transport needs to know of `FastLink`. Since a link is fast only if it
    // is of that class, the casts above hold.
    static constexpr FastBinding binding{
        .is_fast = [](Link& link) noexcept { return dynamic_cast<FastLink*>(&link) != nullptr; },
        .make_poller = [](EventQueue& queue) -> std::unique_ptr<Poller> {
            struct BoundPoller final : Poller {
                using Poller::Poller;
                Advice poll() noexcept override { return poll_set<FastLink>(); }
            };
            return std::make_unique<BoundPoller>(queue);
        },
    };
};

}  // namespace dapple::soft
