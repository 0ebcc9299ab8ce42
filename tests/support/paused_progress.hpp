// Pauses the library's progress threads, for a test whose result must not depend on the scheduler.
#pragma once

namespace dapple::test {

// While this object lives, no progress thread runs, so no timer fires and only the test's own posts
// and dequeues move data. The threads stop between two rounds of work, where they hold no lock.
// Destroy it before closing an IA.
class PausedProgress {
public:
    PausedProgress();
    ~PausedProgress();
    PausedProgress(const PausedProgress&) = delete;
    PausedProgress& operator=(const PausedProgress&) = delete;
};

}  // namespace dapple::test
