// Write with immediate data, compare-swap and fetch-add, from each side to the other.
//
// The stock program orders its atomics by sleeping. This one instead watches the two target words,
// its own directly and the peer's by RDMA Read, which keeps it in step with either program.
#include <unistd.h>

#include <cinttypes>
#include <cstdio>

#include "dtest/common/command.hpp"
#include "dtest/common/pattern.hpp"
#include "dtest/extended/tests.hpp"

namespace dapple::tools::extended {
namespace {

// The values that belong to one side.
struct SideValues {
    std::uint32_t immediate;
    std::string_view stock_label;  // how a stock program's write begins
    std::uint64_t word_before_swap, compare, swap, word_after_swap;
    std::uint64_t word_before_add, addend, word_after_add;
};
constexpr SideValues server_values{0x1111,  "Server", 0x12345, 0x654321, 0x6789a,
                                   0x98765, 0x10,     0x100,   0x30};
constexpr SideValues client_values{0x7777,  "Client", 0x54321, 0x12345, 0x98765,
                                   0x54321, 0x100,    0x10,    0x300};

enum Cookie : std::uint64_t { key_in = 1, immediate_in, key_out, write_out, word_op };

void require_equal(const char* what, std::uint64_t seen, std::uint64_t expected) {
    if (seen != expected) fail("%s is 0x%" PRIx64 ", not 0x%" PRIx64, what, seen, expected);
}

class Test {
public:
    Test(const Options& options, Bootstrap& bootstrap)
        : options_(options),
          bootstrap_(bootstrap),
          mine_(bootstrap.is_client() ? client_values : server_values),
          peers_(bootstrap.is_client() ? server_values : client_values),
          has_atomics_(bootstrap.ia.supports(DAT_IB_ATTR_CMP_AND_SWAP) &&
                       bootstrap.ia.supports(DAT_IB_ATTR_FETCH_AND_ADD)),
          outgoing_(options.size),
          incoming_(options.size),
          outgoing_region_(bootstrap.pz, outgoing_),
          incoming_region_(bootstrap.pz, incoming_,
                           has_atomics_ ? dat::Access::all : dat::Access::remote_write),
          scratch_region_(bootstrap.pz, scratch_),
          transfers_(bootstrap.ia, dat::Streams::transfers) {}

    void run() {
        const std::vector<std::byte> endpoint_index(sizeof(std::uint32_t));
        bootstrap_.establish(
            [this]() -> const dat::Ep& { return prepare(); },
            {endpoint_index, endpoint_index, "-b " + std::to_string(options_.size)});
        exchange_keys();
        write_with_immediate();
        if (has_atomics_) {
            compare_swap();
            fetch_add();
        } else {
            bootstrap_.skip("CMP_SWAP and FETCH_ADD tests", "this IA does not offer both");
        }
        print_counters(options_, bootstrap_, {&ep_, 1}, transfers_);
        bootstrap_.disconnect(ep_);
    }

private:
    const dat::Ep& prepare() {
        ep_.close();
        while (transfers_.poll()) continue;  // discards the receives that a refused attempt flushed
        ep_ = dat::Ep(bootstrap_.pz, transfers_, bootstrap_.connections, {.segments = 1});
        ep_.receive(scratch_region_.local(scratch_.peers_key), {.cookie = key_in});
        ep_.receive({}, {.cookie = immediate_in});
        return ep_;
    }

    // Receives and requests share one EVD, so completions that are not yet wanted are saved for
    // later.
    template <typename Type>
    Type await(Cookie cookie, std::size_t length) {
        while (!arrived_[cookie]) {
            DAT_EVENT event;
            if (!transfers_.wait(event, step_timeout)) fail("the peer is silent");
            const std::uint64_t seen = event.event_data.dto_completion_event_data.user_cookie.as_64;
            if (seen == 0 || seen > word_op || arrived_[seen]) {
                fail("a completion has the unexpected cookie %" PRIu64, seen);
            }
            arrived_[seen] = event;
        }
        const auto done = dat::expect<Type>(*std::exchange(arrived_[cookie], std::nullopt));
        if (done.ep != ep_.get()) fail("a completion names another endpoint");
        require_equal("the length of a completion", done.length, length);
        return done;
    }

    void exchange_keys() {
        scratch_.my_key = swap_network_order(incoming_region_.remote());
        ep_.send(scratch_region_.local(scratch_.my_key), {.cookie = key_out});
        await<dat::Completed>(key_out, sizeof(dat::Remote));
        await<dat::Completed>(key_in, sizeof(dat::Remote));
        peer_buffer_ = swap_network_order(scratch_.peers_key);
        if (peer_buffer_.segment_length != options_.size) {
            fail("the peer's size is %u and ours is %zu: give both sides the same -b",
                 peer_buffer_.segment_length, options_.size);
        }
    }

    void write_with_immediate() {
        if (bootstrap_.peer_is_stock()) {
            std::snprintf(reinterpret_cast<char*>(outgoing_.data()), outgoing_.size(),
                          "from Dapple");
        } else {
            fill_pattern(outgoing_, mine_.immediate);
        }
        ep_.write_immediate(outgoing_region_.local(), peer_buffer_, mine_.immediate,
                            {.cookie = write_out});
        await<dat::WriteImmediateCompleted>(write_out, options_.size);
        const auto arrived = await<dat::WriteImmediateReceived>(immediate_in, options_.size);
        require_equal("the immediate data", arrived.immediate, peers_.immediate);
        if (!bootstrap_.peer_is_stock()) {
            check_pattern("write with immediate data", incoming_, peers_.immediate);
        } else if (std::memcmp(incoming_.data(), peers_.stock_label.data(),
                               peers_.stock_label.size()) != 0) {
            fail("the peer's write is not in the buffer");
        }
        std::printf("received immediate data 0x%x\n", arrived.immediate);
        std::puts("RDMA_WRITE_WITH_IMMEDIATE_DATA test - PASSED");
    }

    // The client's compare matches and the server's does not.
    void compare_swap() {
        set_my_word(mine_.word_before_swap);
        await_peers_word(peers_.word_before_swap);
        ep_.compare_swap(result(), peers_word(), mine_.compare, mine_.swap, {.cookie = word_op});
        await<dat::CompareSwapCompleted>(word_op, sizeof(std::uint64_t));
        require_equal("compare-swap's result", scratch_.result, peers_.word_before_swap);
        // A failed compare changes nothing, so the client learns that it is done from the server's
        // next step.
        if (bootstrap_.is_client()) await_peers_word(peers_.word_before_add);
        await_my_word(mine_.word_after_swap);
        report("compare-swap", peers_.word_before_swap);
        std::puts("CMP_SWAP test - PASSED");
    }

    void fetch_add() {
        set_my_word(mine_.word_before_add);
        await_peers_word(peers_.word_before_add);
        for (std::uint64_t earlier = 0; earlier < 2; ++earlier) {
            ep_.fetch_add(result(), peers_word(), mine_.addend, {.cookie = word_op});
            await<dat::FetchAddCompleted>(word_op, sizeof(std::uint64_t));
            require_equal("fetch-add's result", scratch_.result,
                          peers_.word_before_add + earlier * mine_.addend);
        }
        await_my_word(mine_.word_after_add);
        report("fetch-add", scratch_.result);
        // The client makes one more round trip, so that its disconnect cannot overtake the server's
        // last result.
        if (bootstrap_.is_client()) await_peers_word(peers_.word_after_add);
        std::puts("FETCH_ADD test - PASSED");
    }

    void report(const char* operation, std::uint64_t returned) {
        std::printf("%s returned 0x%" PRIx64 ", and the peer's left 0x%" PRIx64 " here\n",
                    operation, returned, __atomic_load_n(my_word(), __ATOMIC_ACQUIRE));
    }

    dat::Local result() const { return scratch_region_.local(scratch_.result); }
    dat::Remote peers_word() const { return dat::slice(peer_buffer_, 0, sizeof(std::uint64_t)); }
    std::uint64_t* my_word() { return reinterpret_cast<std::uint64_t*>(incoming_.data()); }
    void set_my_word(std::uint64_t value) { __atomic_store_n(my_word(), value, __ATOMIC_RELEASE); }

    template <typename Read>
    void await_value(const char* what, std::uint64_t wanted, Read read) const {
        const auto deadline = Clock::now() + step_timeout;
        while (read() != wanted) {
            if (bootstrap_.peer_is_gone() || Clock::now() > deadline) {
                return require_equal(what, read(), wanted);
            }
            usleep(5000);
        }
    }
    // Waits without making a DAT call, to check that the peer's atomics need no help from this
    // side.
    void await_my_word(std::uint64_t wanted) {
        await_value("our word", wanted,
                    [&] { return __atomic_load_n(my_word(), __ATOMIC_ACQUIRE); });
    }
    void await_peers_word(std::uint64_t wanted) {
        await_value("the peer's word", wanted, [&] {
            ep_.read(result(), peers_word(), {.cookie = word_op});
            await<dat::Completed>(word_op, sizeof(std::uint64_t));
            return scratch_.result;
        });
    }

    const Options& options_;
    Bootstrap& bootstrap_;
    const SideValues& mine_;
    const SideValues& peers_;
    const bool has_atomics_;
    std::vector<std::byte> outgoing_;
    std::vector<std::byte> incoming_;  // its first word is the target of the atomics
    struct {
        dat::Remote my_key, peers_key;
        std::uint64_t result;
    } scratch_{};
    const dat::Lmr outgoing_region_;
    const dat::Lmr incoming_region_;
    const dat::Lmr scratch_region_;
    const dat::Evd transfers_;
    dat::Ep ep_;
    dat::Remote peer_buffer_{};
    std::optional<DAT_EVENT> arrived_[word_op + 1];
};

}  // namespace

void test_immediate_and_atomics(const Options& options, Bootstrap& bootstrap) {
    Test(options, bootstrap).run();
}

}  // namespace dapple::tools::extended
