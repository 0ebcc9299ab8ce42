#include "tests/rails/traffic.hpp"

namespace dapple::test {
namespace {

// The target's region has a slot for each Write of a round, and then the count.
constexpr size_t slots = 4;
constexpr size_t slot_size = 128 * kib;
constexpr size_t word_size = sizeof(uint64_t);

Buffer count_in(const Buffer& region) { return region.slice(slots * slot_size, word_size); }

}  // namespace

std::function<void(Channel&)> Traffic::target(const std::string& name) {
    return [name](Channel& initiator) {
        Adapter own(name);
        accept_from(initiator, own, own.endpoint());
        const Buffer region = own.buffer(slots * slot_size + word_size);
        initiator.put(region);
        // The initiator may take longer than get() waits.
        while (!initiator.readable()) settle();
        const auto additions = initiator.get<uint64_t>();
        CHECK_EQUAL(additions, count_in(region).word());
    };
}

Traffic::Traffic(Channel& target, const std::string& name)
    : adapter(name),
      ep(connect_to(target, adapter.endpoint())),
      target_(target),
      remote_(target.get<Buffer>()),
      out_(adapter.buffer(slots * slot_size)),
      in_(adapter.buffer(slots * slot_size)),
      fetched_(adapter.buffer(slots * word_size)) {}

void Traffic::run_round() {
    std::array<size_t, slots> sizes{};
    uint64_t cookie = 0;
    for (size_t i = 0; i < slots; ++i) {
        // Half of the Writes are long enough to be spread over the rails.
        sizes.at(i) = 1 + random_.below(i % 2 == 0 ? slot_size : 2 * kib);
        const auto slot = [&](const Buffer& all) { return all.slice(i * slot_size, sizes.at(i)); };
        ep.write(slot(out_).fill(additions_ + i), slot(remote_), cookie++);
        ep.post({.op = Op::fetch_add,
                 .local = fetched_.slot(i, word_size),
                 .remote = count_in(remote_).remote(),
                 .cookie = cookie++,
                 .operand = 1});
        ep.read(slot(in_), slot(remote_), cookie++);
    }
    expect_successes(ep.requests, cookie);
    for (size_t i = 0; i < slots; ++i, ++additions_) {
        in_.slice(i * slot_size, sizes.at(i)).expect_pattern(additions_);
        CHECK_EQUAL(additions_, fetched_.word(i));
    }
}

void Traffic::run(size_t round_count) {
    for (size_t round = 0; round < round_count; ++round) run_round();
}

void Traffic::run_during(const std::function<void()>& action) {
    std::atomic<bool> is_over = false;
    const Thread actor([&] {
        action();
        is_over = true;
    });
    while (!is_over) run_round();
}

void Traffic::finish() {
    target_.put(additions_);
    note(text(additions_, " Writes and as many fetch-adds"));
}

}  // namespace dapple::test
