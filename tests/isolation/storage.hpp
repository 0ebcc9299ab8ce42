// A small storage service that checks every byte and every completion.
//
// The server lends each client one slot of a registered pool. In a round, the client writes to the
// slot, reads it back, adds to its first word, and sends a message. The server checks the slot,
// clears it, returns it to the pool, and replies with another.
#pragma once

#include "tests/isolation/fixtures.hpp"

namespace dapple::test::storage {

// The clients are numbered from 0, the healthy ones first. Only the others suffer faults.
constexpr size_t healthy_count = 2;
constexpr size_t client_count = healthy_count + 3;

constexpr size_t slot_size = 256 * kib;
constexpr size_t data_offset = 64;  // in a slot, and in a message
constexpr size_t longest_message = data_offset + 64 * kib;

// The start of a message. The first one on a connection only asks for a slot.
struct Header {
    uint64_t client;
    uint64_t sequence;
    uint64_t seed;  // of the pattern in the slot and in the rest of the message
    uint64_t written;
    uint64_t length;  // of the message
};

enum class Phase { starting, calm, faulty, finished };

// The times of the healthy clients' rounds in one phase.
struct Delays {
    std::atomic<size_t> count;
    std::array<float, size_t{1} << 20> microseconds;
};

// In memory that all the processes share.
struct Scoreboard {
    std::atomic<Phase> phase;
    std::array<std::atomic<uint64_t>, client_count> rounds;
    std::array<std::atomic<uint64_t>, client_count> unnoticed_evictions;
    // The client that is to repeat its Write meanwhile, so that a fault finds it inside one.
    std::atomic<size_t> repeating;  // `client_count` for none
    std::atomic<uint64_t> repeated_writes;
    Delays calm;
    Delays faulty;
};

// Puts its Service on `control`, and then gets numbers from it. It evicts the client of that number
// and notifies. At `client_count` it waits for the last connection to end, and returns.
void run_server(Channel& control, Scoreboard& scoreboard);

// Runs rounds until Phase::finished, and connects again whenever it is evicted.
void run_client(const Service& service, size_t client, uint64_t seed, Scoreboard& scoreboard);

}  // namespace dapple::test::storage
