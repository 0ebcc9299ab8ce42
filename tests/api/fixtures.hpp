// What the API tests share beyond tests/support: exact codes, queries, and calls that block.
#pragma once

#include <atomic>
#include <span>

#include "dat/common/status.hpp"
#include "tests/support/dat.hpp"

// Compares the whole code: its class, type and subtype.
#define CHECK_CODE(expected, ...)                                                                  \
    ::dapple::test::check_equal(::dapple::test::Code{expected}, ::dapple::test::Code{__VA_ARGS__}, \
                                #__VA_ARGS__)

namespace dapple::test {

// patience() as a timeout.
DAT_TIMEOUT long_enough();

// A call on a thread of its own. The constructor returns once that thread sleeps in it.
class BlockedCall {
public:
    explicit BlockedCall(std::function<DAT_RETURN()> call, Where where = {});

    void expect_still_blocked(Where where = {}) const;
    // Signals the thread until the call returns.
    void interrupt(Where where = {});
    DAT_RETURN result();

private:
    std::atomic<pid_t> id_{0};
    std::atomic<bool> returned_{false};
    DAT_RETURN code_ = DAT_SUCCESS;
    Thread thread_;
};

struct EvdWaiter {
    explicit EvdWaiter(Evd evd, DAT_COUNT threshold = 1, Where where = {});

    DAT_EVENT event{};
    DAT_COUNT more = -1;
    BlockedCall call;
};

struct CnoWaiter {
    explicit CnoWaiter(DAT_CNO_HANDLE cno, Where where = {});

    DAT_EVD_HANDLE evd = &evd;  // neither null nor an EVD
    BlockedCall call;
};

DAT_RETURN try_post_software(Evd evd, uintptr_t value);
void post_software(Evd evd, uintptr_t value, Where where = {});
uintptr_t software_value(const DAT_EVENT& event);

// Waits until `count` events are queued, and takes none.
void await_queued(Evd evd, DAT_COUNT count, Where where = {});

DAT_EP_PARAM query(const Endpoint& endpoint, Where where = {});
DAT_EVD_PARAM query(Evd evd, Where where = {});

DAT_PZ_HANDLE make_pz(const Adapter& adapter, Where where = {});
DAT_CNO_HANDLE make_cno(const Adapter& adapter, Where where = {});
// With three new EVDs. Null `attributes` ask for the defaults.
Endpoint make_endpoint(const Adapter& adapter, const DAT_EP_ATTR* attributes, Where where = {});

DAT_IA_ADDRESS_PTR as_address(sockaddr_storage& address);
sockaddr_storage with_port(sockaddr_storage address, uint64_t port);
DAT_RETURN try_connect(const Endpoint& endpoint, Service service, std::string data = {},
                       DAT_QOS qos = DAT_QOS_BEST_EFFORT);
DAT_CR_ARRIVAL_EVENT_DATA next_arrival(Evd requests, Where where = {});
DAT_CR_PARAM query_request(DAT_CR_HANDLE request, Where where = {});
void expect_established(const Endpoint& one, const Endpoint& other, Where where = {});
// Disconnects abruptly, and takes both events.
void hang_up(const Endpoint& one, const Endpoint& other, Where where = {});

// InfiniBand pads private data, so on verbs more may arrive than was sent.
void expect_private_data(const Adapter& adapter, std::string_view sent, const void* data,
                         DAT_COUNT size, Where where = {});

// One message goes from one endpoint to the other.
void expect_message_passes(Adapter& from, const Endpoint& sender, Adapter& to,
                           const Endpoint& receiver, Where where = {});
void expect_message_passes(Pair& pair, Where where = {});

// The target refuses the client's request, which ends the connection.
void expect_access_refused(Pair& pair, Request request, Where where = {});

}  // namespace dapple::test
