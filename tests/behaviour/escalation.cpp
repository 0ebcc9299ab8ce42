// Guarantee 10: while either program polls or waits, no delivery waits for a timer. The processes
// here cannot set one, so whatever depended on the watchdog would never arrive.
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <optional>
#include <vector>

#include "tests/support/os/held_pages.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

constexpr size_t longest_stream = 40;

std::atomic<bool> timers_are_off;

// One of two processes that run the same body. The initiator is the test's own.
struct Program : Side {
    template <typename Other>
    explicit Program(Other& channel)
        : Side(channel),
          is_initiator(std::is_same_v<Other, Peer>),
          other(channel),
          ball(buffer(8)),
          out(buffer(8)),
          in(buffer(8)) {
        other.put(in);
        there = other.get<Buffer>().remote();
        timers_are_off = true;
    }
    ~Program() { timers_are_off = false; }

    // Exchanges enough messages by polling that each side relies on its next poll.
    void poll_busily() {
        const Endpoint polled = ep.polling();
        constexpr size_t exchanges = 24;
        for (size_t i = 0; i < exchanges; ++i) ep.receive(ball, i);
        other.meet();
        for (size_t i = 0; i < exchanges; ++i) {
            if (!is_initiator) polled.receives.expect_completion(i);
            polled.perform({Op::send, ball});
            if (is_initiator) polled.receives.expect_completion(i);
        }
    }

    // Both programs call this. The new connection shares the EVDs of the first.
    Endpoint connect_again() {
        const Endpoint fresh = endpoint(sharing_evds(ep, 4));
        timers_are_off = false;  // A flow's handshake needs one.
        if (is_initiator) {
            connect_to(other, fresh);
        } else {
            accept_from(other, *this, fresh);
        }
        timers_are_off = true;
        return fresh;
    }

    // Makes `ends` up to `count` connections. Each gets a receive, whose cookie is its index.
    void prepare_connections(std::vector<Endpoint>& ends, size_t count) {
        while (ends.size() < count) ends.push_back(connect_again());
        for (size_t i = 0; i < count; ++i) ends[i].receive(in, i);
    }

    const bool is_initiator;
    Channel& other;
    const Buffer ball;
    const Buffer out;
    const Buffer in;
    DAT_RMR_TRIPLET there{};
};

void in_both_programs(const std::function<void(Program&)>& body) {
    const auto run = [&](auto& channel) {
        Program self(channel);
        body(self);
        self.other.meet();
    };
    Peer peer([&](Channel& parent) { run(parent); });
    run(peer);
}

// Runs `body` in both programs, each time after a spell of polling.
void after_polling(const std::function<void(Program&, uint64_t round)>& body) {
    in_both_programs([&](Program& self) {
        for (uint64_t round = 1; round <= rounds(30); ++round) {
            self.poll_busily();
            body(self, round);
        }
    });
}

void request_while_the_target_computes(Op op, bool polls) {
    const Context context(op, polls ? ", polled for" : ", waited for");
    after_polling([&](Program& self, uint64_t round) {
        if (self.is_initiator) {
            self.other.await();
            self.out.set_word(round);
            (polls ? self.ep.polling() : self.ep).perform({op, self.out, self.there, 0, 0, 1});
            return self.other.notify();
        }
        if (takes_receive(op)) self.ep.receive(self.in);
        self.other.meet();
        if (takes_receive(op)) self.ep.receives.expect_completion(0);
        if (takes_receive(op) || op == Op::write) CHECK_EQUAL(round, self.in.word());
    });
}

void poll_a_full_link_and_leave() {
    constexpr size_t size = 16 * mib;
    Peer peer([&](Channel& parent) {
        Program self(parent);
        self.ep.receive(self.buffer(size));
        self.ep.perform({Op::send, self.out});  // This carries the credit.
        self.other.meet();
        self.ep.receives.polling().expect_completion(0);
        self.other.meet();
    });
    Program self(peer);
    self.ep.receive(self.in);
    self.ep.receives.expect_completion(0);
    self.other.await();
    peer.stop();
    self.ep.send(self.buffer(size));
    // The initiator computes, and a progress thread fills the link.
    settle(std::chrono::milliseconds(50));
    for (int i = 0; i < 10'000; ++i) self.ep.receives.expect_empty();
    peer.resume();
    self.other.notify();
    self.other.meet();
    self.ep.requests.expect_completion(0);
}

}  // namespace

DAPPLE_IA_TEST(a_request_completes_although_its_target_has_stopped_polling, on_soft) {
    for (const Op op : {Op::send, Op::write, Op::write_immediate, Op::read, Op::fetch_add}) {
        for (const bool polls : {true, false}) request_while_the_target_computes(op, polls);
    }
}

// The initiator makes no call after its last post, and the target only polls.
DAPPLE_IA_TEST(a_polling_target_gets_the_end_of_any_burst, on_soft) {
    after_polling([](Program& self, uint64_t round) {
        const size_t count = 1 + round * 7 % longest_stream;
        if (!self.is_initiator) {
            for (size_t i = 0; i < count; ++i) self.ep.receive(self.in, i);
            self.other.notify();
            expect_successes(self.ep.receives.polling(), count);
            return self.other.notify();
        }
        self.other.await();
        for (size_t i = 0; i < count; ++i) self.ep.send(self.out, i);
        self.other.await();
        expect_successes(self.ep.requests.polling(), count);
    });
}

// A post sends only so much, and the rest must not wait for a poll that the initiator never makes.
DAPPLE_IA_TEST(a_polling_target_gets_what_its_initiator_could_not_send_at_once, on_soft) {
    for (const size_t size : {3 * mib, 256 * kib}) {
        const Context context(size, " bytes");
        const size_t count = size > mib ? 1 : 8;
        std::optional<Buffer> message;
        after_polling([&](Program& self, uint64_t round) {
            if (round == 1) message = self.buffer(size);
            if (round % 5 != 0) return;
            if (!self.is_initiator) {
                for (size_t i = 0; i < count; ++i) self.ep.receive(*message, i);
                self.ep.polling().perform({Op::send, self.out});  // This carries the credits.
                const bool polls_during_the_posts = round % 2 == 0;
                if (!polls_during_the_posts) self.other.await();
                expect_successes(self.ep.receives.polling(), count);
                if (polls_during_the_posts) self.other.await();
                return self.other.notify();
            }
            self.ep.receive(self.in);
            self.ep.receives.polling().expect_completion(0);
            for (size_t i = 0; i < count; ++i) self.ep.send(*message, i);
            self.other.meet();
            expect_successes(self.ep.requests.polling(), count);
        });
    }
}

// The poll that takes the credits sends only so much, and stops between two messages.
DAPPLE_IA_TEST(a_polling_target_gets_the_messages_that_waited_for_its_credits, on_soft) {
    constexpr size_t count = 8;
    std::optional<Buffer> message;
    after_polling([&](Program& self, uint64_t round) {
        if (round == 1) message = self.buffer(256 * kib);
        if (!self.is_initiator) {
            self.other.await();
            for (size_t i = 0; i < count; ++i) self.ep.receive(*message, i);
            self.ep.send(self.out);
            expect_successes(self.ep.receives.polling(), count);
            self.ep.requests.polling().expect_completion(0);
            return self.other.notify();
        }
        self.ep.receive(self.in);
        for (size_t i = 0; i < count; ++i) self.ep.send(*message, i);
        self.other.notify();
        self.ep.receives.polling().expect_completion(0);
        self.other.await();
        expect_successes(self.ep.requests.polling(), count);
    });
}

// The initiator is armed when it posts. A progress thread and its own polls then share the sending,
// and either must be able to finish alone.
DAPPLE_IA_TEST(a_long_message_arrives_whenever_its_initiator_stops_polling, on_soft) {
    constexpr size_t size = 12 * mib;
    for (const int polls : {0, 1, 5, 100}) {
        const Context context(polls, " polls");
        in_both_programs([&](Program& self) {
            const Buffer message = self.buffer(size);
            if (self.is_initiator) {
                self.ep.receive(self.in);
                self.ep.receives.expect_completion(0);
                self.ep.send(message);
                for (int i = 0; i < polls; ++i) self.ep.receives.expect_empty();
                self.other.meet();
                self.ep.requests.expect_completion(0);
            } else {
                self.ep.receive(message);
                self.ep.perform({Op::send, self.out});  // This carries the credit.
                self.ep.receives.polling().expect_completion(0);
                self.other.meet();
            }
        });
    }
}

// The target may stop after the initiator has written the whole message, and has gone to sleep.
// Over TCP and flows the rest then waits for the watchdog, which is guarantee 10's exception.
DAPPLE_IA_TEST(a_long_message_arrives_whenever_its_target_stops_polling, on_shm) {
    std::optional<Buffer> message;
    after_polling([&](Program& self, uint64_t round) {
        if (round == 1) message = self.buffer(2 * mib);
        if (self.is_initiator) {
            self.ep.receive(self.in);
            self.ep.receives.polling().expect_completion(0);
            self.ep.perform({Op::send, *message});
            return self.other.notify();
        }
        self.ep.receive(*message);
        self.ep.polling().perform({Op::send, self.out});  // This carries the credit.
        const Deadline stop(std::chrono::microseconds(40 * round));
        bool has_arrived = false;
        while (!has_arrived && !stop.passed())
            has_arrived = self.ep.receives.try_dequeue().has_value();
        self.other.await();
        if (!has_arrived) self.ep.receives.expect_completion(0);
    });
}

// The link is full when the initiator begins to rely on its polls, so it cannot say that it does.
DAPPLE_IA_TEST(a_long_message_arrives_although_its_initiator_polled_a_full_link, on_soft) {
    // In about half of all tries, a TCP socket finds room for one more status.
    for (int i = 0; i < 4; ++i) poll_a_full_link_and_leave();
}

// Another thread's post has the endpoint's lock, and is in a page fault, as the wait goes to sleep.
DAPPLE_IA_TEST(a_request_completes_although_its_waiter_found_the_endpoint_locked, on_soft) {
    const int faults = open_userfaultfd_for_every_copy();
    in_both_programs([&](Program& self) {
        const Buffer page = self.buffer(static_cast<size_t>(getpagesize()));
        self.poll_busily();
        if (!self.is_initiator) return self.other.meet();
        self.other.await();
        std::optional<HeldPages> held(std::in_place, faults, page);
        const Thread poster([&] {
            self.ep.post({Op::write, self.out, self.there, 0});
            self.ep.post({Op::write, page.first(8), self.there, 1});
        });
        held->await_fault(page);
        const Thread releaser([&] {
            settle();
            held.reset();
        });
        expect_successes(self.ep.requests, 2);
        self.other.notify();
    });
}

// The Write is placed directly, so its target sees nothing that would make it nudge.
DAPPLE_IA_TEST(a_waiting_target_gets_the_send_that_follows_a_long_write, on_shm) {
    constexpr size_t size = 16 * mib;
    std::optional<Buffer> data;
    DAT_RMR_TRIPLET target{};
    after_polling([&](Program& self, uint64_t round) {
        if (round == 1) {
            data = self.buffer(size);
            self.other.put(*data);
            target = self.other.get<Buffer>().remote();
        }
        if (round % 5 != 0) return;
        if (!self.is_initiator) {
            self.ep.receive(self.in);
            self.other.notify();
            self.ep.receives.expect_completion(0);
            return self.other.notify();
        }
        self.other.await();
        for (int i = 0; i < 2; ++i) self.ep.polling().perform({Op::write, *data, target});
        self.ep.post({Op::write, *data, target});
        self.ep.send(self.out);
        self.other.await();
        for (int i = 0; i < 2; ++i) self.ep.requests.expect_completion(0);
    });
}

DAPPLE_IA_TEST(a_lone_post_arrives_although_both_have_stopped_polling, on_shm) {
    after_polling([](Program& self, uint64_t round) {
        const Op op = round % 2 == 0 ? Op::send : Op::write;
        if (self.is_initiator) {
            self.other.await();
            self.out.set_word(round);
            self.ep.post({op, self.out, self.there});
            self.other.await();
            self.ep.requests.expect_completion(0);
            return;
        }
        if (op == Op::send) self.ep.receive(self.in);
        self.other.notify();
        spin_until([&] { return self.in.word() == round; }, "the data");
        self.other.notify();
        if (op == Op::send) self.ep.receives.expect_completion(0);
    });
}

DAPPLE_IA_TEST(a_lone_post_arrives_although_its_initiator_has_an_event_to_take, on_shm) {
    std::optional<Endpoint> second;
    after_polling([&](Program& self, uint64_t round) {
        if (round == 1) second.emplace(self.connect_again());
        if (!self.is_initiator) {
            self.other.await();
            for (int i = 0; i < 2; ++i) second->polling().perform({Op::send, self.out});
            self.other.notify();
            spin_until([&] { return self.in.word() == round; }, "the data");
            return self.other.notify();
        }
        for (uint64_t i = 0; i < 2; ++i) second->receive(self.in, i);
        self.other.meet();
        self.ep.receives.polling().expect_completion(0);
        self.out.set_word(round);
        self.ep.post({Op::write, self.out, self.there});
        self.other.await();
        self.ep.receives.polling().expect_completion(1);
        self.ep.requests.polling().expect_completion(0);
    });
}

// A post that waited for this client would end by nudging it, since it is not polling.
DAPPLE_IA_TEST(a_server_with_more_requests_to_take_does_not_wait_for_each_client, on_shm) {
    constexpr size_t count = 32;
    std::vector<Endpoint> ends;
    after_polling([&](Program& self, uint64_t /*round*/) {
        self.prepare_connections(ends, count);
        self.other.meet();
        const Endpoint polled = self.ep.polling();
        if (!self.is_initiator) {
            for (const Endpoint& end : ends) end.polling().perform({Op::send, self.out});
            self.other.meet();
            for (size_t i = 0; i < count; ++i)
                CHECK_EQUAL(DAT_DTO_SUCCESS, dto(polled.receives.next()).status);
            return;
        }
        self.other.await();
        uint64_t nudges = 0;
        for (size_t i = 0; i < count; ++i) {
            const Endpoint& end = ends.at(dto(polled.receives.next()).user_cookie.as_64);
            const uint64_t before = counter(end.handle, "nudges_sent");
            end.send(self.out);
            nudges += counter(end.handle, "nudges_sent") - before;
        }
        CHECK_AT_MOST(count / 2, nudges);
        self.other.notify();
        for (size_t i = 0; i < count; ++i) polled.requests.expect_completion(0);
    });
}

// The server's other connections stay in polling mode, and on a flow they all share the rails.
DAPPLE_IA_TEST(a_request_completes_although_a_busy_server_has_stopped_polling, on_soft) {
    constexpr size_t count = 16;
    std::vector<Endpoint> ends;
    std::optional<Buffer> long_message;
    after_polling([&](Program& self, uint64_t round) {
        self.prepare_connections(ends, count);
        if (round == 1) long_message = self.buffer(3 * mib);
        const Buffer& last = round % 3 == 0 ? *long_message : self.ball;
        const Endpoint polled = self.ep.polling();
        if (!self.is_initiator) ends.back().receive(last);
        self.other.meet();
        if (self.is_initiator) {
            for (const Endpoint& end : ends) end.polling().perform({Op::send, self.out});
            self.other.notify();
            for (size_t i = 0; i < count; ++i)
                CHECK_EQUAL(DAT_DTO_SUCCESS, dto(polled.receives.next()).status);
            self.other.await();
            (round % 2 == 0 ? ends.back().polling() : ends.back()).perform({Op::send, last});
            return self.other.notify();
        }
        self.other.await();
        for (size_t i = 0; i < count; ++i)
            ends.at(dto(polled.receives.next()).user_cookie.as_64).send(self.out);
        self.other.meet();
        self.ep.receives.expect_completion(0);
        for (size_t i = 0; i < count; ++i) polled.requests.expect_completion(0);
    });
}

}  // namespace dapple::test

#pragma GCC visibility push(default)
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int timerfd_settime(int timer, int flags, const itimerspec* to, itimerspec* from) {
    if (dapple::test::timers_are_off.load(std::memory_order_relaxed)) return 0;
    return static_cast<int>(syscall(SYS_timerfd_settime, timer, flags, to, from));
}
#pragma GCC visibility pop
