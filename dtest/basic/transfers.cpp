// dtest's writes, reads and messages, with the checks of their data.
#include "dtest/basic/transfers.hpp"

#include <algorithm>
#include <bit>
#include <cinttypes>
#include <cstdio>

#include "dtest/common/command.hpp"
#include "dtest/common/pattern.hpp"

namespace dapple::tools::basic {
namespace {

constexpr std::uint32_t final_immediate = 0x7777;
constexpr std::uint64_t read_count = 4;
constexpr std::uint64_t message_count = 100;

std::uint64_t seed_of(bool client, std::uint64_t round = 0) { return 2 * round + (client ? 1 : 0); }

// The first byte of a message.
std::byte message_mark(bool client) { return client ? std::byte{0x55} : std::byte{0xaa}; }

// -D cycles through these fillers, and then one round of varied data.
constexpr std::array fillers{std::byte{0}, std::byte{0xff}, std::byte{0x55}, std::byte{0xaa}};

std::optional<std::byte> filler_of(std::uint64_t round) {
    const std::size_t index = (round - 1) % (fillers.size() + 1);
    return index < fillers.size() ? std::optional(fillers[index]) : std::nullopt;
}

void report(const char* what, std::uint64_t count, std::size_t size, Clock::time_point start) {
    const double each = std::chrono::duration<double, std::micro>(Clock::now() - start).count() /
                        static_cast<double>(count);
    std::printf("%s: %" PRIu64 " x %zu bytes, %.2f us each, %.1f MB/s\n", what, count, size, each,
                static_cast<double>(size) / each);
}

}  // namespace

// The stock program sends filler, with a label in front and at times a counter in the last byte.
void Transfers::check_from_peer(const char* what, std::span<const std::byte> bytes,
                                std::uint64_t seed) const {
    if (stock_) {
        check_filled(what, bytes.first(bytes.size() - 1), outgoing_filler, stock_label_size);
    } else {
        check_pattern(what, bytes, seed);
    }
}

// The stock program prints the start of what it gets as a string, and scripts match that.
void Transfers::label(Buffer& buffer, const std::string& text) const {
    std::snprintf(reinterpret_cast<char*>(buffer.bytes.data()), std::min(size_, stock_label_size),
                  "%s RDMA %s", client_ ? "client" : "server", text.c_str());
}

void Transfers::stream_writes() {
    bool ends_with_immediate = options_.mode == Mode::write_stream;
    if (ends_with_immediate && bootstrap_.ia.attributes().extension_supported != DAT_EXTENSION_IB) {
        bootstrap_.skip("write with immediate data", "this IA does not offer it");
        ends_with_immediate = false;
    }
    fill_pattern(link_.outgoing.first(size_), seed_of(client_));
    if (stock_) {
        label(link_.outgoing, ends_with_immediate ? "write data...rdma writes completed == " +
                                                        std::to_string(count_)
                                                  : "write data...");
        // The stock program reads at once from the key in the latest sync message. That is too soon
        // to label `incoming`, so it gets a buffer of its own.
        link_.advertise(for_stock_to_read_.emplace(bootstrap_.pz, size_, incoming_filler));
        label(*for_stock_to_read_, "read data...");
    }
    const dat::Local from = link_.outgoing.local(size_);
    const dat::Remote to = link_.peer_buffer(size_);
    const auto start = Clock::now();
    for (std::uint64_t i = 1; i <= count_ && writes(client_); ++i) {
        if (i == count_ && ends_with_immediate) {
            link_.ep().write_immediate(from, to, final_immediate, {.cookie = i});
            link_.complete<dat::WriteImmediateCompleted>(i, size_);
        } else if (i == count_ || i % options_.signal_every == 0) {
            link_.ep().write(from, to, {.cookie = i});
            link_.complete(i, size_);
        } else {
            link_.ep().write(from, to, {.cookie = i, .flags = dat::suppress});
        }
    }
    if (writes(client_)) report("RDMA write", count_, size_, start);

    if (ends_with_immediate && writes(!client_)) link_.receive_immediate(final_immediate);
    if (client_) link_.send_sync();
    link_.receive_sync();
    if (writes(!client_))
        check_from_peer("RDMA write", link_.incoming.first(size_), seed_of(!client_));
    if (!client_) link_.send_sync(true);
}

// Reads the peer's `incoming` buffer, which holds whatever this side wrote.
void Transfers::read() {
    const auto bytes = link_.outgoing.first(size_);
    const std::size_t from = stock_ ? stock_label_size : 0;
    const auto start = Clock::now();
    for (std::uint64_t i = 0; i < read_count; ++i) {
        std::ranges::fill(bytes, std::byte{0});
        link_.ep().read(link_.outgoing.local(size_), link_.peer_buffer(size_), {.cookie = i});
        link_.complete(i, size_);
        if (writes(client_)) {
            check_pattern("RDMA read", bytes, seed_of(client_), from);
        } else {
            check_filled("RDMA read", bytes, incoming_filler, from);
        }
    }
    report("RDMA read, checked", read_count, size_, start);
}

void Transfers::exchange_messages(Buffer& received) {
    const auto send = [&](std::uint64_t round) {
        fill_pattern(link_.outgoing.first(size_), seed_of(client_, round));
        link_.outgoing.bytes[0] = message_mark(client_);
        link_.ep().send(link_.outgoing.local(size_), {.cookie = round});
        link_.complete(round, size_, round == message_count);
    };
    const auto start = Clock::now();
    for (std::uint64_t round = 1; round <= message_count; ++round) {
        if (client_) send(round);
        link_.receive(round, size_);
        check_filled("message", received.first(1), message_mark(!client_));
        // Past its first byte, a stock program's message is memory that it never set.
        if (!stock_) check_pattern("message", received.bytes, seed_of(!client_, round), 1);
        if (round < message_count) link_.ep().receive(received.local(size_), {.cookie = round + 1});
        if (!client_) send(round);
    }
    report("message, checked", 2 * message_count, size_, start);
}

void Transfers::read_and_exchange_messages() {
    if (!bootstrap_.ia.supports("DAT_IB_RDMA_READ")) {
        return bootstrap_.skip("RDMA read and messages", "this IA does not offer RDMA read");
    }
    read();
    Buffer received(bootstrap_.pz, size_, std::byte{0});
    link_.ep().receive(received.local(size_), {.cookie = 1});
    link_.send_sync();
    link_.receive_sync();
    exchange_messages(received);
}

// Spins without making a DAT call, to check that the write arrives with no help from this side.
void Transfers::await_mark(const std::byte& place, std::uint64_t round) const {
    const auto arrived = [&] {
        return __atomic_load_n(reinterpret_cast<const unsigned char*>(&place), __ATOMIC_ACQUIRE) ==
               static_cast<unsigned char>(round);
    };
    const auto deadline = Clock::now() + step_timeout;
    for (std::uint32_t spins = 1; !arrived(); ++spins) {
        if (spins % (1 << 22) != 0) continue;
        if ((bootstrap_.peer_is_gone() || Clock::now() > deadline) && !arrived()) {
            fail("write %" PRIu64 " did not arrive", round);
        }
    }
}

// The last byte counts the rounds. With -D the client fills the rest, and the server echoes it.
void Transfers::ping_pong(std::size_t size) {
    const auto out = link_.outgoing.first(size);
    const auto in = link_.incoming.first(size);
    const auto out_data = out.first(size - 1);
    const auto in_data = in.first(size - 1);
    const auto serve = [&](std::uint64_t round) {
        out.back() = static_cast<std::byte>(round);
        link_.ep().write(link_.outgoing.local(size), link_.peer_buffer(size), {.cookie = round});
        link_.complete(round, size, round == count_);
    };
    const auto start = Clock::now();
    for (std::uint64_t round = 1; round <= count_; ++round) {
        const std::optional<std::byte> filler = filler_of(round);
        if (client_ && options_.check_data) {
            filler ? void(std::ranges::fill(out_data, *filler)) : fill_pattern(out_data, round);
        }
        if (client_) serve(round);
        await_mark(in.back(), round);
        if (options_.check_data) {
            if (filler) check_filled("RDMA write", in_data, *filler);
            if (!filler && (client_ || !stock_)) check_pattern("RDMA write", in_data, round);
            if (!client_) std::ranges::copy(in_data, out.begin());
        }
        // In a sweep, a byte left in the buffer could be mistaken for the next size's first round.
        if (round == count_) std::ranges::fill(in, std::byte{0});
        if (!client_) serve(round);
    }
    report("RDMA write, one way", 2 * count_, size, start);
}

void Transfers::ping_pong_writes() {
    if (!options_.sweep) return ping_pong(size_);
    const std::size_t step = options_.sweep_step;
    const std::size_t end = step != 0 ? size_ : std::bit_ceil(size_);
    for (std::size_t size = std::max<std::size_t>(step, 1); size <= end;
         size += step ? step : size) {
        if (size > 4) ping_pong(size - 1);
        ping_pong(size);
        if (size > 1 && size < size_) ping_pong(size + 1);
    }
}

}  // namespace dapple::tools::basic
