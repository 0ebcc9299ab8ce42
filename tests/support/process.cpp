// Waiting, threads and forked peers whose failures fail the test.
#include "tests/support/process.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/support/test.hpp"
#include "tests/support/verdict.hpp"

namespace dapple::test {
namespace {

using namespace std::chrono_literals;

void run_or_exit(const std::function<void()>& body) {
    try {
        body();
    } catch (const std::exception& thrown) {
        const Verdict verdict = report(thrown);
        std::fflush(nullptr);
        _exit(static_cast<int>(verdict));
    }
}

std::string describe_status(int status) {
    if (WIFSIGNALED(status)) return text("was killed: ", strsignal(WTERMSIG(status)));
    return text("exited with status ", WEXITSTATUS(status));
}

}  // namespace

std::chrono::microseconds patience() { return 20s * slowdown(); }

void spin_until(const std::function<bool()>& condition, const char* what, Where where) {
    constexpr unsigned looks_per_turn = 2048;
    const Deadline deadline;
    for (unsigned looks = 1; !condition(); ++looks) {
        if (looks % looks_per_turn != 0) continue;
        if (deadline.passed() && !condition()) fail(text("gave up waiting for ", what), where);
        sched_yield();
    }
}

void sleep_until(const std::function<bool()>& condition, const char* what, Where where) {
    const Deadline deadline;
    for (auto nap = 50us; !condition(); nap = std::min(2 * nap, 2000us)) {
        if (deadline.passed() && !condition()) fail(text("gave up waiting for ", what), where);
        std::this_thread::sleep_for(nap);
    }
}

bool becomes_ready(int descriptor, short events, std::chrono::microseconds within) {
    pollfd watched{.fd = descriptor, .events = events, .revents = 0};
    return TEMP_FAILURE_RETRY(poll(&watched, 1, static_cast<int>(within / 1ms))) > 0;
}

void settle(std::chrono::milliseconds time) { std::this_thread::sleep_for(time); }

void keep_to_processor(int nth) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
        if (!CPU_ISSET(processor, &allowed) || nth-- != 0) continue;
        CPU_ZERO(&allowed);
        CPU_SET(processor, &allowed);
        CHECK(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
        return;
    }
}

Thread::Thread(std::function<void()> body) : thread_(run_or_exit, std::move(body)) {}

void Thread::join() {
    if (thread_.joinable()) thread_.join();
}

Channel::~Channel() { close(socket_); }

void Channel::meet(Where where) {
    notify(where);
    await(where);
}

bool Channel::readable() const { return becomes_ready(socket_, POLLIN, 0us); }

void Channel::await_readable() const { becomes_ready(socket_, POLLIN, -1ms); }

void Channel::put_bytes(const void* bytes, size_t size, Where where) const {
    if (TEMP_FAILURE_RETRY(send(socket_, bytes, size, MSG_NOSIGNAL)) < 0) {
        fail("the other process has gone", where);
    }
}

void Channel::get_bytes(void* bytes, size_t size, Where where) const {
    // This timeout is longer than the other side's, so that the other side reports the cause.
    if (!becomes_ready(socket_, POLLIN, 3 * patience())) fail("the other process is silent", where);
    const ssize_t received = TEMP_FAILURE_RETRY(recv(socket_, bytes, size, MSG_TRUNC));
    if (received <= 0) fail("the other process has gone", where);
    check_equal(size, received, "the size of the other process's message", where);
}

Peer::Peer(const std::function<void(Channel&)>& body, Where where) : made_at_(where) {
    std::array<int, 2> ends{};
    check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0, "socketpair");
    std::fflush(nullptr);
    pid_ = fork();
    check(pid_ >= 0, "fork", where);
    if (pid_ == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(ends[0]);
        const Context context("the peer process");
        Channel parent(ends[1]);
        run_or_exit([&] { body(parent); });
        std::exit(EXIT_SUCCESS);  // with the leak check
    }
    close(ends[1]);
    socket_ = ends[0];
}

Peer::~Peer() noexcept(false) {
    if (pid_ == 0) return;
    if (std::uncaught_exceptions() == 0) {
        join(made_at_);
        return;
    }
    // If the peer failed first, its message is the one that matters: let it finish writing.
    const Deadline deadline(200ms);
    siginfo_t ended{};
    while (ended.si_pid == 0 && !deadline.passed()) {
        waitid(P_PID, static_cast<id_t>(pid_), &ended, WEXITED | WNOHANG | WNOWAIT);
        settle(1ms);
    }
    ::kill(pid_, SIGKILL);
    const int status = reap();
    if (ended.si_pid != 0 && status != 0) {
        std::fprintf(stderr, "the peer %s\n", describe_status(status).c_str());
    }
}

int Peer::reap() {
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
    pid_ = 0;
    return status;
}

void Peer::join(Where where) {
    const int status = reap();
    if (status != 0) fail("the peer " + describe_status(status), where);
}

void Peer::kill(Where where) {
    ::kill(pid_, SIGKILL);
    const int status = reap();
    const bool by_us = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (!by_us && status != 0) fail("the peer " + describe_status(status), where);
}

void Peer::stop(Where where) {
    ::kill(pid_, SIGSTOP);
    siginfo_t change{};
    TEMP_FAILURE_RETRY(
        waitid(P_PID, static_cast<id_t>(pid_), &change, WSTOPPED | WEXITED | WNOWAIT));
    if (change.si_code != CLD_STOPPED) fail("the peer " + describe_status(reap()), where);
}

void Peer::resume() const { ::kill(pid_, SIGCONT); }

Capture::Capture(int descriptor)
    : descriptor_(descriptor),
      saved_(fcntl(descriptor, F_DUPFD_CLOEXEC, 0)),
      file_(memfd_create("capture", MFD_CLOEXEC)) {
    check(saved_ >= 0 && file_ >= 0, "descriptors for a capture");
    fcntl(file_, F_SETFL, O_APPEND);
    std::fflush(nullptr);
    dup2(file_, descriptor_);
}

Capture::~Capture() {
    const std::string captured = text();
    dup2(saved_, descriptor_);
    close(saved_);
    close(file_);
    if (std::uncaught_exceptions() > 0) std::fputs(captured.c_str(), stderr);
}

std::string Capture::text() const {
    std::fflush(nullptr);
    struct stat status {};
    fstat(file_, &status);
    std::string all(static_cast<size_t>(status.st_size), '\0');
    all.resize(static_cast<size_t>(std::max<ssize_t>(0, pread(file_, all.data(), all.size(), 0))));
    return all;
}

}  // namespace dapple::test
