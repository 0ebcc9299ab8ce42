// Writes, Reads and fetch-adds whose results show any byte or operation that is lost or repeated.
#pragma once

#include "tests/support/scenario.hpp"

namespace dapple::test {

class Traffic {
public:
    // Returns the body of the process at the other end.
    static std::function<void(Channel&)> target(const std::string& name);

    // Opens the IA `name`, and connects to the target.
    Traffic(Channel& target, const std::string& name);

    void run(size_t round_count);
    // Goes on for as long as `action` takes in another thread.
    void run_during(const std::function<void()>& action);
    // Has the target check its count and exit.
    void finish();

    Adapter adapter;
    const Endpoint ep;

private:
    void run_round();

    Channel& target_;
    const Buffer remote_;
    const Buffer out_;
    const Buffer in_;
    const Buffer fetched_;
    Random random_{1};
    uint64_t additions_ = 0;
};

}  // namespace dapple::test
