// Posting and reaping for the timed loops. The operation and the way of waiting are template
// parameters, so a loop holds only the DAT calls and a few counters.
#pragma once

#include <algorithm>
#include <bit>

#include "dtest/common/command.hpp"
#include "dtest/datperf/session.hpp"

namespace dapple::tools::perf {

template <Op op, Wait wait>
class WorkQueue {
public:
    // Only four requests in a window ask for a completion, unless `signal_all` is set.
    WorkQueue(const Session& session, std::size_t size, std::uint64_t window, bool signal_all)
        : session_(session),
          ep_(session.ep),
          evd_(session.transfers),
          out_(session.source.local(size)),
          in_(session.destination.local(size)),
          remote_(op == Op::read ? session.source.remote(size) : session.destination.remote(size)),
          window_(window),
          signal_mask_(signal_all ? 0
                                  : std::bit_floor(std::max<std::uint64_t>(window_ / 4, 1)) - 1) {}

    // These choose the buffers of later posts, by their offsets.
    void send_from(std::size_t source, std::size_t peer_destination) {
        out_ = session_.source.local(out_.segment_length, source);
        remote_ = session_.destination.remote(out_.segment_length, peer_destination);
    }
    void receive_into(std::size_t destination) {
        in_ = session_.destination.local(in_.segment_length, destination);
    }

    // Exactly `total` receives get posted over the run, so none is left for the next.
    void expect_messages(std::uint64_t total, std::uint64_t ahead, bool with_payload) {
        receives_left_ = total;
        into_ = with_payload ? dat::Segments(in_) : dat::Segments();
        for (std::uint64_t i = 0; i < ahead; ++i) repost();
    }
    // Leaves room for one more receive, so that repost() may come before each wait.
    void expect_control_messages(std::uint64_t total) {
        in_ = session_.flag.local_word(1);
        expect_messages(total, Session::receives_ahead - 1, true);
    }
    void repost() {
        if (receives_left_ == 0) return;
        --receives_left_;
        ep_.receive(into_, {.cookie = receive_cookie});
    }

    void post(bool signal) {
        const std::uint64_t earlier = posted_;
        const dat::Post how = next_request(signal);
        if constexpr (op == Op::send) ep_.send(out_, how);
        if constexpr (op == Op::write) ep_.write(out_, remote_, how);
        if constexpr (op == Op::write_immediate) ep_.write_immediate(out_, remote_, 1, how);
        if constexpr (op == Op::read) ep_.read(in_, remote_, how);
        if constexpr (op == Op::fetch_add) ep_.fetch_add(in_, remote_, 1, how);
        if constexpr (op == Op::compare_swap) ep_.compare_swap(in_, remote_, earlier, posted_, how);
    }
    void post_credit() { ep_.send({}, next_request(true)); }
    void post_control_message() { ep_.send(session_.flag.local_word(0), next_request(true)); }
    void post_flag() {
        constexpr std::size_t size = sizeof(std::uint64_t);
        ep_.write(session_.flag.local(size), session_.flag.remote(size), next_request(true));
    }

    void await_messages(std::uint64_t count) {
        while (received_ < count) reap();
    }
    void await_completion(std::uint64_t request) {
        while (completed_ < request) reap();
    }
    void await_completions() { await_completion(posted_); }
    void await_room() {
        while (posted_ - completed_ >= window_) reap();
    }
    template <typename T>
    void await_memory(const T& place, T value) {
        while (__atomic_load_n(&place, __ATOMIC_ACQUIRE) != value) {
            if constexpr (wait == Wait::passive) {
                check_peer_sometimes();
            } else {
                reap();
            }
        }
    }

private:
    static constexpr std::uint64_t receive_cookie = UINT64_MAX;
    static constexpr std::uint64_t spins_between_checks = 1 << 23;

    dat::Post next_request(bool signal) {
        await_room();
        ++posted_;
        return {.cookie = posted_,
                .flags = signal || (posted_ & signal_mask_) == 0 ? 0 : dat::suppress};
    }

    void reap() {
        DAT_EVENT event;
        if (wait == Wait::block ? !evd_.wait(event, dat::forever) : !evd_.poll(event)) {
            return check_peer_sometimes();
        }
        const auto& done = event.event_data.dto_completion_event_data;
        if (done.status != DAT_DTO_SUCCESS) [[unlikely]] {
            fail("%s: %s", name(op), dat::completion_error(done.status).message().c_str());
        }
        if (done.user_cookie.as_64 == receive_cookie) {
            ++received_;
        } else {
            completed_ = done.user_cookie.as_64;
        }
    }

    // If no request is outstanding, no completion reports the peer's death, so ask the side
    // channel.
    void check_peer_sometimes() {
        if (++spins_ % spins_between_checks == 0 && session_.channel.peer_is_gone()) [[unlikely]] {
            fail("the peer has gone: see its output for the reason");
        }
    }

    const Session& session_;
    const dat::Ep& ep_;
    const dat::Evd& evd_;
    dat::Local out_;
    dat::Local in_;
    dat::Remote remote_;
    const std::uint64_t window_;
    const std::uint64_t signal_mask_;
    dat::Segments into_;
    std::uint64_t posted_ = 0;
    std::uint64_t completed_ = 0;
    std::uint64_t received_ = 0;
    std::uint64_t receives_left_ = 0;
    std::uint64_t spins_ = 0;
};

}  // namespace dapple::tools::perf
