// What datinfo shows of a healthy process, and its other options.
#include <arpa/inet.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <cerrno>

#include "tests/inspect/datinfo.hpp"
#include "tests/support/os/sandbox.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/support/paused_progress.hpp"

namespace dapple::test {
namespace {

void hold_an_ia(Channel& parent) {
    const Adapter adapter("dapl-tcp");
    parent.notify();
    parent.await();
}

DAPPLE_IA_TEST(listeners_connections_and_queues_are_shown) {
    Pair pair({.depth = 16});
    const Listener listener(pair.b);
    const Endpoint caller = pair.a.endpoint();
    start_connect(caller, listener.service);
    listener.next_request();
    for (int count = 0; count < 3; ++count) pair.server.receive(pair.b.buffer(8));
    pair.client.perform({Op::send, pair.a.buffer(5)});
    // On shared memory the sender places the message, and the Read makes the receiver notice it.
    pair.client.perform({Op::read, pair.a.buffer(8), pair.b.buffer(8).remote()});

    const std::string output = await_report("receives  2 outstanding, 1 to dequeue, depth 16\n");
    CHECK_EQUAL(2, occurrences(output, text("\nIA ", ia_name(), ": ")));
    CHECK_CONTAINS(output, text("Listener ", hex(listener.handle), " (psp): qualifier ",
                                listener.service.qualifier, ", 1 pending\n"));
    CHECK_CONTAINS(output, text("Endpoint ", hex(caller.handle), ": connecting to "));
    CHECK_EQUAL(2, occurrences(output, ", over " + pair.client.link()));
    CHECK_CONTAINS(output, "counters  sends 1, send_bytes 5,");
    CHECK_EQUAL(0, occurrences(output, "WAITING"));
}

DAPPLE_IA_TEST(traffic_has_rates_and_goes_on_while_it_is_examined) {
    Pair pair;
    const Buffer out = pair.a.buffer(8);
    const Buffer in = pair.b.buffer(8);
    std::atomic<bool> seen = false;
    const Thread asking([&] {
        await_report(R"("rates":{"sends":)", "--json");
        await_report("/s), send_bytes ");
        seen = true;
    });
    for (uint64_t seed = 0; !seen; ++seed) {
        pair.server.receive(in, seed);
        pair.client.perform({Op::send, out.fill(seed)});
        pair.server.receives.expect_completion(seed);
        in.expect_pattern(seed);
    }
}

DAPPLE_TEST(an_ia_on_several_addresses_shows_them_and_each_connections_own) {
    Adapter server("dapl-tcp:127.0.0.2,127.0.0.3");
    const Adapter client("dapl-tcp");
    Listener listener(server);
    auto& dialled = reinterpret_cast<sockaddr_in&>(listener.service.address);
    CHECK(inet_pton(AF_INET, "127.0.0.3", &dialled.sin_addr) == 1);
    connect(client.endpoint(), listener, server.endpoint());
    const std::string output = report();
    CHECK_CONTAINS(output, "at 127.0.0.2, listening on 127.0.0.2,127.0.0.3, log mask");
    CHECK_CONTAINS(output, "at 127.0.0.1, log mask");
    CHECK_CONTAINS(output, "rail      127.0.0.3: up");
}

DAPPLE_TEST(a_long_list_comes_whole) {
    constexpr size_t count = 300;
    const Adapter adapter;
    const EndpointOptions options = sharing_evds(adapter.endpoint());
    for (size_t made = 1; made < count; ++made) adapter.endpoint(options);
    CHECK_CONTAINS(report(), text("Unconnected endpoints: ", count, ";"));
    CHECK_EQUAL(count, occurrences(report("-v"), ": unconnected\n"));
}

DAPPLE_TEST(a_watch_repeats_its_report) {
    const Adapter adapter;
    CHECK_EQUAL(3, occurrences(report("--watch --json | head -3"), text(R"({"pid":)", getpid())));
}

DAPPLE_IA_TEST(the_log_mask_changes_and_outlasts_another_open) {
    const Capture errors(STDERR_FILENO);
    const Adapter first;
    CHECK_CONTAINS(datinfo(text("--pid ", getpid(), " --log-mask 0x43")), "exit 0");
    Pair pair;
    exchange(pair);
    CHECK_CONTAINS(errors.text(), "opcode=send status=DAT_DTO_SUCCESS");
    CHECK_CONTAINS(report(), "log mask 0x43\n");
}

DAPPLE_TEST(processes_are_listed_with_their_state) {
    enter_own_network();
    CHECK_CONTAINS(datinfo("--processes"), "No process");
    Peer running(hold_an_ia);
    Peer stopped(hold_an_ia);
    running.await();
    stopped.await();
    stopped.stop();
    const std::string output = datinfo("--processes | tr -s ' '");
    CHECK_CONTAINS(output,
                   text(running.pid(), " ", geteuid(), " running inspect-tests dapl-tcp\n"));
    CHECK_CONTAINS(output, text(stopped.pid(), " ", geteuid(), " stopped "));
    CHECK_EQUAL(2, occurrences(datinfo("--processes --json"), R"("pid":)"));
    stopped.resume();
    running.notify();
    stopped.notify();
}

DAPPLE_TEST(a_process_with_no_descriptor_left_answers) {
    if (DAPPLE_SANITIZED && !DAPPLE_TSAN) skip("UBSan needs descriptors to check a pointer");
    Peer peer([](Channel& parent) {
        const Adapter adapter;
        rlimit limit{};
        CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
        const rlimit none{STDERR_FILENO + 1, limit.rlim_max};
        CHECK(setrlimit(RLIMIT_NOFILE, &none) == 0);
        CHECK(dup(STDERR_FILENO) < 0 && errno == EMFILE);
        parent.notify();
        parent.await();
        CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    });
    peer.await();
    CHECK_CONTAINS(report("", peer.pid()), "exit 0");
    peer.notify();
}

DAPPLE_TEST(a_process_that_cannot_be_asked_is_explained) {
    CHECK_CONTAINS(report("", INT32_MAX), "there is no process");
    Adapter adapter;
    adapter.close();
    CHECK_CONTAINS(report(), "has no IA of Dapple's open");
    CHECK_EQUAL(0,
                occurrences(read_file("/proc/net/unix"), text("@dapple-inspect/", getpid(), "/")));
}

DAPPLE_TEST(a_process_that_does_not_answer_is_given_up) {
    const Adapter adapter;
    report();
    const PausedProgress paused;
    CHECK_CONTAINS(report(), "did not answer in 5 s");
}

DAPPLE_TEST(another_network_namespace_is_named) {
    enter_own_network();
    Peer peer([](Channel& parent) {
        enter_own_network();
        hold_an_ia(parent);
    });
    peer.await();
    CHECK_CONTAINS(report("", peer.pid()), "is in another network namespace");
    peer.notify();
}

DAPPLE_TEST(an_ia_opens_although_its_socket_is_denied) {
    require_system_call_filters();
    deny_system_call(SYS_setsockopt, EACCES);
    const Adapter adapter("dapl-tcp");
    CHECK_CONTAINS(report(), "has no IA of Dapple's open");
}

}  // namespace
}  // namespace dapple::test
