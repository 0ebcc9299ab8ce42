// What the client asks of the server, and how it travels on the side channel.
#pragma once

#include <endian.h>

#include <array>
#include <cstdint>

#include "dtest/common/channel.hpp"

namespace dapple::tools::perf {

enum class Op { send, write, write_immediate, read, fetch_add, compare_swap, rendezvous };
enum class Measure { latency, bandwidth, gaps };
enum class Wait { poll, block, passive };
enum class Memory { malloc, allocator };

inline constexpr std::array op_names{"send",      "write",        "write-imm", "read",
                                     "fetch-add", "compare-swap", "rendezvous"};
inline constexpr std::array measure_names{"latency", "bandwidth", "gaps"};
inline constexpr std::array wait_names{"poll", "block", "passive"};
inline constexpr std::array memory_names{"malloc", "allocator"};

constexpr const char* name(Op op) { return op_names[static_cast<int>(op)]; }
constexpr const char* name(Measure measure) { return measure_names[static_cast<int>(measure)]; }
constexpr const char* name(Wait wait) { return wait_names[static_cast<int>(wait)]; }
constexpr const char* name(Memory memory) { return memory_names[static_cast<int>(memory)]; }

constexpr bool is_atomic(Op op) { return op == Op::fetch_add || op == Op::compare_swap; }
constexpr bool uses_receive(Op op) { return op == Op::send || op == Op::write_immediate; }
// The peer's answer is part of the operation, so its latency is a whole round trip.
constexpr bool is_round_trip(Op op) { return op == Op::read || is_atomic(op); }

inline constexpr std::uint64_t max_size = 1 << 30;
inline constexpr std::uint64_t max_window = 1 << 16;
inline constexpr std::uint64_t max_iterations = 50'000'000;
inline constexpr std::uint64_t max_objects = 1 << 20;
inline constexpr std::uint64_t max_busy_connections = 1 << 14;
inline constexpr std::uint64_t max_milliseconds = 3'600'000;

// Fixed for a session.
struct Setup {
    Memory memory = Memory::malloc;
    std::uint64_t largest_size = 0;
    std::uint64_t window = 256;
    std::uint64_t idle_connections = 0;
};

// How the timed loops use the provider. The default is a consumer that is tuned for speed.
struct Style {
    bool plain = false;  // every post is signalled, and a ping-pong waits for each to complete
    bool touch = false;  // the sender writes every byte, and the receiver reads it
    std::uint64_t busy_connections = 0;  // carry the traffic, to a server with one SRQ and CNO

    bool operator==(const Style&) const = default;
};

// One run of one timed loop.
struct Plan {
    Op op;
    Measure measure;
    Wait wait;
    std::uint64_t size;
    std::uint64_t warmup;
    std::uint64_t iterations;
    std::uint64_t seed;  // of the payload: new for each run, and never zero

    std::uint64_t total() const { return warmup + iterations; }
};

// The values of this and the enumerations above are released, so new ones go last.
enum class Command { run, connect_idle, stay_idle, finish, set_style };

// The side channel carries nothing but 64-bit numbers, in network order.
template <typename... Values>
void send_numbers(const Channel& channel, Values... values) {
    const std::array numbers{htobe64(static_cast<std::uint64_t>(values))...};
    channel.send(std::as_bytes(std::span(numbers)));
}

std::uint64_t receive_number(const Channel& channel, std::uint64_t least = 0,
                             std::uint64_t most = UINT64_MAX);

template <typename Enum>
Enum receive_enum(const Channel& channel, Enum last) {
    return static_cast<Enum>(receive_number(channel, 0, static_cast<std::uint64_t>(last)));
}

// Returns once the peer has called it too.
void barrier(const Channel& channel);

void send_setup(const Channel& channel, const Setup& setup);
Setup receive_setup(const Channel& channel);
void send_style(const Channel& channel, const Style& style);
Style receive_style(const Channel& channel);
void send_plan(const Channel& channel, const Plan& plan);
Plan receive_plan(const Channel& channel, const Setup& setup);

}  // namespace dapple::tools::perf
