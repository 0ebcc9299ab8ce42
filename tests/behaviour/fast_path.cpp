// The calls that must take the shared-memory link's fast path, as its counters show.
#include "tests/support/paused_progress.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

enum class Receives { own, shared };

// One thread at a time drives both ends, so that they poll in step.
class PingPong {
public:
    explicit PingPong(Receives receives = Receives::own)
        : srq_(receives == Receives::shared ? b_.srq(4) : DAT_HANDLE_NULL),
          client(a_.endpoint()),
          server(b_.endpoint({.srq = srq_})),
          here_(a_.buffer(64)),
          there_(b_.buffer(64)) {
        connect(client, b_, server);
    }

    DAT_IA_HANDLE server_ia() const { return b_.ia; }

    // `await_request` returns once the server has taken the receive's completion.
    void expect_fast_path(const std::function<void()>& await_request) const {
        // A progress thread would take over whenever this thread lost its processor.
        const PausedProgress paused;
        play(1000, await_request);
        const uint64_t before = general_path_uses();
        play(100, await_request);
        CHECK_EQUAL(before, general_path_uses());
    }
    void expect_fast_path() const {
        expect_fast_path([this] { server.receives.polling().expect_completion(0); });
    }

    uint64_t general_path_uses() const {
        uint64_t uses = 0;
        for (const DAT_EP_HANDLE ep : {client.handle, server.handle}) {
            uses += counter(ep, "general_path_posts") + counter(ep, "general_path_arrivals");
        }
        return uses;
    }

private:
    void play(int exchanges, const std::function<void()>& await_request) const {
        for (int i = 0; i < exchanges; ++i) {
            DAT_LMR_TRIPLET inbox = there_.local();
            if (srq_ == DAT_HANDLE_NULL) {
                server.receive(there_);
            } else {
                CHECK_OK(dat_srq_post_recv(srq_, 1, &inbox, cookie(0)));
            }
            client.receive(here_);
            client.write(here_.first(8), there_.first(8), 0, suppressed);
            client.send(here_, 0, suppressed);
            await_request();
            server.send(there_, 0, suppressed);
            client.receives.polling().expect_completion(0);
        }
    }

    Adapter a_;
    Adapter b_;
    const DAT_SRQ_HANDLE srq_;

public:
    const Endpoint client;
    const Endpoint server;

private:
    const Buffer here_;
    const Buffer there_;
};

}  // namespace

DAPPLE_IA_TEST(a_polled_ping_pong_takes_it, on_shm) {
    const PingPong game;
    game.expect_fast_path();
    // The first calls on a connection cannot take it, which shows that the counters count.
    CHECK(game.general_path_uses() > 0);
}

DAPPLE_IA_TEST(an_endpoint_on_an_srq_takes_it, on_shm) {
    PingPong(Receives::shared).expect_fast_path();
}

DAPPLE_IA_TEST(a_consumer_that_waits_on_a_cno_takes_it, on_shm) {
    set_setting("DAPL_WAIT_SPIN_US", "1000000");  // a wait that is preempted must not end its spin
    const PingPong game;
    DAT_CNO_HANDLE cno = DAT_HANDLE_NULL;
    CHECK_OK(dat_cno_create(game.server_ia(), DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
    CHECK_OK(dat_evd_modify_cno(game.server.receives.handle, cno));
    game.server.receives.expect_empty();
    game.expect_fast_path([&] {
        DAT_EVD_HANDLE ready = DAT_HANDLE_NULL;
        CHECK_OK(dat_cno_wait(cno, static_cast<DAT_TIMEOUT>(patience().count()), &ready));
        CHECK(game.server.receives.try_dequeue().has_value());
    });
}

DAPPLE_IA_TEST(it_follows_an_endpoint_to_another_thread, on_shm) {
    const PingPong game;
    game.expect_fast_path();
    Thread([&] { game.expect_fast_path(); }).join();
    game.expect_fast_path();
}

}  // namespace dapple::test
