// A transfer reaches only the region that its key names now, and only if all of it fits.
#include "tests/isolation/fixtures.hpp"

namespace dapple::test {
namespace {

void fill_key_table(const Adapter& adapter, const Buffer& bytes) {
    DAT_RETURN code = DAT_SUCCESS;
    while (code == DAT_SUCCESS) {
        Buffer made;
        code = dat_lmr_create(adapter.ia, DAT_MEM_TYPE_VIRTUAL, {.for_va = bytes.data}, bytes.size,
                              adapter.pz, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &made.lmr,
                              &made.lmr_context, &made.rmr_context, nullptr, nullptr);
    }
    CHECK_RETURNS(DAT_INSUFFICIENT_RESOURCES, code);
}

// With one free place in the key table, a key recurs after some thousands of registrations.
Buffer register_under_key(const Adapter& adapter, const Buffer& bytes, DAT_RMR_CONTEXT key) {
    for (int i = 0; i < 300'000; ++i) {
        const Buffer region = adapter.register_memory(bytes);
        if (region.rmr_context == key) return region;
        CHECK_OK(dat_lmr_free(region.lmr));
    }
    fail("the key did not recur");
}

struct Overrun {
    Op op;
    Buffer source;
    Buffer room;  // as long as the source
    size_t fitting;
    bool polled;
    bool used_before;
};

void expect_refusal(Adapter& a, Adapter& b, const Overrun& overrun) {
    const Endpoint client = a.endpoint();
    const Endpoint server = b.endpoint();
    connect(client, b, server);
    const Buffer region = b.register_memory(overrun.room.first(overrun.fitting));
    const Op op = overrun.op;
    {
        const Poller poller(server.requests, overrun.polled);
        const Endpoint initiator = overrun.polled ? client.polling() : client;
        for (int i = 0; overrun.used_before && i < 4; ++i) {
            if (takes_receive(op)) server.receive(region);
            initiator.perform({op, overrun.source.first(region.size), region.remote()});
            if (takes_receive(op)) server.receives.expect_completion(0);
        }
        overrun.room.clear();
        if (takes_receive(op)) server.receive(region);
        client.post({op, overrun.source, region.remote()});
        initiator.requests.expect_completion(
            0, op == Op::send ? DAT_DTO_ERR_REMOTE_RESPONDER : DAT_DTO_ERR_REMOTE_ACCESS);
    }
    if (op == Op::send) server.receives.expect_completion(0, DAT_DTO_ERR_LOCAL_LENGTH);
    client.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    server.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    overrun.room.expect_clear();
    free_endpoint(client);
    free_endpoint(server);
}

void expect_overruns_to_change_nothing(Op op) {
    become_ordinary_user();
    constexpr std::array<size_t, 6> sizes{16, 1000, 20'000, 70'000, 600'000, 3 * mib};
    Adapter a;
    Adapter b;
    const Buffer source = a.buffer(sizes.back()).fill(1);
    for (const Memory memory : both_memories) {
        const Buffer room = b.buffer(source.size, memory);
        for (const size_t size : sizes) {
            for (const bool polled : {false, true}) {
                for (const bool used_before : {false, true}) {
                    const size_t fitting = polled == used_before ? size - 1 : size / 2;
                    const Context context(size, " bytes into ", fitting, " of ", memory,
                                          polled ? ", polled" : ", passive",
                                          used_before ? ", used before" : "");
                    expect_refusal(
                        a, b,
                        {op, source.first(size), room.first(size), fitting, polled, used_before});
                }
            }
        }
    }
}

}  // namespace

DAPPLE_IA_TEST(a_key_that_recurs_reaches_the_live_region, on_soft) {
    become_ordinary_user();
    Pair pair;
    const Buffer source = pair.a.buffer(8);
    const auto write_thrice = [&](const Buffer& region, uint64_t first) {
        for (uint64_t value = first; value < first + 3; ++value) {
            source.set_word(value);
            pair.client.perform({Op::write, source, region.remote()});
        }
    };
    Buffer region = pair.b.buffer(4 * kib, Memory::allocator);
    const std::array successors{pair.b.buffer(region.size, Memory::allocator),
                                pair.b.buffer(region.size, Memory::ordinary)};
    write_thrice(region, 100);
    fill_key_table(pair.b, pair.b.buffer(8));
    for (const Buffer& bytes : successors) {
        const Context context("successor ", &bytes - successors.data());
        const Buffer freed = region;
        CHECK_OK(dat_lmr_free(freed.lmr));
        freed.clear();
        region = register_under_key(pair.b, bytes, freed.rmr_context);
        write_thrice(region, 200);
        CHECK_EQUAL(0, freed.word());
        CHECK_EQUAL(202, region.word());
    }
}

DAPPLE_IA_TEST(a_write_that_overruns_changes_nothing, on_shm) {
    expect_overruns_to_change_nothing(Op::write);
}

DAPPLE_IA_TEST(a_write_with_immediate_data_that_overruns_changes_nothing, on_shm) {
    expect_overruns_to_change_nothing(Op::write_immediate);
}

DAPPLE_IA_TEST(a_send_longer_than_its_receive_changes_nothing, on_shm) {
    expect_overruns_to_change_nothing(Op::send);
}

}  // namespace dapple::test
