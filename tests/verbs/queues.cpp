// Completion queues, and the requests that the consumer does not see.
#include <unistd.h>

#include <sstream>

#include "tests/datagram/station.hpp"
#include "tests/support/os/usage.hpp"
#include "tests/verbs/interposer.hpp"
#include "tests/verbs/lab.hpp"

namespace dapple::test::lab {
namespace {

// The entries of all this process's CQs, as the kernel counts them.
int64_t cq_entries() {
    std::istringstream words(run(text("rdma resource show cq pid ", getpid())));
    int64_t total = 0;
    for (std::string word; words >> word;) {
        if (word == "cqe" && words >> word) total += std::stoll(word);
    }
    return total;
}

// Connects `count` endpoints that share one EVD, fills their receive queues and gets every receive
// back. The first carries a message across each growth.
void fill_one_evd(const std::string& parameters, int count, DAT_COUNT depth) {
    Adapter adapter(ia(parameters));
    const Listener listener(adapter);
    const Evd shared = adapter.evd(DAT_EVD_DTO_FLAG, 1).polling();
    std::vector<Endpoint> clients;
    std::vector<Endpoint> servers;
    for (int i = 0; i < count; ++i) {
        clients.push_back(adapter.endpoint({.depth = 4}));
        servers.push_back(adapter.endpoint(
            {.depth = depth, .segments = 1, .receives = shared, .requests = shared}));
        connect(clients.back(), listener, servers.back());
        for (DAT_COUNT k = 0; k < depth; ++k) servers.back().receive({}, k);
        clients.back().perform({});
    }
    CHECK_AT_MOST(cq_entries(), int64_t{2} * count * depth);
    for (int i = 0; i < count; ++i) shared.expect_completion(0);

    for (const Endpoint& server : servers) {
        server.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        for (DAT_COUNT k = 1; k < depth; ++k) shared.expect_completion(k, DAT_DTO_ERR_FLUSHED);
    }
    shared.expect_empty();
    adapter.async.expect_empty();
}

DAPPLE_TEST(an_evd_grows_past_the_limit_of_one_cq) {
    constexpr int count = 5;
    constexpr DAT_COUNT depth = 8000;
    const Adapter adapter(ia());
    ibv_device_attr device{};
    CHECK_EQUAL(0, ibv_query_device(last_opened, &device));
    CHECK(device.max_cqe < count * depth);
    fill_one_evd(roce, count, depth);
}

DAPPLE_TEST(an_evd_grows_on_a_device_that_cannot_resize_a_cq) { fill_one_evd(iwarp, 6, 100); }

DAPPLE_TEST(a_waiter_hears_of_a_cq_that_is_made_while_it_sleeps) {
    Adapter adapter(ia());
    const Endpoint client = adapter.endpoint();
    const Endpoint server = adapter.endpoint();
    server.receive({}, 1);
    const Thread waiter([&] { server.receives.expect_completion(1); });
    settle();
    connect(client, adapter, server);
    client.perform({});
}

DAPPLE_TEST(a_shared_queue_is_reserved_once_for_each_evd) {
    constexpr DAT_COUNT depth = 10'000;
    Adapter adapter(ia());
    const Listener listener(adapter);
    DAT_SRQ_HANDLE srq = adapter.srq(depth);
    const Evd shared = adapter.evd(DAT_EVD_DTO_FLAG);
    for (int i = 0; i < 8; ++i) {
        connect(adapter.endpoint({.depth = 4}), listener,
                adapter.endpoint({.depth = 4, .srq = srq, .receives = shared}));
    }
    CHECK_AT_MOST(cq_entries(), depth);
    CHECK_AT_MOST(3 * depth, cq_entries());
}

// The device says nothing about them, and they must not be mistaken for unfinished ones.
DAPPLE_TEST(suppressed_requests_that_succeeded_are_not_flushed) {
    for (const char* parameters : {roce, iwarp}) {
        for (const bool we_disconnect : {true, false}) {
            const Context context(parameters, we_disconnect ? ", ours" : ", the peer's");
            Link link(parameters);
            constexpr int last = 3;
            for (int i = 0; i <= last; ++i) {
                link.server.receive({}, i);
                link.client.send({}, i, DAT_COMPLETION_SUPPRESS_FLAG);
                link.server.receives.expect_completion(i);
            }
            // This follows their acknowledgements, but for the last, which may trail its receive.
            link.client.receive({});
            link.server.perform({});
            (we_disconnect ? link.client : link.server).disconnect(DAT_CLOSE_ABRUPT_FLAG);
            link.client.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
            if (const auto flush = link.client.requests.try_dequeue()) {
                CHECK_EQUAL(last, dto(*flush).user_cookie.as_64);
            }
            link.client.requests.expect_empty();
        }
    }
}

// The start of a new zero-based region that holds pattern 6. Inline, the driver would read its
// offset as a pointer.
Buffer zero_based_bytes(Adapter& adapter) {
    const Buffer bytes = adapter.buffer(4 * kib).fill(6);
    Buffer offsets{.data = nullptr, .size = 16};
    CHECK_OK(dat_lmr_create(adapter.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = bytes.data}, bytes.size,
                            adapter.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_ZB, &offsets.lmr,
                            &offsets.lmr_context, nullptr, nullptr, nullptr));
    return offsets;
}

DAPPLE_TEST(a_short_send_from_a_zero_based_region_is_not_inline) {
    Link link;
    const Buffer in = link.b.buffer(16);
    link.server.receive(in, 1);
    link.client.perform({.local = zero_based_bytes(link.a)});
    link.server.receives.expect_completion(1);
    in.expect_pattern(6);
}

DAPPLE_TEST(a_short_datagram_from_a_zero_based_region_is_not_inline) {
    Station sender({}, ia());
    Station receiver({}, ia());
    const Resolved link = resolve(sender.ep, receiver, receiver.ep);
    const Buffer in = receiver.buffer(header_room + 16);
    receiver.ep.receive(in, 1);
    sender.ep.send_to(link.active.address, zero_based_bytes(sender));
    receiver.ep.receives.expect_completion(1);
    in.slice(header_room, 16).expect_pattern(6);
}

DAPPLE_TEST(an_idle_connection_takes_no_descriptor_and_little_memory) {
    constexpr int count = 100;
    Adapter adapter(ia());
    const Listener listener(adapter);
    const Evd work = adapter.evd(DAT_EVD_DTO_FLAG);
    const EndpointOptions options{.depth = 4,
                                  .segments = 1,
                                  .receives = work,
                                  .requests = work,
                                  .connection = adapter.evd(DAT_EVD_CONNECTION_FLAG)};
    const auto add = [&] {
        connect(adapter.endpoint(options), listener, adapter.endpoint(options));
    };
    add();
    const int descriptors = count_descriptors();
    const int64_t heap = heap_bytes();
    for (int i = 0; i < count; ++i) add();
    CHECK_EQUAL(descriptors, count_descriptors());
    const int64_t each = (heap_bytes() - heap) / (int64_t{2} * count);
    note(text(each, " bytes of heap for each end, with what the verbs libraries allocate"));
    CHECK_AT_MOST(8 * kib, each);
}

}  // namespace
}  // namespace dapple::test::lab
