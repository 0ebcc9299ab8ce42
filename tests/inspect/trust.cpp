// Who may ask a process, and what datinfo does with text and replies that it cannot trust.
#include <sys/prctl.h>

#include "extensions/inspect/protocol.hpp"
#include "tests/inspect/datinfo.hpp"
#include "tests/support/os/sandbox.hpp"

namespace dapple::test {
namespace {

// The build tree may be private to root, so the right to open any file is kept.
std::string as_user(uid_t user) {
    return text("setpriv --reuid ", user, " --inh-caps +dac_override --ambient-caps +dac_override");
}

// A socket with the name of an IA of `process`. It gives `reply` to every question but those for
// listeners and SRQs.
class FakeIa {
public:
    FakeIa(pid_t process, const std::string& reply)
        : socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
        const inspect::SocketName name(text(inspect::name_prefix, process, "/fake"));
        const int on = 1;
        CHECK(setsockopt(socket_, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) == 0);
        CHECK(bind(socket_, name.get(), name.size) == 0);
        thread_.emplace([this, reply] {
            while (!done_) {
                if (becomes_ready(socket_, POLLIN, std::chrono::milliseconds(5))) answer(reply);
            }
        });
    }
    ~FakeIa() {
        done_ = true;
        thread_.reset();
        close(socket_);
    }

private:
    void answer(std::string_view reply) const {
        using enum inspect::Question;
        inspect::Request request{};
        const auto asked =
            inspect::receive(socket_, std::as_writable_bytes(std::span(&request, 1)));
        CHECK(asked.has_value());
        if (request.question == listeners || request.question == shared_queues) {
            reply = R"({"items":[]})";
        }
        sendto(socket_, reply.data(), reply.size(), 0, asked->source.get(), asked->source.size);
    }

    const int socket_;
    std::atomic<bool> done_ = false;
    std::optional<Thread> thread_;
};

// This does for both an IA and its page of endpoints.
constexpr const char* two_rails = R"({
    "handle": "0x1", "name": "ia\u001b[2J", "device": "d", "address": "a", "listens_on": "a",
    "log_mask": 3, "time": 1, "counters": {"bell\u0007": 1},
    "items": [{
        "number": 1, "handle": "0x2", "service": "rc", "state": "connected", "peer": null,
        "peer_pid": null, "srq": "0x3", "requests": {"depth": 1, "outstanding": 0, "undequeued": 0},
        "oldest_request": null, "request_wait": null, "arrival_wait": null,
        "time": 1, "counters": {},
        "rails": [{"name": "eth0", "state": "up", "counters": {"sent": 7, "lost": 0}},
                  {"name": "eth1\n", "state": "down", "counters": {}}]}]})";

DAPPLE_TEST(another_user_is_refused) {
    constexpr uid_t owner = 40'001;
    constexpr uid_t stranger = 40'002;
    if (geteuid() != 0) skip("only root can be two other users");
    enter_own_network();
    Peer peer([](Channel& parent) {
        const Adapter adapter("dapl-tcp");
        CHECK(setresuid(owner, owner, 0) == 0);
        parent.notify();
        parent.await();
        CHECK(setresuid(0, 0, 0) == 0);
    });
    peer.await();
    const std::string ask = text("--pid ", peer.pid());
    for (const char* option : {" --interval 1", " --log-mask 0xff"}) {
        CHECK_EQUAL(text("datinfo: FAILED: process ", peer.pid(),
                         " refuses: only its own user and root may ask\nexit 1"),
                    datinfo(ask + option, as_user(stranger)));
    }
    CHECK_CONTAINS(datinfo("--processes", as_user(stranger)), "No process");
    for (const std::string& wrapper : {as_user(owner), std::string()}) {
        CHECK_CONTAINS(datinfo(ask + " --interval 1", wrapper), "log mask 0x3\n");
        CHECK_CONTAINS(datinfo("--processes", wrapper), "dapl-tcp");
    }
    peer.notify();
}

DAPPLE_IA_TEST(a_peers_name_stays_text, on_shm) {
    Peer peer([](Channel& parent) {
        prctl(PR_SET_NAME, "\x1b[2J\n\"%s\xff\xc2\x9b");
        const Side self(parent);
        parent.await();
    });
    const Side self(peer);
    const std::string shown = R"( (\x1b[2J\x0a"%s\xff\xc2\x9b))";
    CHECK_CONTAINS(report(), text("process ", peer.pid(), shown, "\n"));
    CHECK_CONTAINS(report("", peer.pid()), text("Process ", peer.pid(), shown, "\n"));
    CHECK_CONTAINS(report("--json"), R"("peer_command":"\\x1b[2J\\x0a\"%s\\xff\\xc2\\x9b")");
    peer.notify();
}

DAPPLE_TEST(each_rail_is_shown_and_a_reply_stays_text) {
    const FakeIa fake(getpid(), two_rails);
    const std::string output = report();
    CHECK_CONTAINS(output, R"(IA ia\x1b[2J: d at a)");
    CHECK_CONTAINS(output, R"(bell\x07 1)");
    CHECK_CONTAINS(output, "rail      eth0: up, sent 7, lost 0\n    rail      eth1\\x0a: down\n");
}

DAPPLE_TEST(a_socket_that_names_another_process_is_not_believed) {
    Peer peer([](Channel& parent) { parent.await(); });
    const FakeIa fake(peer.pid(), two_rails);
    CHECK_CONTAINS(report("", peer.pid()), "has no IA of Dapple's open");
    peer.notify();
}

DAPPLE_TEST(a_malformed_reply_is_an_error) {
    const std::string deep = R"({"items":)" + std::string(50'000, '[');
    for (const std::string& reply : {std::string("\x1b{"), std::string(R"({"items":[3]})"), deep}) {
        const FakeIa fake(getpid(), reply);
        const std::string output = report();
        CHECK(output.starts_with("datinfo: FAILED: ") && output.ends_with("exit 1"));
    }
}

}  // namespace
}  // namespace dapple::test
