// The side channel's messages. Every number received is checked against its limits.
#include "dtest/datperf/plan.hpp"

#include <cinttypes>

#include "dtest/common/command.hpp"

namespace dapple::tools::perf {
namespace {

constexpr std::uint64_t protocol = 0x64617470'65726601;  // "datperf", version 1

}  // namespace

std::uint64_t receive_number(const Channel& channel, std::uint64_t least, std::uint64_t most) {
    std::uint64_t number = 0;
    channel.receive(std::as_writable_bytes(std::span(&number, 1)));
    number = be64toh(number);
    if (number < least || number > most) {
        fail("the peer sent %" PRIu64 ", which is out of range: is it this version of datperf?",
             number);
    }
    return number;
}

void barrier(const Channel& channel) {
    send_numbers(channel, protocol);
    receive_number(channel, protocol, protocol);
}

void send_setup(const Channel& channel, const Setup& setup) {
    send_numbers(channel, setup.memory, setup.largest_size, setup.window, setup.idle_connections);
}

Setup receive_setup(const Channel& channel) {
    return {.memory = receive_enum(channel, Memory::allocator),
            .largest_size = receive_number(channel, 1, max_size),
            .window = receive_number(channel, 1, max_window),
            .idle_connections = receive_number(channel, 0, max_objects)};
}

void send_style(const Channel& channel, const Style& style) {
    send_numbers(channel, style.plain, style.touch, style.busy_connections);
}

Style receive_style(const Channel& channel) {
    return {.plain = receive_number(channel, 0, 1) != 0,
            .touch = receive_number(channel, 0, 1) != 0,
            .busy_connections = receive_number(channel, 0, max_busy_connections)};
}

void send_plan(const Channel& channel, const Plan& plan) {
    send_numbers(channel, plan.op, plan.measure, plan.wait, plan.size, plan.warmup, plan.iterations,
                 plan.seed);
}

Plan receive_plan(const Channel& channel, const Setup& setup) {
    return {.op = receive_enum(channel, Op::rendezvous),
            .measure = receive_enum(channel, Measure::gaps),
            .wait = receive_enum(channel, Wait::passive),
            .size = receive_number(channel, 1, setup.largest_size),
            .warmup = receive_number(channel, 0, max_iterations),
            .iterations = receive_number(channel, 1, max_iterations),
            .seed = receive_number(channel, 1)};
}

}  // namespace dapple::tools::perf
