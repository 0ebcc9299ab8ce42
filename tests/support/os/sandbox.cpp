// Restricts this process with seccomp filters and namespaces, as a container would.
#include "tests/support/os/sandbox.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <cstring>

#include "tests/support/os/filter.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

void write_control_file(const char* path, const std::string& content) {
    const int file = open(path, O_WRONLY | O_CLOEXEC);
    const bool written = write(file, content.data(), content.size()) > 0;
    const int error = errno;
    close(file);
    if (!written) skip(text("cannot write ", path, ": ", std::strerror(error)));
}

}  // namespace

void require_system_call_filters() {
    // A kernel with seccomp filters rejects the null program with EFAULT.
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, nullptr) == 0 || errno != EFAULT) {
        skip("the kernel has no seccomp filters");
    }
}

void deny_system_call(long number, int error) {
    filter_system_call(number, SECCOMP_RET_ERRNO | static_cast<uint32_t>(error));
}

void filter_system_call(long number, uint32_t verdict, std::optional<ArgumentIs> only_if) {
    constexpr size_t low_half = std::endian::native == std::endian::big ? 4 : 0;
    // With no condition on an argument, the call's number is compared twice.
    const auto field = static_cast<uint32_t>(
        only_if ? offsetof(seccomp_data, args) + only_if->index * sizeof(uint64_t) + low_half
                : offsetof(seccomp_data, nr));
    const auto call = static_cast<uint32_t>(number);
    std::array<sock_filter, 6> code{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, field),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, only_if ? only_if->value : call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog program{.len = code.size(), .filter = code.data()};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
}

void enter_namespaces(int flags) {
    if (unshare(flags) != 0) {
        const uid_t user = geteuid();
        const gid_t group = getegid();
        if (unshare(flags | CLONE_NEWUSER) != 0) {
            skip(text("cannot make a namespace: ", std::strerror(errno)));
        }
        write_control_file("/proc/self/setgroups", "deny");
        write_control_file("/proc/self/uid_map", text("0 ", user, " 1"));
        write_control_file("/proc/self/gid_map", text("0 ", group, " 1"));
    }
    // Mounts are made private so that later ones do not propagate to the original namespace.
    if ((flags & CLONE_NEWNS) != 0 &&
        mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
        skip(text("cannot make mounts private: ", std::strerror(errno)));
    }
}

void enter_own_network() {
    enter_namespaces(CLONE_NEWNET);
    run_command("ip link set lo up");
}

void run_command(const std::string& command) {
    const std::string line = "PATH=$PATH:/usr/sbin:/sbin; " + command;
    if (std::system(line.c_str()) != 0) fail("this failed: " + command);  // NOLINT(cert-env33-c)
}

}  // namespace dapple::test
