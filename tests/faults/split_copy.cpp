// Large transfers between polling processes, of which each copies a share, and what becomes of one
// when a share fails or its process is held up.
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "tests/support/scenario.hpp"

namespace dapple::test {
namespace {

// One end's system call, about to be made.
struct Share {
    long number;
    pid_t process;
    const iovec* local;
    size_t local_count;
    const iovec* remote;
    size_t remote_count;

    ssize_t copy() const {
        return syscall(number, process, local, local_count, remote, remote_count, 0UL);
    }
};

// Runs in place of this process's next share.
std::function<ssize_t(Share)> replacement;
std::atomic<bool> replacement_is_due;

// Probes and direct placement make the same calls, but only a share also copies a distant mark.
bool is_split(const Share& share) {
    const iovec& data = share.remote[0];
    return share.remote_count == 2 &&
           share.remote[1].iov_base != static_cast<std::byte*>(data.iov_base) + data.iov_len;
}

ssize_t copy_or_replace(const Share& share) {
    return is_split(share) && replacement_is_due.exchange(false) ? replacement(share)
                                                                 : share.copy();
}

void replace_next_share(std::function<ssize_t(Share)> by) {
    replacement = std::move(by);
    replacement_is_due = true;
}

constexpr size_t message_size = 256 * kib;

void require_split_copies() {
#if !defined(__x86_64__)
    skip("copies are split on x86-64 only");
#endif
    cpu_set_t processors;
    if (sched_getaffinity(0, sizeof processors, &processors) == 0 && CPU_COUNT(&processors) < 2) {
        skip("the two ends need a processor each");
    }
    // So that the ends meet on a slow or crowded machine too.
    set_setting("DAPL_SHM_SPLIT_US", "10000");
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // Yama would keep a child from its parent
}

void require_access_to(pid_t process) {
    static char byte;  // at the same address in both
    const iovec span{&byte, 1};
    if (Share{SYS_process_vm_readv, process, &span, 1, &span, 1}.copy() != 1) {
        skip("process_vm_readv is not allowed here");
    }
}

// One end of a stream of Sends. Every message, and so every buffer, holds pattern 1.
class StreamEnd {
public:
    StreamEnd(Side& side, bool sends)
        : ep_(side.ep.polling()), sends_(sends), buffer_(side.buffer(message_size).fill(1)) {}

    const Buffer& buffer() const { return buffer_; }
    const Evd& completions() const { return sends_ ? ep_.requests : ep_.receives; }

    void post() const {
        if (sends_) return ep_.send(buffer_);
        ep_.receive(buffer_);
    }

    // Until a completion fails.
    void run_to_the_end() const {
        do post();
        while (completions().next_status(0) == DAT_DTO_SUCCESS);
    }

    // Until the other process has something to say. One post is then outstanding.
    void run_until_told(Channel& other) const {
        post();
        spin_until(
            [&] {
                const std::optional<DAT_EVENT> event = completions().try_dequeue();
                if (event) CHECK_EQUAL(DAT_DTO_SUCCESS, dto(*event).status);
                if (event) post();
                return !event && other.readable();
            },
            "a split copy");
        other.await();
        // The other end has got as far as this message, so it has answered for the one before.
        if (completions().try_dequeue()) post();
    }

private:
    Endpoint ep_;
    bool sends_;
    Buffer buffer_;
};

// In each direction, streams until the peer's share is replaced by `mishap`, which must notify.
// Then runs `sequel` here. The peer must see nothing but pattern 1, if it lives.
void with_mishap(const std::function<ssize_t(Channel&, Share)>& mishap,
                 const std::function<void(Peer&, const Endpoint&, const StreamEnd&)>& sequel) {
    require_split_copies();
    for (const bool peer_sends : {true, false}) {
        const Context context(peer_sends ? "the sender's share" : "the receiver's share");
        Peer peer([&](Channel& parent) {
            Side self(parent);
            const StreamEnd end(self, peer_sends);
            replace_next_share([&](Share share) { return mishap(parent, share); });
            keep_to_processor(1);
            end.run_to_the_end();
            end.buffer().expect_pattern(1);
        });
        Side self(peer);
        require_access_to(peer.pid());
        const StreamEnd end(self, !peer_sends);
        Thread([&] {
            keep_to_processor(0);
            end.run_until_told(peer);
        }).join();
        sequel(peer, self.ep, end);
    }
}

// The buffer is the program's again at its flush.
void reuse_after_flush(const StreamEnd& end) {
    end.completions().expect_completion(0, DAT_DTO_ERR_FLUSHED);
    end.buffer().fill(2);
}

// Each layout cuts the message at these distances from its end.
Segments cut(const Buffer& whole, uint64_t layout) {
    const std::vector<size_t> cuts[] = {{}, {3}, {9, 1}, {whole.size / 3}, {whole.size - 5, 4096}};
    std::vector<Buffer> pieces;
    size_t start = 0;
    for (const size_t distance : cuts[layout % std::size(cuts)]) {
        pieces.push_back(whole.slice(start, whole.size - distance - start));
        start = whole.size - distance;
    }
    pieces.push_back(whole.slice(start, whole.size - start));
    return pieces;
}

// A connection whose ends both poll. Unlike a Poller, its target never gives way.
class PolledPair : public Pair {
public:
    PolledPair() { client = client.polling(); }
    ~PolledPair() { polling_ = false; }

    // Returns once each end has just polled for long enough to be trusted to go on.
    void be_seen_to_poll() const {
        constexpr uint64_t enough = 2000;
        const uint64_t start = polls_;
        for (uint64_t own = 0; own < enough || polls_ - start < enough; ++own) {
            client.requests.expect_empty();
        }
    }

private:
    std::atomic<bool> polling_ = true;
    std::atomic<uint64_t> polls_ = 0;
    Thread target_{[this] {
        for (; polling_; ++polls_) server.requests.expect_empty();
    }};
};

bool has_split(const Endpoint& source) { return counter(source.handle, "split_copies") != 0; }

// An end that loses its processor is no longer trusted to poll, and its data takes the ring. So
// `attempt`, whose checks hold either way, gets new connections until it has made a split copy.
void repeat_until_split(const std::function<bool(PolledPair&)>& attempt) {
    for (const Deadline deadline;; CHECK(!deadline.passed())) {
        PolledPair pair;
        if (attempt(pair)) return;
    }
}

bool transfer_every_byte(PolledPair& pair, Op op, size_t size, uint64_t layout) {
    const Buffer far = pair.b.buffer(size + 4 * kib);
    const size_t start = 64 + layout * 7;
    const Buffer there = far.slice(start, size);
    const Buffer here = pair.a.buffer(size + 4 * kib).slice(layout * 13, size);
    (op == Op::read ? there : here).fill(layout);

    if (takes_receive(op)) pair.server.receive(cut(there, layout + 3));
    pair.be_seen_to_poll();
    pair.client.perform({op, cut(here, layout), there.remote()});
    if (takes_receive(op)) CHECK_EQUAL(size, dto(pair.server.receives.next()).transfered_length);
    (op == Op::read ? here : there).expect_pattern(layout);
    far.first(start).expect_clear();
    far.slice(start + size, 4 * kib - start).expect_clear();
    return has_split(op == Op::read ? pair.server : pair.client);
}

}  // namespace

DAPPLE_IA_TEST(every_byte_arrives_whatever_the_size_and_segments, on_shm) {
    require_split_copies();
    require_access_to(getpid());
    constexpr std::array sizes{256 * kib, size_t{300'001}, mib, mib + 3, mib + 9};
    for (const Op op : {Op::send, Op::write, Op::write_immediate, Op::read}) {
        for (size_t layout = 0; layout < sizes.size(); ++layout) {
            const Context context(op, " of ", sizes[layout], " bytes");
            repeat_until_split([&](PolledPair& pair) {
                return transfer_every_byte(pair, op, sizes[layout], layout);
            });
        }
    }
}

// Another connection may invalidate it at any time.
DAPPLE_IA_TEST(a_window_is_never_opened_to_the_peer, on_shm) {
    require_split_copies();
    require_access_to(getpid());
    repeat_until_split([](PolledPair& pair) {
        const Buffer here = pair.a.buffer(message_size).fill(1);
        const Buffer region = pair.b.buffer(message_size);
        Buffer window = region;
        const DAT_LMR_TRIPLET range = region.local();
        DAT_RMR_HANDLE rmr = DAT_HANDLE_NULL;
        CHECK_OK(dat_rmr_create(pair.b.pz, &rmr));
        CHECK_OK(dat_rmr_bind(rmr, region.lmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
                              DAT_VA_TYPE_VA, pair.server.handle, cookie(0),
                              DAT_COMPLETION_SUPPRESS_FLAG, &window.rmr_context));

        pair.be_seen_to_poll();
        pair.client.perform({Op::write, here, window.remote()});
        CHECK(!has_split(pair.client));
        pair.client.perform({Op::write, here, region.remote()});
        region.expect_pattern(1);
        return has_split(pair.client);
    });
}

DAPPLE_IA_TEST(a_share_that_fails_goes_through_the_ring, on_shm) {
    require_split_copies();
    for (const bool peer_sends : {true, false}) {
        const Context context(peer_sends ? "the sender's share" : "the receiver's share");
        // The receiver checks both ends of every message.
        const auto stream = [](Side& self, bool sends, const std::function<bool()>& is_last) {
            const Endpoint ep = self.ep.polling();
            const Buffer buffer = self.buffer(message_size);
            const std::array ends{buffer.first(8), buffer.slice(message_size - 16, 8)};
            const Deadline deadline;
            for (uint64_t count = 1; !is_last(); ++count) {
                CHECK(!deadline.passed());
                if (sends) {
                    for (const Buffer& end : ends) end.set_word(count);
                    ep.send(buffer);
                } else {
                    ep.receive(buffer);
                }
                if ((sends ? ep.requests : ep.receives).next_status(0) != DAT_DTO_SUCCESS) return;
                for (const Buffer& end : ends) CHECK_EQUAL(count, end.word());
            }
        };
        Peer peer([&](Channel& parent) {
            Side self(parent);
            replace_next_share([](Share) { return errno = EFAULT, -1; });
            keep_to_processor(1);
            stream(self, peer_sends, [] { return !replacement_is_due; });
            CHECK(!replacement_is_due);
            CHECK_EQUAL(DAT_EP_STATE_CONNECTED, self.ep.state());
        });
        Side self(peer);
        require_access_to(peer.pid());
        Thread([&] {
            keep_to_processor(0);
            stream(self, !peer_sends, [] { return false; });
        }).join();
    }
}

DAPPLE_IA_TEST(a_flush_waits_for_a_share_that_is_in_the_kernel, on_shm) {
    with_mishap(
        [](Channel& parent, Share share) {
            // The kernel has read its arguments, so nothing can cancel it.
            const std::array remote{share.remote[0], share.remote[1]};
            void* const* const start = &std::exchange(share.remote, remote.data())->iov_base;
            parent.notify();
            sleep_until([&] { return __atomic_load_n(start, __ATOMIC_RELAXED) == nullptr; },
                        "the attempt to cancel it");
            settle();
            return share.copy();
        },
        [](Peer& peer, const Endpoint& ep, const StreamEnd& end) {
            ep.disconnect(DAT_CLOSE_ABRUPT_FLAG);
            reuse_after_flush(end);
            peer.join();
            end.buffer().expect_pattern(2);
        });
}

DAPPLE_IA_TEST(a_stopped_peers_share_is_cancelled, on_shm) {
    with_mishap(
        [](Channel& parent, Share share) {
            parent.notify();
            parent.await();
            return share.copy();
        },
        [](Peer& peer, const Endpoint& ep, const StreamEnd& end) {
            peer.stop();
            ep.disconnect(DAT_CLOSE_ABRUPT_FLAG);
            reuse_after_flush(end);
            peer.resume();
            peer.notify();
            peer.join();
            end.buffer().expect_pattern(2);
        });
}

// As under a cgroup's freezer, where it does not show as stopped.
DAPPLE_IA_TEST(a_peer_that_is_frozen_after_its_share_holds_nothing_up, on_shm) {
    with_mishap(
        [](Channel& parent, Share share) {
            const ssize_t moved = share.copy();
            parent.notify();
            parent.await();
            return moved;
        },
        [](Peer& peer, const Endpoint& ep, const StreamEnd& end) {
            ep.disconnect(DAT_CLOSE_ABRUPT_FLAG);
            reuse_after_flush(end);
            CHECK_OK(dat_lmr_free(end.buffer().lmr));
            peer.notify();
        });
}

DAPPLE_IA_TEST(a_peer_that_is_killed_in_its_share_ends_the_connection, on_shm) {
    with_mishap(
        [](Channel& parent, Share) {
            parent.notify();
            return ssize_t{pause()};
        },
        [](Peer& peer, const Endpoint& ep, const StreamEnd& end) {
            peer.kill();
            reuse_after_flush(end);
            ep.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        });
}

}  // namespace dapple::test

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" ssize_t process_vm_readv(pid_t process, const iovec* local, size_t local_count,
                                    const iovec* remote, size_t remote_count, size_t) noexcept {
    return dapple::test::copy_or_replace(
        {SYS_process_vm_readv, process, local, local_count, remote, remote_count});
}

extern "C" ssize_t process_vm_writev(pid_t process, const iovec* local, size_t local_count,
                                     const iovec* remote, size_t remote_count, size_t) noexcept {
    return dapple::test::copy_or_replace(
        {SYS_process_vm_writev, process, local, local_count, remote, remote_count});
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
