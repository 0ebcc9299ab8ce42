// Signals, and programs that exit without closing anything.
#include <pthread.h>

#include <csignal>
#include <cstdlib>

#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

std::atomic<size_t> signals_caught;

// Without SA_RESTART, so that every system call that can be interrupted is.
void count_signals(int signal) {
    struct sigaction action {};
    action.sa_handler = [](int) { ++signals_caught; };
    CHECK(sigaction(signal, &action, nullptr) == 0);
}

class SignalSender {
public:
    SignalSender()
        : thread_([this, victim = pthread_self()] {
              while (active_) {
                  pthread_kill(victim, SIGUSR1);
                  std::this_thread::sleep_for(std::chrono::microseconds(100 * slowdown()));
              }
          }) {}
    ~SignalSender() { active_ = false; }

private:
    std::atomic<bool> active_ = true;
    Thread thread_;
};

// A connection to the parent that is busy both ways, and threads inside the library.
void exit_amid_work(Channel& parent, bool closes_at_exit) {
    static Side* self = nullptr;  // never destroyed, and not a leak while this points to it
    self = new Side(parent);
    const Buffer here = self->buffer(mib);
    parent.put(self->buffer(mib));
    const auto there = parent.get<Buffer>();
    if (closes_at_exit) {
        CHECK(std::atexit([] { self->close(); }) == 0);
    } else {
        std::thread([] {
            DAT_EVENT event;
            DAT_COUNT more = 0;
            dat_evd_wait(self->ep.receives.handle, DAT_TIMEOUT_INFINITE, 1, &event, &more);
        }).detach();
        std::thread([] {
            for (DAT_EVENT event;;) dat_evd_dequeue(self->ep.requests.handle, &event);
        }).detach();
    }
    for (size_t i = 0; i < 16; ++i) self->ep.write(here, there);
}

}  // namespace

DAPPLE_IA_TEST(a_signal_interrupts_a_wait_and_no_event_is_lost) {
    count_signals(SIGUSR1);
    Pair pair;
    pair.server.receive({});
    {
        const SignalSender signal_sender;
        for (const Evd& evd : {pair.server.receives, pair.server.connection}) {
            DAT_EVENT event;
            DAT_COUNT more = 0;
            CHECK_RETURNS(DAT_INTERRUPTED_CALL,
                          dat_evd_wait(evd.handle, DAT_TIMEOUT_INFINITE, 1, &event, &more));
        }
    }
    pair.client.send({});
    pair.server.receives.expect_completion(0);
}

DAPPLE_IA_TEST(a_storm_of_signals_fails_no_other_call) {
    count_signals(SIGUSR1);
    const SignalSender signal_sender;
    for (size_t round = 0; round < rounds(20) || signals_caught < 100; ++round) {
        Pair pair;
        const Buffer out = pair.a.buffer(bulk_size() / 8).fill(round);
        const Buffer in = pair.b.buffer(out.size, both_memories[round % 2]);
        const Buffer back = pair.a.buffer(out.size);
        pair.server.receive(in);
        pair.client.send(out, 0);
        pair.client.read(back, in, 1);
        pair.client.disconnect(DAT_CLOSE_GRACEFUL_FLAG);
        pair.server.receives.expect_completion(0);
        expect_successes(pair.client.requests, 2);
        pair.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        back.expect_pattern(round);
    }
}

DAPPLE_IA_TEST(a_program_exits_with_its_ia_open_or_closes_it_at_exit) {
    for (size_t round = 0; round < rounds(10); ++round) {
        Peer peer([&](Channel& parent) { exit_amid_work(parent, round % 2 == 0); });
        Side self(peer);
        const Buffer here = self.buffer(mib);
        const auto there = peer.get<Buffer>();
        for (size_t i = 0; i < 16; ++i) self.ep.read(here, there, i);
        peer.put(self.buffer(mib));
        peer.join();
        self.ep.connection.expect_end();
        drain_in_order(self.ep.requests, 16);
    }
}

}  // namespace dapple::test
