// While a page fault lasts, as on a slow disk, only the connection that needs the page waits. The
// test holds each fault through userfaultfd until all the other work has finished.
#include <unistd.h>

#include <list>

#include "tests/isolation/fixtures.hpp"
#include "tests/support/os/held_pages.hpp"

namespace dapple::test {
namespace {

void run_sick_client(Channel& server, Op op) {
    Adapter adapter;
    const Endpoint endpoint = connect_to(server, adapter.endpoint());
    const auto page = server.get<Buffer>();
    const Buffer local = adapter.buffer(is_atomic(op) ? 8 : page.size).fill(1);
    endpoint.post({.op = op, .local = local, .remote = page.remote(), .operand = 1});
    server.await();
    server.put(endpoint.requests.next_status(0));
    server.await();
}

constexpr int healthy_rounds = 2;

void run_healthy_client(Channel& server) {
    Adapter adapter;
    const Endpoint endpoint = connect_to(server, adapter.endpoint());
    for (int round = 0; round < healthy_rounds; ++round) {
        const auto resident = server.get<Buffer>();
        const Buffer back = adapter.buffer(resident.size);
        endpoint.perform({Op::write, adapter.buffer(back.size).fill(round), resident.remote()});
        endpoint.perform({Op::read, back, resident.remote()});
        back.expect_pattern(round);
        server.notify();
        exchange(server, adapter, endpoint);
        const Endpoint another = connect_to(server, adapter.endpoint());
        exchange(server, adapter, another);
        free_endpoint(another);
    }
    server.await();
}

void serve_healthy_client(Peer& client, Adapter& adapter, const Endpoint& endpoint,
                          const Buffer& resident) {
    {
        const Watchdog watchdog("another connection's Write and Read");
        client.put(resident);
        client.await();
    }
    {
        const Watchdog watchdog("the registration of other memory");
        for (const Memory memory : both_memories) {
            CHECK_OK(dat_lmr_free(adapter.buffer(4 * kib, memory).lmr));
        }
    }
    const Watchdog watchdog("Sends and a new connection");
    exchange(client, adapter, endpoint);
    const Endpoint another = accept_from(client, adapter, adapter.endpoint());
    exchange(client, adapter, another);
    free_endpoint(another);
}

// One client for each operation meets a held page. The first one's endpoint is freed meanwhile.
void expect_others_to_be_served(const std::vector<Op>& operations) {
    // Only an atomic is sure to touch the page from user mode. The rest need root, for this call.
    const int faults = open_userfaultfd(
        is_atomic(operations.front()) ? Accesses::user_mode : Accesses::user_mode_and_kernel);
    become_ordinary_user();
    std::list<Peer> sick_clients;
    for (const Op op : operations) {
        sick_clients.emplace_back([op](Channel& server) { run_sick_client(server, op); });
    }
    Peer healthy_client(run_healthy_client);

    Adapter adapter;
    const auto page_size = static_cast<size_t>(getpagesize());
    const size_t held_size = operations.size() * page_size;
    const Buffer region = adapter.buffer(held_size + 256 * kib);
    const Buffer resident = region.slice(held_size, region.size - held_size);
    const Endpoint healthy = accept_from(healthy_client, adapter, adapter.endpoint());
    std::vector<Endpoint> sick;
    for (Peer& client : sick_clients) {
        sick.push_back(accept_from(client, adapter, adapter.endpoint()));
        sick.back().receive(region.slot(sick.size() - 1, page_size));
    }
    {
        std::optional<Thread> freeing;
        const HeldPages held(faults, region.first(held_size));
        for (size_t i = 0; Peer & client : sick_clients) {
            const Buffer page = region.slot(i++, page_size);
            client.put(page);
            held.await_fault(page);
        }
        serve_healthy_client(healthy_client, adapter, healthy, resident);

        const Context context("dat_ep_free called for a sick endpoint");
        freeing.emplace([&] { CHECK_OK(dat_ep_free(sick.front().handle)); });
        settle();
        serve_healthy_client(healthy_client, adapter, healthy, resident);
    }
    for (Peer& client : sick_clients) {
        client.notify();
        const auto status = client.get<DAT_DTO_COMPLETION_STATUS>();
        const bool was_freed = &client == &sick_clients.front();
        if (!was_freed || status != DAT_DTO_ERR_FLUSHED) CHECK_EQUAL(DAT_DTO_SUCCESS, status);
        client.notify();
    }
    healthy_client.notify();
    close(faults);
}

}  // namespace

DAPPLE_IA_TEST(others_are_served_while_a_read_waits, on_soft) {
    expect_others_to_be_served({Op::read});
}

DAPPLE_IA_TEST(others_are_served_while_a_write_waits, on_soft) {
    expect_others_to_be_served({Op::write});
}

DAPPLE_IA_TEST(others_are_served_while_a_send_waits, on_soft) {
    expect_others_to_be_served({Op::send});
}

DAPPLE_IA_TEST(others_are_served_while_an_atomic_waits, on_soft) {
    expect_others_to_be_served({Op::fetch_add});
}

DAPPLE_IA_TEST(others_are_served_while_three_transfers_wait, on_soft) {
    expect_others_to_be_served({Op::read, Op::write, Op::send});
}

DAPPLE_IA_TEST(others_are_served_while_three_atomics_wait, on_soft) {
    expect_others_to_be_served({Op::fetch_add, Op::compare_swap, Op::fetch_add});
}

}  // namespace dapple::test
