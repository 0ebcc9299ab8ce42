// What the test provider counts, which tests reach through its test_provider_counts().
#pragma once

#include <atomic>

namespace dapple::test {

struct ProviderCounts {
    std::atomic<int> inits{0};
    std::atomic<int> finis{0};
    std::atomic<int> open_ias{0};
};

}  // namespace dapple::test
