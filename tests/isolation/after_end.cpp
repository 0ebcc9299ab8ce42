// Once the end of a connection is reported, or its endpoint or region is freed, the peer changes no
// byte. A peer that is stopped or frozen in mid-stream delays none of these.
#include <cerrno>
#include <list>
#include <span>

#include <dlfcn.h>
#include <sys/syscall.h>

#include "tests/isolation/fixtures.hpp"
#include "tests/isolation/freezer.hpp"
#include "tests/support/os/sandbox.hpp"

namespace dapple::test {
namespace {

using namespace std::chrono_literals;

constexpr size_t largest = 2 * mib;
constexpr DAT_COUNT receive_count = 256;

enum class PeerState { running, stopped, frozen };
enum class Ending { disconnect, error, free_endpoint, free_region, free_both };

void print(Text& out, Ending ending) {
    switch (ending) {
        case Ending::disconnect: return test::print(out, "DISCONNECTED");
        case Ending::error: return test::print(out, "BROKEN");
        case Ending::free_endpoint: return test::print(out, "dat_ep_free");
        case Ending::free_region: return test::print(out, "dat_lmr_free");
        case Ending::free_both: return test::print(out, "dat_ep_free and dat_lmr_free");
    }
}

// Keeps a few requests posted until one fails, and notifies `parent` once the stream is under way.
void stream(Channel& parent, const Endpoint& endpoint, const Request& request) {
    constexpr int window = 4;
    constexpr int under_way = 12;
    for (int i = 0; i < window; ++i) endpoint.post(request);
    for (int i = 0; i < under_way; ++i) {
        endpoint.requests.polling().expect_completion(0);
        endpoint.post(request);
    }
    parent.notify();
    while (endpoint.requests.polling().next_status(0) == DAT_DTO_SUCCESS &&
           endpoint.try_post(request) == DAT_SUCCESS) {
    }
}

// Streams on a new connection to each buffer that `parent` names, until it names an empty one.
void run_initiator(Channel& parent, Op op) {
    Adapter adapter;
    const Buffer source = adapter.buffer(largest).fill(1);
    for (Buffer target; (target = parent.get<Buffer>()).size != 0;) {
        const Endpoint endpoint = connect_to(parent, adapter.endpoint());
        stream(parent, endpoint,
               {.op = op,
                .local = source.first(target.size),
                .remote = target.remote(),
                .operand = 1});
        free_endpoint(endpoint);
        parent.notify();
    }
}

// A thread that polls an endpoint's receives and posts each again.
class Receiver {
public:
    Receiver(const Endpoint& endpoint, const Buffer& into)
        : thread_([this, endpoint, into] {
              spin_until(
                  [&] {
                      if (endpoint.receives.try_dequeue()) endpoint.receive(into);
                      return finished_.load();
                  },
                  "the end of the round");
          }) {}
    ~Receiver() { finished_ = true; }

private:
    std::atomic<bool> finished_{false};
    Thread thread_;
};

class Target {
public:
    Target(Op op, PeerState state, Freezer* freezer)
        : op_(op),
          state_(state),
          freezer_(freezer),
          initiator_([op](Channel& parent) { run_initiator(parent, op); }) {}

    void run(std::span<const Memory> memories) {
        const std::vector<size_t> sizes =
            is_atomic(op_) ? std::vector<size_t>(4, 8) : std::vector<size_t>{8, 64 * kib, largest};
        for (const Memory memory : memories) {
            const Buffer bytes = adapter_.buffer(largest, memory);
            for (const size_t size : sizes) {
                for (const bool polls : {false, true}) {
                    for (const Ending ending :
                         {Ending::disconnect, Ending::error, Ending::free_endpoint,
                          Ending::free_region, Ending::free_both}) {
                        const Context context(size, " bytes of ", memory,
                                              polls ? ", polled" : ", passive", ", after ", ending);
                        run_round(adapter_.register_memory(bytes.first(size)), polls, ending);
                    }
                }
            }
        }
        initiator_.put(Buffer{});
    }

private:
    void run_round(const Buffer& region, bool polls, Ending ending) {
        const Endpoint endpoint = adapter_.endpoint({.depth = receive_count});
        for (int i = 0; takes_receive(op_) && i < receive_count; ++i) endpoint.receive(region);
        initiator_.put(region);
        accept_from(initiator_, adapter_, endpoint);
        {
            const Watchdog watchdog("a call that the peer must not delay");
            std::optional<Receiver> receiver;
            if (polls) receiver.emplace(endpoint, region);
            initiator_.await();
            std::this_thread::sleep_for(1us * random_.below(500));
            halt_initiator();
            receiver.reset();
            end(endpoint, region, ending);
        }
        // The last word is cleared first, because a copy that is still running reaches it last.
        region.set_word(0, region.size / 8 - 1);
        region.first(region.size - 8).clear();
        continue_initiator();
        if (ending == Ending::free_region) settle(2ms);

        if (ending != Ending::free_endpoint && ending != Ending::free_both) {
            CHECK_OK(dat_ep_free(endpoint.handle));
        }
        initiator_.await();
        region.expect_clear();
        if (ending != Ending::free_region && ending != Ending::free_both) {
            CHECK_OK(dat_lmr_free(region.lmr));
        }
        free_evds(endpoint);
    }

    static void end(const Endpoint& endpoint, const Buffer& region, Ending ending) {
        if (ending == Ending::disconnect) {
            endpoint.disconnect(DAT_CLOSE_ABRUPT_FLAG);
            endpoint.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        }
        if (ending == Ending::error) {
            Buffer beyond = region;
            ++beyond.size;
            endpoint.send(beyond);
            endpoint.connection.expect(DAT_CONNECTION_EVENT_BROKEN);
        }
        if (ending == Ending::free_endpoint || ending == Ending::free_both) {
            CHECK_OK(dat_ep_free(endpoint.handle));
        }
        if (ending == Ending::free_region || ending == Ending::free_both) {
            CHECK_OK(dat_lmr_free(region.lmr));
        }
    }

    void halt_initiator() {
        if (state_ == PeerState::stopped) initiator_.stop();
        if (state_ == PeerState::frozen) freezer_->freeze(initiator_.pid());
    }

    void continue_initiator() {
        if (state_ == PeerState::stopped) initiator_.resume();
        if (state_ == PeerState::frozen) freezer_->thaw();
    }

    Op op_;
    PeerState state_;
    Freezer* freezer_;
    Peer initiator_;
    Adapter adapter_;
    Random random_{choose_seed()};
};

// The library uses them on x86-64, where glibc has registered its threads.
bool has_restartable_sequences() {
#if defined(__x86_64__)
    const auto* const size = static_cast<const unsigned*>(dlsym(RTLD_DEFAULT, "__rseq_size"));
    return size != nullptr && *size != 0;
#else
    return false;
#endif
}

void expect_no_late_byte(Op op, PeerState state) {
    become_ordinary_user();
    std::optional<Freezer> freezer;
    if (state == PeerState::frozen && !freezer.emplace().obstacle().empty()) {
        skip(freezer->obstacle());
    }
    // Without rseq, an end does wait for a peer that is halted amid its stores to a mapping.
    const bool is_whole =
        has_restartable_sequences() || state == PeerState::running || op == Op::send || !on_shm();
    Target(op, state, freezer ? &*freezer : nullptr)
        .run(std::span(both_memories).first(is_whole ? 2 : 1));
    if (!is_whole) skip("the allocator's memory needs restartable sequences");
}

}  // namespace

DAPPLE_IA_TEST(writes_of_a_running_peer_change_nothing, on_soft) {
    expect_no_late_byte(Op::write, PeerState::running);
}

DAPPLE_IA_TEST(writes_of_a_stopped_peer_change_nothing, on_soft) {
    expect_no_late_byte(Op::write, PeerState::stopped);
}

DAPPLE_IA_TEST(writes_of_a_frozen_peer_change_nothing, on_soft) {
    expect_no_late_byte(Op::write, PeerState::frozen);
}

DAPPLE_IA_TEST(sends_of_a_running_peer_change_nothing, on_soft) {
    expect_no_late_byte(Op::send, PeerState::running);
}

DAPPLE_IA_TEST(sends_of_a_stopped_peer_change_nothing, on_soft) {
    expect_no_late_byte(Op::send, PeerState::stopped);
}

DAPPLE_IA_TEST(sends_of_a_frozen_peer_change_nothing, on_soft) {
    expect_no_late_byte(Op::send, PeerState::frozen);
}

DAPPLE_IA_TEST(atomics_of_a_running_peer_change_nothing, on_soft) {
    expect_no_late_byte(Op::fetch_add, PeerState::running);
}

DAPPLE_IA_TEST(atomics_of_a_stopped_peer_change_nothing, on_soft) {
    expect_no_late_byte(Op::fetch_add, PeerState::stopped);
}

DAPPLE_IA_TEST(atomics_of_a_frozen_peer_change_nothing, on_soft) {
    expect_no_late_byte(Op::fetch_add, PeerState::frozen);
}

// Such a peer cannot share the page by which its death is usually noticed.
DAPPLE_TEST(a_region_is_freed_once_a_writer_that_has_no_memory_files_is_killed) {
    require_system_call_filters();
    become_ordinary_user();
    std::list<Peer> writers;
    for (int i = 0; i < 8; ++i) {
        writers.emplace_back([](Channel& parent) {
            deny_system_call(SYS_memfd_create, EPERM);
            Adapter adapter("dapl-soft");
            const Buffer source = adapter.buffer(largest).fill(1);
            const Endpoint endpoint = accept_from(parent, adapter, adapter.endpoint());
            stream(parent, endpoint, {Op::write, source, parent.get<Buffer>().remote()});
        });
    }
    Adapter adapter("dapl-soft");
    for (Peer& writer : writers) {
        const Buffer region = adapter.buffer(largest, Memory::allocator);
        const Endpoint endpoint = connect_to(writer, adapter.endpoint());
        writer.put(region);
        writer.await();
        settle(2ms);
        writer.kill();
        endpoint.connection.expect_end();
        CHECK_OK(dat_lmr_free(region.lmr));
    }
}

}  // namespace dapple::test
