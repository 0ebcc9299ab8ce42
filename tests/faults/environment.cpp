// What containers and networks take away: direct copies, /dev/shm, and a link's other end.
#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdlib>

#include "tests/support/sandbox.hpp"
#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

void deny_direct_copies(int error) {
    deny_system_call(SYS_process_vm_writev, error);
    deny_system_call(SYS_process_vm_readv, error);
}

// `midway` runs in the initiator between two sets of transfers to a target that makes no call.
void transfer_to_sleeper(const std::function<void()>& midway = [] {}) {
    Peer peer([](Channel& parent) {
        Side self(parent);
        for (const Memory memory : both_memories) parent.put(self.buffer(bulk_size() / 4, memory));
        parent.await();
        exchange(parent, self, self.ep);
    });
    Side self(peer);
    const std::array targets{peer.get<Buffer>(), peer.get<Buffer>()};
    const Buffer here = self.buffer(bulk_size() / 4);
    for (uint64_t seed = 0; seed < 24; ++seed) {
        if (seed == 12) midway();
        const Buffer local = here.first(std::array{size_t{8}, 5 * kib, here.size}[seed % 3]);
        const Buffer there = targets[seed % 2].first(local.size);
        self.ep.perform({Op::write, local.fill(seed), there.remote()});
        local.clear();
        self.ep.perform({Op::read, local, there.remote()});
        local.expect_pattern(seed);
    }
    peer.notify();
    exchange(peer, self, self.ep);
}

// Two network namespaces joined by a veth pair. Then the far side loses its address, so that
// packets vanish with no reset and no loss of carrier.
void expect_silence_noticed(bool with_traffic) {
    if (std::system("PATH=$PATH:/usr/sbin:/sbin; command -v ip >/dev/null") !=
        0) {  // NOLINT(cert-env33-c)
        skip("iproute2 is not installed");
    }
    enter_namespaces(CLONE_NEWNET);
    set_setting("DAPL_PEER_TIMEOUT_MS", "2000");
    Peer peer([](Channel& parent) {
        CHECK(unshare(CLONE_NEWNET) == 0);
        parent.meet();
        parent.await();
        run_command("ip address add 192.0.2.2/24 dev far && ip link set far up");
        Adapter adapter("dapl-soft:192.0.2.2");
        const Endpoint ep = accept_from(parent, adapter, adapter.endpoint());
        exchange(parent, adapter, ep);
        parent.put(adapter.buffer(mib));
        run_command("ip address flush dev far");
        parent.meet();
        parent.await();
    });
    peer.meet();
    run_command(text("ip link add near type veth peer name far netns ", peer.pid(),
                     " && ip address add 192.0.2.1/24 dev near && ip link set near up"));
    peer.notify();
    Adapter adapter("dapl-soft:192.0.2.1");
    const Endpoint ep = connect_to(peer, adapter.endpoint());
    CHECK_EQUAL("tcp", ep.link());
    exchange(peer, adapter, ep);
    const auto there = peer.get<Buffer>();
    peer.meet();

    const size_t writes = with_traffic ? 8 : 0;
    ep.receive({});
    for (size_t i = 0; i < writes; ++i) ep.write(adapter.buffer(mib), there, i);
    ep.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
    expect_flushes(ep.receives, 1);
    CHECK_EQUAL(0, drain_in_order(ep.requests, writes));
    expect_no_events(ep);
    peer.notify();
}

}  // namespace

DAPPLE_IA_TEST(direct_copies_are_denied_from_the_start) {
    require_link("shm");
    require_system_call_filters();
    deny_direct_copies(EPERM);
    transfer_to_sleeper();
}

DAPPLE_IA_TEST(direct_copies_are_denied_after_they_have_worked) {
    require_link("shm");
    require_system_call_filters();
    transfer_to_sleeper([] { deny_direct_copies(ENOSYS); });
}

DAPPLE_IA_TEST(dev_shm_is_unusable) {
    enter_namespaces(CLONE_NEWNS);
    if (mount("none", "/dev/shm", "tmpfs", MS_RDONLY, nullptr) != 0 && errno != ENOENT) {
        skip("cannot cover /dev/shm");
    }
    set_setting("TMPDIR", "/dev/shm");
    transfer_to_sleeper();
}

DAPPLE_TEST(an_idle_link_falls_silent) { expect_silence_noticed(false); }
DAPPLE_TEST(a_busy_link_falls_silent) { expect_silence_noticed(true); }

}  // namespace dapple::test
