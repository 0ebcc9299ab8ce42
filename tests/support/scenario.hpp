// Steps and sizes that many tests share.
#pragma once

#include <array>
#include <atomic>

#include "tests/support/dat.hpp"

namespace dapple::test {

constexpr int suppressed = DAT_COMPLETION_SUPPRESS_FLAG;
inline constexpr std::array<Memory, 2> both_memories{Memory::ordinary, Memory::allocator};

// A transfer size that is larger than any ring or socket buffer, except on an emulated machine.
size_t bulk_size();
// Returns `count`, or a smaller number on an emulated machine.
size_t rounds(size_t count);

inline bool is_atomic(Op op) { return op == Op::fetch_add || op == Op::compare_swap; }
inline bool takes_receive(Op op) { return op == Op::send || op == Op::write_immediate; }

bool is_iwarp_device(const Adapter& adapter);

void set_setting(const char* name, const char* value);

// Sends a checked message each way, to show that a connection works.
void exchange(Adapter& a, const Endpoint& client, Adapter& b, const Endpoint& server,
              Where where = {});
void exchange(Pair& pair, Where where = {});
// The same between processes: both call it.
void exchange(Channel& other, Adapter& adapter, const Endpoint& endpoint, Where where = {});

// Takes the completions of cookies 0 to count - 1: successes, then at most one error, then only
// flushes. Returns the number of successes.
size_t drain_in_order(const Evd& evd, size_t count, Where where = {});
void expect_successes(const Evd& evd, size_t count, Where where = {});
void expect_flushes(const Evd& evd, size_t count, Where where = {});
void expect_no_events(const Endpoint& endpoint, Where where = {});

// A thread that keeps polling an EVD on which nothing may arrive, so that its IA is not passive.
class Poller {
public:
    explicit Poller(Evd quiet, bool enabled = true);
    ~Poller() { polling_ = false; }

private:
    std::atomic<bool> polling_;
    Thread thread_;
};

// A random number generator (SplitMix64) that gives the same sequence on every machine.
class Random {
public:
    explicit Random(uint64_t seed) : state_(seed) {}

    uint64_t next();
    uint64_t below(uint64_t limit) { return next() % limit; }
    bool one_in(uint64_t chances) { return below(chances) == 0; }
    // Below 2^bits, with each order of magnitude as likely as any other.
    uint64_t any_scale(unsigned bits) { return below(uint64_t{1} << below(bits + 1)); }

private:
    uint64_t state_;
};

// DAPPLE_TEST_SEED, or else a new seed for each run.
uint64_t choose_seed();

// Spins for a time that is too short for a sleep.
void busy_wait(std::chrono::microseconds time);

}  // namespace dapple::test
