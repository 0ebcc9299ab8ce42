// Guarantee 8: access is checked. A violation changes no byte outside what its key grants, and
// breaks that connection only.
#include <algorithm>

#include "tests/behaviour/status.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

constexpr size_t grant_size = 256 * kib;
constexpr size_t margin = 4 * kib;

// A granted range in the middle of other memory of the target's.
struct ExposedRange {
    ExposedRange(Adapter& target, Memory memory)
        : adapter(target),
          privileges(target.supports(Op::fetch_add) ? all_privileges : DAT_MEM_PRIV_ALL_FLAG),
          whole(target.buffer(grant_size + 2 * margin, memory).fill(1)),
          granted(grant(privileges)) {}

    Buffer grant(int rights, DAT_PZ_HANDLE zone = DAT_HANDLE_NULL) const {
        return adapter.register_memory(whole.slice(margin, grant_size), rights, zone);
    }

    DAT_RMR_TRIPLET at(int64_t offset, size_t size) const {
        DAT_RMR_TRIPLET target = granted.first(size).remote();
        target.virtual_address += static_cast<uint64_t>(offset);
        return target;
    }

    Adapter& adapter;
    int privileges;
    Buffer whole;
    Buffer granted;
};

// Gives the target of a request that must be refused. It may use the connection first.
using Violation = std::function<DAT_RMR_TRIPLET(ExposedRange&, Op, size_t size)>;

enum class Harm { none, within_the_grant };

void expect_broken(const Endpoint& initiator, const Endpoint& other, bool is_soft) {
    if (is_soft) {
        initiator.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    } else {
        initiator.connection.expect_end();  // the other side's disconnect may come first
    }
    other.connection.expect_end();
}

void commit(Pair& healthy, ExposedRange& exposed, Op op, const DAT_RMR_TRIPLET& target,
            bool polls) {
    const Endpoint client = healthy.a.endpoint({.depth = 4});
    const Endpoint server = healthy.b.endpoint({.depth = 4});
    connect(client, healthy.b, server);
    const Poller poller(server.requests, polls);
    const Buffer here = healthy.a.buffer(grant_size);
    const Buffer later = healthy.b.buffer(8);
    server.receive({});
    // A valid request comes first, so that the initiator has cached the region's key.
    client.perform({Op::read, here.first(8), exposed.granted.first(8).remote()});
    here.fill(2);

    const bool is_misaligned = is_atomic(op) && target.virtual_address % 8 != 0;
    const DAT_RETURN code =
        client.try_post({op, here.first(target.segment_length), target, 0, 0, 1, 2});
    // A device's driver may notice this one by itself.
    if (is_misaligned && !exposed.adapter.is_soft() && code != DAT_SUCCESS) {
        return CHECK_RETURNS(DAT_INVALID_PARAMETER, code);
    }
    CHECK_OK(code);
    const DAT_RETURN behind = client.try_post({Op::write, here.first(8), later.remote(), 1});
    const DAT_DTO_COMPLETION_STATUS status = client.requests.next_status(0);
    // A device takes the receive for an immediate Write of one packet before it checks the key.
    const bool took_receive =
        op == Op::write_immediate && target.segment_length == 8 && !exposed.adapter.is_soft();
    if (!is_iwarp_device(exposed.adapter)) {
        // Soft-RoCE fails that receive before it sends the NAK, and the target may close in
        // between.
        if (!is_misaligned || status != DAT_DTO_ERR_REMOTE_RESPONDER) {
            check_status(exposed.adapter, status, DAT_DTO_ERR_REMOTE_ACCESS,
                         took_receive ? DAT_DTO_ERR_FLUSHED : DAT_DTO_ERR_REMOTE_ACCESS);
        }
        CHECK_OK(behind);
        client.requests.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    }
    expect_broken(client, server, exposed.adapter.is_soft());
    check_status(exposed.adapter, server.receives.next_status(0),
                 took_receive ? DAT_DTO_ERR_LOCAL_PROTECTION : DAT_DTO_ERR_FLUSHED,
                 took_receive ? DAT_DTO_ERR_REMOTE_ACCESS : DAT_DTO_ERR_FLUSHED);
    later.expect_clear();
    if (op == Op::read && target.segment_length == 8) here.expect_pattern(2);
}

void expect_refused(const Violation& violation, Harm harm = Harm::none, bool atomics_only = false) {
    Pair healthy;
    const bool is_soft = healthy.a.is_soft();
    for (const Memory memory : both_memories) {
        if (memory == Memory::allocator && !is_soft) continue;  // there it is ordinary memory
        for (const Op op : healthy.a.operations()) {
            if (op == Op::send || (atomics_only && !is_atomic(op))) continue;
            for (const size_t size : {size_t{8}, grant_size}) {
                if (is_atomic(op) && size != 8) continue;
                for (const bool polls : {false, true}) {
                    if (polls && !is_soft) continue;
                    const Context context(op, " of ", size, " bytes, ", memory,
                                          polls ? ", polled" : "");
                    ExposedRange exposed(healthy.b, memory);
                    commit(healthy, exposed, op, violation(exposed, op, size), polls);
                    if (harm == Harm::within_the_grant) exposed.granted.fill(1, margin);
                    exposed.whole.expect_pattern(1);
                }
            }
        }
    }
    exchange(healthy);
}

int privilege_for(Op op) {
    if (is_atomic(op)) return DAT_IB_MEM_PRIV_REMOTE_ATOMIC;
    return op == Op::read ? DAT_MEM_PRIV_REMOTE_READ_FLAG : DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
}

// `spoil` turns a good local buffer into one that its key does not cover.
void expect_refused_locally(const std::function<Buffer(Adapter&, const Buffer&)>& spoil,
                            bool sources_too = true) {
    Pair healthy;
    Adapter& a = healthy.a;
    Adapter& b = healthy.b;
    constexpr size_t size = 4096;  // too large to be sent inline, where a device ignores the key
    for (const std::string_view role : {"send", "write", "read", "receive"}) {
        if (!sources_too && (role == "send" || role == "write")) continue;
        const Context context("the local buffer of a ", role);
        const Endpoint client = a.endpoint();
        const Endpoint server = b.endpoint();
        connect(client, b, server);
        const Buffer whole = a.buffer(2 * size).fill(1);
        const Buffer bad = spoil(a, a.register_memory(whole.first(size), DAT_MEM_PRIV_ALL_FLAG));
        const Buffer there = b.buffer(size).fill(2);
        if (role == "receive") {
            client.receive(bad);
            server.send(there);
        } else {
            server.receive(there);
            const Op op = role == "send" ? Op::send : role == "write" ? Op::write : Op::read;
            client.post({op, bad, there.remote()});
        }
        const auto status = (role == "receive" ? client.receives : client.requests).next_status(0);
        check_status(a, status, DAT_DTO_ERR_LOCAL_PROTECTION,
                     role == "receive" ? DAT_DTO_ERR_LOCAL_EP : DAT_DTO_ERR_FLUSHED);
        expect_broken(client, server, a.is_soft());
        whole.slot(1, size).expect_pattern(1, size);
        if (a.is_soft()) whole.expect_pattern(1);
        if (a.is_soft()) there.expect_pattern(2);
    }
    exchange(healthy);
}

DAT_PZ_HANDLE another_zone(const Adapter& adapter) {
    DAT_PZ_HANDLE zone = DAT_HANDLE_NULL;
    CHECK_OK(dat_pz_create(adapter.ia, &zone));
    return zone;
}

}  // namespace

DAPPLE_IA_TEST(a_wrong_key) {
    expect_refused([](ExposedRange& exposed, Op op, size_t size) {
        DAT_RMR_TRIPLET target = exposed.at(0, size);
        target.rmr_context ^= op == Op::write ? 0x40000000 : 1;
        return target;
    });
}

DAPPLE_IA_TEST(a_freed_key) {
    expect_refused([](ExposedRange& exposed, Op, size_t size) {
        const Buffer freed = exposed.grant(exposed.privileges);
        CHECK_OK(dat_lmr_free(freed.lmr));
        if (exposed.adapter.is_soft()) exposed.grant(exposed.privileges);  // may take its place
        return freed.first(size).remote();
    });
}

DAPPLE_IA_TEST(a_key_of_another_protection_zone) {
    expect_refused([](ExposedRange& exposed, Op, size_t size) {
        return exposed.grant(exposed.privileges, another_zone(exposed.adapter))
            .first(size)
            .remote();
    });
}

DAPPLE_IA_TEST(a_key_without_the_privilege) {
    expect_refused([](ExposedRange& exposed, Op op, size_t size) {
        return exposed.grant(exposed.privileges & ~privilege_for(op)).first(size).remote();
    });
}

DAPPLE_IA_TEST(a_start_before_the_region) {
    expect_refused([](ExposedRange& exposed, Op op, size_t size) {
        return exposed.at(is_atomic(op) ? -8 : -1, size);
    });
}

DAPPLE_IA_TEST(an_end_past_the_region) {
    expect_refused(
        [](ExposedRange& exposed, Op op, size_t size) {
            return exposed.at(static_cast<int64_t>(grant_size - size) + (is_atomic(op) ? 8 : 1),
                              size);
        },
        Harm::within_the_grant);
}

// This does not apply to verbs: what a device makes of such an address is its own affair.
DAPPLE_IA_TEST(an_address_that_wraps_around, on_soft) {
    expect_refused([](ExposedRange& exposed, Op, size_t size) {
        DAT_RMR_TRIPLET target = exposed.at(0, size);
        target.virtual_address = UINT64_MAX - 7;
        return target;
    });
}

DAPPLE_IA_TEST(a_misaligned_atomic, has_atomics) {
    expect_refused([](ExposedRange& exposed, Op, size_t size) { return exposed.at(4, size); },
                   Harm::none, true);
}

DAPPLE_IA_TEST(the_first_and_last_bytes_are_within_a_region) {
    Pair pair;
    for (const Memory memory : both_memories) {
        const Buffer whole = pair.b.buffer(100, memory);
        const Buffer granted = pair.b.register_memory(whole.slice(13, 50), DAT_MEM_PRIV_ALL_FLAG);
        const Buffer here = pair.a.buffer(50).fill(1);
        pair.client.perform({Op::write, here.first(1), granted.first(1).remote()});
        pair.client.perform({Op::write, here.slice(1, 48), granted.slice(1, 48).remote()});
        pair.client.perform({Op::write, here.slice(49, 1), granted.slice(49, 1).remote()});
        here.clear();
        pair.client.perform({Op::read, here, granted.remote()});
        here.expect_pattern(1);
        whole.first(13).expect_clear();
        whole.slice(63, 37).expect_clear();
    }
}

DAPPLE_IA_TEST(a_wrong_local_key) {
    expect_refused_locally([](Adapter&, Buffer buffer) {
        buffer.lmr_context ^= 0x40000000;
        return buffer;
    });
}

DAPPLE_IA_TEST(a_local_buffer_past_its_region) {
    expect_refused_locally([](Adapter&, Buffer buffer) {
        ++buffer.data;
        return buffer;
    });
}

DAPPLE_IA_TEST(a_local_key_of_another_protection_zone) {
    expect_refused_locally([](Adapter& adapter, const Buffer& buffer) {
        return adapter.register_memory(buffer, DAT_MEM_PRIV_ALL_FLAG, another_zone(adapter));
    });
}

DAPPLE_IA_TEST(a_local_buffer_that_may_not_be_written) {
    expect_refused_locally(
        [](Adapter& adapter, const Buffer& buffer) {
            return adapter.register_memory(buffer, DAT_MEM_PRIV_LOCAL_READ_FLAG);
        },
        false);
}

DAPPLE_IA_TEST(a_send_longer_than_its_receive) {
    for (const size_t room : {size_t{0}, size_t{8}, grant_size}) {
        const Context context("room for ", room);
        Pair pair;
        const Buffer whole = pair.b.buffer(room + margin);
        pair.server.receive(room == 0 ? Segments() : whole.first(room), 0);
        pair.server.receive(whole, 1);
        pair.client.send(pair.a.buffer(room + 1).fill(1));
        const DAT_DTO_COMPLETION_STATUS received = pair.server.receives.next_status(0);
        check_status(pair.b, received, DAT_DTO_ERR_LOCAL_LENGTH, DAT_DTO_ERR_LOCAL_EP);
        pair.server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
        const DAT_DTO_COMPLETION_STATUS sent = pair.client.requests.next_status(0);
        // Soft-RoCE fails the receive before it sends the NAK, and the target may close in between.
        if (!is_iwarp_device(pair.a))
            check_status(pair.a, sent, DAT_DTO_ERR_REMOTE_RESPONDER, DAT_DTO_ERR_FLUSHED);
        expect_broken(pair.server, pair.client, pair.a.is_soft());
        whole.slice(room, margin).expect_clear();
    }
}

// This does not apply to verbs: there the device chooses the keys.
DAPPLE_IA_TEST(keys_are_not_soon_reused_and_follow_no_rule, on_soft) {
    const auto draw_keys = [](size_t count) {
        Adapter adapter;
        const Buffer bytes = adapter.buffer(8);
        std::vector<uint32_t> keys;
        for (size_t i = 0; i < count; ++i) {
            const Buffer region = adapter.register_memory(bytes);
            keys.push_back(region.rmr_context);
            CHECK_OK(dat_lmr_free(region.lmr));
        }
        return keys;
    };
    const auto count_distinct = [](std::vector<uint32_t> values) {
        std::sort(values.begin(), values.end());
        return static_cast<size_t>(std::unique(values.begin(), values.end()) - values.begin());
    };
    const std::vector<uint32_t> keys = draw_keys(1000);
    CHECK_EQUAL(keys.size(), count_distinct(keys));
    std::vector<uint32_t> steps;
    for (size_t i = 1; i < keys.size(); ++i) steps.push_back(keys[i] - keys[i - 1]);
    CHECK(count_distinct(steps) > steps.size() / 2);
    CHECK(draw_keys(8) != std::vector(keys.begin(), keys.begin() + 8));
}

}  // namespace dapple::test
