// What the tests of guarantee 11 share: a sick peer or a sick page harms only its own connection.
#pragma once

#include <sys/resource.h>

#include <future>

#include "tests/support/scenario.hpp"

namespace dapple::test {

// Limits the descriptors. Root also takes a user ID that no other running test has, because the
// kernel exempts root from some limits and counts others for each user. Call it before forking.
void become_ordinary_user(rlim_t descriptors = 1024);

// Frees an endpoint's three EVDs, for a test that makes many endpoints.
void free_evds(const Endpoint& endpoint, Where where = {});
// Frees the endpoint as well.
void free_endpoint(const Endpoint& endpoint, Where where = {});

// Posts without waiting.
void post_shared_receive(DAT_SRQ_HANDLE srq, const Buffer& into, uint64_t id, Where where = {});
DAT_COUNT available_receives(DAT_SRQ_HANDLE srq, Where where = {});

// Fails the test if it lives longer than patience(). It guards DAT calls that have no timeout.
class Watchdog {
public:
    explicit Watchdog(const std::string& what, Where where = {});
    ~Watchdog() { finished_.set_value(); }

private:
    std::promise<void> finished_;
    std::future<void> finish_ = finished_.get_future();
    Thread thread_;
};

}  // namespace dapple::test
