// dapl-tcp against the kernel's siw. DAPPLE_TEST_IAS names an IA on it, so this runs in the lab.
#include "tests/support/dat.hpp"

namespace dapple::test::iwarp {
namespace {

enum class Dialler { dapple, siw };

void expect_an_atomic_to_fail_alone(Dialler dialler) {
    Adapter kernel;
    Adapter dapple("dapl-tcp:sw0");
    const Endpoint theirs = kernel.endpoint();
    const Endpoint ours = dapple.endpoint();
    if (dialler == Dialler::dapple) {
        connect(ours, kernel, theirs);
    } else {
        connect(theirs, dapple, ours);
    }
    const Buffer target = kernel.buffer(100 * kib);
    const Buffer source = dapple.buffer(target.size).fill(1);
    const Buffer back = dapple.buffer(target.size);

    for (const Op op : {Op::fetch_add, Op::compare_swap, Op::write_immediate}) {
        const Request request{.op = op, .local = back.first(8), .remote = target.first(8).remote()};
        CHECK_RETURNS(DAT_MODEL_NOT_SUPPORTED, ours.try_post(request));
    }
    ours.perform({.op = Op::write, .local = source, .remote = target.remote()});
    ours.perform({.op = Op::read, .local = back, .remote = target.remote()});
    back.expect_pattern(1);
}

}  // namespace

DAPPLE_IA_TEST(an_atomic_toward_a_siw_listener_fails_and_the_connection_lives) {
    expect_an_atomic_to_fail_alone(Dialler::dapple);
}

DAPPLE_IA_TEST(an_atomic_toward_a_siw_initiator_fails_and_the_connection_lives) {
    expect_an_atomic_to_fail_alone(Dialler::siw);
}

}  // namespace dapple::test::iwarp
