// The request loop of the client, and the event loop of the server.
#include "dtest/datperf/busy.hpp"

#include <algorithm>

#include "dtest/common/command.hpp"
#include "dtest/common/pattern.hpp"

namespace dapple::tools::perf {
namespace {

using namespace std::chrono_literals;

// One Send is in flight, but its completion may come after the peer's next message.
constexpr DAT_COUNT requests_per_connection = 8;
constexpr DAT_COUNT receives_per_connection = 2;
// A client's receive has its connection's index as its cookie.
constexpr std::uint64_t send_cookie = UINT64_MAX;

const DAT_DTO_COMPLETION_EVENT_DATA& successful(const DAT_EVENT& event) {
    const auto& done = event.event_data.dto_completion_event_data;
    if (done.status != DAT_DTO_SUCCESS) [[unlikely]] {
        fail("send: %s", dat::completion_error(done.status).message().c_str());
    }
    return done;
}

}  // namespace

BusyConnections::BusyConnections(const Session& session, std::uint64_t count)
    : session_(session),
      into_(session.destination.local(session.setup.largest_size)),
      cno_(session.role == Role::server ? dat::Cno(session.ia) : dat::Cno()),
      srq_(session.role == Role::server
               ? dat::Srq(session.pz, static_cast<DAT_COUNT>(count) * receives_per_connection)
               : dat::Srq()),
      transfers_(
          session.ia, dat::Streams::transfers,
          static_cast<DAT_COUNT>(count) * (requests_per_connection + receives_per_connection),
          cno_),
      connections_(session.ia, dat::Streams::connections, 2 * static_cast<DAT_COUNT>(count)) {
    dat::EpOptions options{
        .receives = receives_per_connection, .requests = requests_per_connection, .segments = 1};
    if (session.role == Role::server) {
        options.srq = &srq_;
        for (std::uint64_t i = 0; i < count * receives_per_connection; ++i) srq_.receive(into_);
    }
    while (endpoints_.size() < count) {
        endpoints_.emplace_back(session.pz, transfers_, connections_, options);
    }
    session.connect(endpoints_, connections_);
}

Timing BusyConnections::run(const Plan& plan) const {
    fill_pattern(session_.source.bytes(plan.size), plan.seed);
    std::ranges::fill(session_.destination.bytes(plan.size), std::byte{0});
    barrier(session_.channel);
    Timing timing;
    if (session_.role == Role::client) {
        timing = ask(plan);
    } else {
        answer(plan);
    }
    check_pattern(name(plan.op), session_.destination.bytes(plan.size), plan.seed);
    barrier(session_.channel);
    return timing;
}

Timing BusyConnections::ask(const Plan& plan) const {
    const bool timed = plan.measure == Measure::latency;
    const dat::Local request = session_.source.local(plan.size);
    std::vector<Clock::time_point> asked_at(endpoints_.size());
    std::uint64_t asked = 0;
    const auto ask_on = [&](std::uint64_t connection) {
        if (asked == plan.total()) return;
        ++asked;
        if (timed) asked_at[connection] = Clock::now();
        endpoints_[connection].receive(into_, {.cookie = connection});
        endpoints_[connection].send(request, {.cookie = send_cookie});
    };

    Timing timing;
    if (timed) timing.rounds.reserve(plan.iterations);
    auto start = Clock::now();
    for (std::uint64_t connection = 0; connection < endpoints_.size(); ++connection)
        ask_on(connection);
    for (std::uint64_t sent = 0, answered = 0; sent < plan.total() || answered < plan.total();) {
        DAT_EVENT event;
        if (plan.wait == Wait::block ? !transfers_.wait(event, dat::forever)
                                     : !transfers_.poll(event)) {
            continue;  // If the server dies, the receives are flushed.
        }
        const std::uint64_t cookie = successful(event).user_cookie.as_64;
        if (cookie == send_cookie) {
            ++sent;
            continue;
        }
        if (++answered == plan.warmup) start = Clock::now();
        if (timed && answered > plan.warmup) {
            const std::chrono::duration<float, std::micro> trip = Clock::now() - asked_at[cookie];
            timing.rounds.push_back(trip.count());
        }
        ask_on(cookie);
    }
    timing.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    return timing;
}

void BusyConnections::answer(const Plan& plan) const {
    dat::Local reply = session_.source.local(plan.size);
    for (std::uint64_t sent = 0; sent < plan.total();) {
        DAT_EVENT event;
        if (!transfers_.poll(event)) {
            // An SRQ's receives are not flushed, so only the side channel shows a dead client.
            if (cno_.wait(200ms) == nullptr && session_.channel.peer_is_gone()) {
                fail("the peer has gone: see its output for the reason");
            }
            continue;
        }
        const auto& done = successful(event);
        if (done.user_cookie.as_64 == send_cookie) {
            ++sent;
            continue;
        }
        dat::check(dat_ep_post_send(done.ep_handle, 1, &reply, {.as_64 = send_cookie},
                                    DAT_COMPLETION_DEFAULT_FLAG),
                   "dat_ep_post_send");
        srq_.receive(into_);
    }
}

}  // namespace dapple::tools::perf
