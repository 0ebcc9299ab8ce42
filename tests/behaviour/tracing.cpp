// DAPL_DBG_TYPE=0x40 logs each completion, by name. No DAT call sends a Send with immediate data,
// so receive_immediate is tested against a plain verbs peer, in tests/verbs.
#include <unistd.h>

#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

class Trace {
public:
    Trace() { set_setting("DAPL_DBG_TYPE", "0x40"); }

    void expect_once(const std::string& opcode, DAT_DTO_COMPLETION_STATUS status = DAT_DTO_SUCCESS,
                     Where where = {}) const {
        const std::string log = errors_.text();
        const std::string line = text("opcode=", opcode, " status=", status);
        check_contains(log, line, where);
        check(log.find(line) == log.rfind(line), "it is logged only once", where);
    }

private:
    Capture errors_{STDERR_FILENO};
};

}  // namespace

DAPPLE_IA_TEST(every_transfer_is_named) {
    const Trace trace;
    Pair pair;
    const Buffer here = pair.a.buffer(8);
    const Buffer there = pair.b.buffer(8);
    for (const Op op : pair.a.operations()) {
        if (takes_receive(op)) pair.server.receive(there);
        pair.client.perform({op, here, there.remote()});
        trace.expect_once(text(op));
        if (!takes_receive(op)) continue;
        pair.server.receives.expect_completion(0);
        trace.expect_once(op == Op::send ? "receive" : "receive_write_immediate");
    }
}

DAPPLE_IA_TEST(a_bind_and_an_invalidation_are_named, has_ep_windows) {
    const Trace trace;
    Pair pair;
    DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
    CHECK_OK(dat_rmr_create_for_ep(pair.b.pz, &rmr));
    const Buffer region = pair.b.buffer(64);
    const DAT_LMR_TRIPLET window = region.local();
    DAT_RMR_CONTEXT key = 0;
    CHECK_OK(dat_rmr_bind(rmr, region.lmr, &window, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, DAT_VA_TYPE_VA,
                          pair.server.handle, cookie(0), DAT_COMPLETION_DEFAULT_FLAG, &key));
    pair.server.requests.expect(DAT_RMR_BIND_COMPLETION_EVENT);
    trace.expect_once("bind");

    pair.server.receive({});
    CHECK_OK(dat_ep_post_send_with_invalidate(pair.client.handle, 0, nullptr, cookie(0),
                                              DAT_COMPLETION_DEFAULT_FLAG, DAT_TRUE, key));
    pair.client.requests.expect_completion(0);
    const auto received = dto(pair.server.receives.expect_completion(0));
    CHECK_EQUAL(DAT_DTO_RECEIVE_WITH_INVALIDATE, received.operation);
    CHECK_EQUAL(key, received.rmr_context);
    trace.expect_once("send_invalidate");
    trace.expect_once("receive_invalidate");
}

DAPPLE_IA_TEST(errors_and_flushes_are_named_after_the_post) {
    const Trace trace;
    Pair pair;
    const Buffer here = pair.a.buffer(8);
    const Buffer forbidden =
        pair.b.register_memory(pair.b.buffer(8), DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
    pair.client.receive(here);
    pair.client.read(here, forbidden);
    const DAT_DTO_COMPLETION_STATUS status = pair.client.requests.next_status(0);
    if (!is_iwarp_device(pair.a)) CHECK_EQUAL(DAT_DTO_ERR_REMOTE_ACCESS, status);
    trace.expect_once("read", status);
    expect_flushes(pair.client.receives, 1);
    trace.expect_once("receive", DAT_DTO_ERR_FLUSHED);
    pair.client.connection.expect_end();
    for (const Op op : pair.a.operations()) {
        if (op == Op::read) continue;
        pair.client.post({op, here, forbidden.remote()});
        expect_flushes(pair.client.requests, 1);
        trace.expect_once(text(op), DAT_DTO_ERR_FLUSHED);
    }
}

}  // namespace dapple::test
