// Freezes a child process as `docker pause` does. Unlike SIGSTOP, this does not show in /proc.
#pragma once

#include <sys/types.h>

#include <string>

namespace dapple::test {

// A new cgroup (version 2) below the test's own. Make it before the peers that it will freeze.
class Freezer {
public:
    Freezer();
    Freezer(const Freezer&) = delete;
    Freezer& operator=(const Freezer&) = delete;
    ~Freezer();

    // Why nothing can be frozen here, or empty.
    const std::string& obstacle() const { return obstacle_; }

    // Moves the child into the cgroup for good, and returns once it is frozen.
    void freeze(pid_t child);
    void thaw() const;

private:
    void start_remover();
    void write_control(const char* file, long value) const;

    std::string directory_;
    std::string obstacle_;
    pid_t member_ = 0;
    pid_t remover_ = 0;
    int lifeline_ = -1;
};

}  // namespace dapple::test
