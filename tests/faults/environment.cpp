// What containers take away: direct copies and /dev/shm.
#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <cerrno>

#include "tests/support/os/sandbox.hpp"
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

}  // namespace

DAPPLE_IA_TEST(direct_copies_are_denied_from_the_start, on_shm) {
    require_system_call_filters();
    deny_direct_copies(EPERM);
    transfer_to_sleeper();
}

DAPPLE_IA_TEST(direct_copies_are_denied_after_they_have_worked, on_shm) {
    require_system_call_filters();
    transfer_to_sleeper([] { deny_direct_copies(ENOSYS); });
}

// One thread uses a connection for long enough to own the bias of its locks, and then another does.
DAPPLE_IA_TEST(membarrier_is_denied_midway_and_then_from_the_start) {
    require_system_call_filters();
    for (int round = 0; round < 2; ++round) {
        Pair pair;
        const Buffer out = pair.a.buffer(8);
        const Buffer in = pair.b.buffer(8);
        const auto send_many = [&] {
            for (uint64_t seed = 0; seed < 100; ++seed) {
                pair.server.receive(in, seed);
                pair.client.perform({Op::send, out.fill(seed)});
                pair.server.receives.expect_completion(seed);
                in.expect_pattern(seed);
            }
        };
        send_many();
        deny_system_call(SYS_membarrier, EPERM);
        Thread(send_many).join();
    }
}

DAPPLE_IA_TEST(dev_shm_is_unusable) {
    enter_namespaces(CLONE_NEWNS);
    if (mount("none", "/dev/shm", "tmpfs", MS_RDONLY, nullptr) != 0 && errno != ENOENT) {
        skip("cannot cover /dev/shm");
    }
    set_setting("TMPDIR", "/dev/shm");
    transfer_to_sleeper();
}

}  // namespace dapple::test
