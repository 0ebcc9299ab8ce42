#include "tests/isolation/freezer.hpp"

#include <fcntl.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "tests/support/os/usage.hpp"
#include "tests/support/process.hpp"

namespace dapple::test {
namespace {

// The directory of this process's cgroup, or empty.
std::string own_cgroup() {
    std::string root;
    FILE* const mounts = setmntent("/proc/self/mounts", "re");
    CHECK(mounts != nullptr);
    while (const mntent* const mount = getmntent(mounts)) {
        if (std::string_view(mount->mnt_type) == "cgroup2") root = mount->mnt_dir;
    }
    endmntent(mounts);
    const std::string lines = "\n" + read_file("/proc/self/cgroup");
    constexpr std::string_view prefix = "\n0::";
    const size_t line = lines.find(prefix);
    if (root.empty() || line == std::string::npos) return "";
    const size_t start = line + prefix.size();
    return root + lines.substr(start, lines.find('\n', start) - start);
}

}  // namespace

Freezer::Freezer() {
    static int made = 0;
    const std::string parent = own_cgroup();
    directory_ = text(parent, "/dapple-test-", getpid(), "-", made++);
    if (parent.empty()) {
        obstacle_ = "no cgroup2 file system is mounted";
    } else if (mkdir(directory_.c_str(), 0700) != 0) {
        obstacle_ = text("cannot make a cgroup in ", parent, ": ", std::strerror(errno));
    } else {
        start_remover();
        if (access((directory_ + "/cgroup.freeze").c_str(), F_OK) != 0) {
            obstacle_ = "the kernel has no cgroup freezer";
        }
    }
}

// A test that fails may run no destructor, so a process outside its group removes the cgroup. That
// process waits for the end of a pipe which the test and its peers hold open.
void Freezer::start_remover() {
    std::array<int, 2> ends{};
    CHECK(pipe2(ends.data(), O_CLOEXEC) == 0);
    remover_ = fork();
    CHECK(remover_ >= 0);
    if (remover_ == 0) {
        dup2(ends[0], STDIN_FILENO);
        closefrom(STDOUT_FILENO);
        char nothing = 0;
        TEMP_FAILURE_RETRY(read(STDIN_FILENO, &nothing, 1));
        const Deadline deadline;
        while (rmdir(directory_.c_str()) != 0 && errno == EBUSY && !deadline.passed()) settle();
        _exit(0);
    }
    setpgid(remover_, remover_);
    close(ends[0]);
    lifeline_ = ends[1];
}

Freezer::~Freezer() {
    if (remover_ == 0) return;
    close(lifeline_);
    TEMP_FAILURE_RETRY(waitpid(remover_, nullptr, 0));
}

void Freezer::freeze(pid_t child) {
    if (std::exchange(member_, child) != child) write_control("cgroup.procs", child);
    write_control("cgroup.freeze", 1);
    const std::string events = directory_ + "/cgroup.events";
    sleep_until([&] { return read_file(events).find("frozen 1") != std::string::npos; },
                "the cgroup to freeze");
}

void Freezer::thaw() const { write_control("cgroup.freeze", 0); }

void Freezer::write_control(const char* file, long value) const {
    const std::string path = text(directory_, "/", file);
    const std::string digits = text(value);
    const int control = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    const bool written = control >= 0 && write(control, digits.data(), digits.size()) > 0;
    const int error = errno;
    close(control);
    if (!written) fail(text("cannot write ", path, ": ", std::strerror(error)));
}

}  // namespace dapple::test
