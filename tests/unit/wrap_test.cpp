// The core's counters that wrap, which they do within their first few uses.
#include <sys/epoll.h>

#include "provider/core/spi/cookie_pool.hpp"
#include "provider/core/sys/reactor.hpp"
#include "provider/core/sys/sleeper.hpp"
#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

DAPPLE_TEST(a_cookie_pool_keeps_count_across_the_wrap) {
    constexpr uint32_t depth = 5;
    CookiePool pool({.depth = depth, .segments = 1, .scratch = 0, .shared = false});
    for (int round = 0; round < 4; ++round) {
        std::array<Cookie*, depth> taken{};
        for (Cookie*& cookie : taken) {
            cookie = round == 0 ? pool.take() : pool.take_recycled();
            CHECK(cookie != nullptr);
        }
        CHECK(pool.in_use() == depth && pool.take() == nullptr);
        for (Cookie* cookie : taken) pool.give_back(*cookie);
        CHECK_EQUAL(0, pool.in_use());
    }
}

DAPPLE_TEST(a_watch_is_served_as_its_slots_generation_wraps) {
    Reactor reactor;
    reactor.start([] {}, [] {});
    const Descriptor writable = open_eventfd();
    for (int round = 0; round < 6; ++round) {
        std::atomic<bool> served = false;
        std::unique_lock control(reactor);
        Watch watch(reactor, [&](uint32_t) { served = true; });
        CHECK(watch.set(writable.get(), EPOLLOUT));
        control.unlock();
        sleep_until([&] { return served.load(); }, "the handler");
        control.lock();
    }
}

}  // namespace
}  // namespace dapple::test
