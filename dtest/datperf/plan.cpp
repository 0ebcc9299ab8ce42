// The side channel's messages. Every number heard is checked against its limits.
#include "dtest/datperf/plan.hpp"

#include <cinttypes>

#include "dtest/common/command.hpp"

namespace dapple::tools::perf {
namespace {

constexpr std::uint64_t protocol = 0x64617470'65726601;  // "datperf", version 1

}  // namespace

std::uint64_t hear(const Channel& channel, std::uint64_t least, std::uint64_t most) {
    std::uint64_t number = 0;
    channel.receive(std::as_writable_bytes(std::span(&number, 1)));
    number = be64toh(number);
    if (number < least || number > most) {
        fail("the peer sent %" PRIu64 ", which is out of range: is it this version of datperf?",
             number);
    }
    return number;
}

void meet(const Channel& channel) {
    tell(channel, protocol);
    hear(channel, protocol, protocol);
}

void tell_setup(const Channel& channel, const Setup& setup) {
    tell(channel, setup.memory, setup.largest_size, setup.window, setup.idle_connections);
}

Setup hear_setup(const Channel& channel) {
    return {.memory = hear_up_to(channel, Memory::allocator),
            .largest_size = hear(channel, 1, max_size),
            .window = hear(channel, 1, max_window),
            .idle_connections = hear(channel, 0, max_objects)};
}

void tell_plan(const Channel& channel, const Plan& plan) {
    tell(channel, plan.op, plan.measure, plan.wait, plan.size, plan.warmup, plan.iterations,
         plan.seed);
}

Plan hear_plan(const Channel& channel, const Setup& setup) {
    return {.op = hear_up_to(channel, Op::compare_swap),
            .measure = hear_up_to(channel, Measure::bandwidth),
            .wait = hear_up_to(channel, Wait::passive),
            .size = hear(channel, 1, setup.largest_size),
            .warmup = hear(channel, 0, max_iterations),
            .iterations = hear(channel, 1, max_iterations),
            .seed = hear(channel, 1)};
}

}  // namespace dapple::tools::perf
