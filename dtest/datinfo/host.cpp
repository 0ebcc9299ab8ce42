#include "dtest/datinfo/host.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "dat/registry/files.hpp"

namespace dapple::datinfo {
namespace {

Limit read_limit(int resource, const char* name, const char* unit) {
    rlimit limit{};
    getrlimit(resource, &limit);
    const auto finite = [](rlim_t value) {
        return value == RLIM_INFINITY ? std::nullopt : std::optional<uint64_t>(value);
    };
    return {name, unit, finite(limit.rlim_cur), finite(limit.rlim_max), {}};
}

std::string failure_of(const char* call) { return call + (" fails: " + errno_text(errno)); }

std::string segment_obstacle() {
    constexpr size_t size = 4096;
    const int segment = memfd_create("datinfo", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (segment < 0) return failure_of("memfd_create");
    std::string obstacle;
    if (ftruncate(segment, size) != 0 || fcntl(segment, F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
        obstacle = failure_of("sizing and sealing a memfd");
    } else if (void* const memory =
                   mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, segment, 0);
               memory == MAP_FAILED) {
        obstacle = failure_of("mapping a memfd");
    } else {
        munmap(memory, size);
    }
    close(segment);
    return obstacle;
}

std::string rendezvous_obstacle() {
    const int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (listener < 0) return failure_of("creating a Unix socket");
    // An address with no path asks the kernel to choose an abstract name.
    const sockaddr_un address{AF_UNIX, {}};
    std::string obstacle;
    if (bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address.sun_family) !=
        0) {
        obstacle = failure_of("binding an abstract Unix socket");
    }
    close(listener);
    return obstacle;
}

// A child writes to its parent. To Yama that is an unrelated process, as a real peer is.
std::string direct_copy_obstacle() {
    if (settings::given(settings::shm_direct) == "off") return "DAPL_SHM_DIRECT is off";
    std::signal(SIGCHLD, SIG_DFL);  // an inherited SIG_IGN would discard the child's status
    const pid_t parent = getpid();
    char byte = 0;
    const pid_t child = fork();
    if (child < 0) return failure_of("fork");
    if (child == 0) {
        const iovec range{&byte, sizeof byte};
        _exit(process_vm_writev(parent, &range, 1, &range, 1, 0) == sizeof byte ? 0 : errno);
    }
    int status = 0;
    if (waitpid(child, &status, 0) != child) return failure_of("waitpid");
    if (!WIFEXITED(status)) return "process_vm_writev is fatal here: a seccomp filter forbids it";
    if (WEXITSTATUS(status) == 0) return {};

    std::string obstacle = "process_vm_writev fails: " + errno_text(WEXITSTATUS(status));
    const std::string scope = registry::read_attribute("/proc/sys/kernel/yama/ptrace_scope");
    if (!scope.empty() && scope != "0") obstacle += " (kernel.yama.ptrace_scope is " + scope + ')';
    return obstacle;
}

}  // namespace

std::vector<Limit> examine_limits() {
    Limit memlock = read_limit(RLIMIT_MEMLOCK, "memlock", "bytes");
    if (memlock.soft) {
        memlock.advice = "bounds registered memory on RDMA devices, not in software; see ulimit -l";
    }
    Limit descriptors = read_limit(RLIMIT_NOFILE, "descriptors", "files");
    descriptors.advice = "a software connection takes one; see ulimit -n";
    return {memlock, descriptors};
}

std::vector<SharedMemoryPath> examine_shared_memory() {
    std::string ring = rendezvous_obstacle();
    if (ring.empty()) ring = segment_obstacle();
    // The mapped and direct paths both need a connection over the ring.
    return {
        {"ring", "messages, and one-sided operations on any memory", ring},
        {"mapped", "loads and stores on memory from dapple_allocate", ring},
        {"direct", "copies into a peer that is not polling, without waking it",
         ring.empty() ? direct_copy_obstacle() : ring},
    };
}

}  // namespace dapple::datinfo
