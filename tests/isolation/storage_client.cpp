#include <cstring>

#include "tests/isolation/storage.hpp"

namespace dapple::test::storage {
namespace {

using Clock = std::chrono::steady_clock;

class Client {
public:
    Client(size_t number, uint64_t seed, Scoreboard& scoreboard)
        : number_(number), random_(seed), scoreboard_(scoreboard) {}

    void run_connection(const Service& service) {
        endpoint_ = adapter_.endpoint();
        start_connect(endpoint_, service);
        endpoint_.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
        bool connected = request({number_, 0, 0, 0, data_offset});
        for (uint64_t sequence = 1; connected && scoreboard_.phase != Phase::finished; ++sequence) {
            connected = run_round(sequence);
        }
        if (connected) {
            endpoint_.disconnect(DAT_CLOSE_ABRUPT_FLAG);
        } else {
            check(scoreboard_.unnoticed_evictions[number_]-- > 0, "only an eviction fails a post");
        }
        endpoint_.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
        expect_no_events(endpoint_);
        free_endpoint(endpoint_);
    }

private:
    bool is_healthy() const { return number_ < healthy_count; }

    bool run_round(uint64_t sequence) {
        const bool repeats = scoreboard_.repeating == number_;
        const size_t written = repeats ? slot_size - data_offset : 1 + random_.any_scale(16);
        const size_t extra = random_.any_scale(16);
        const Header header{number_, sequence, random_.next(), written, data_offset + extra};
        source_.first(written).fill(header.seed);
        message_.slice(data_offset, extra).fill(header.seed);
        old_word_.set_word(1);
        const Buffer data = slot_.slice(data_offset, written);

        const Clock::time_point start = Clock::now();
        const Request write{Op::write, source_.first(written), data.remote()};
        while (repeats && scoreboard_.repeating == number_) {
            endpoint_.post(write);
            if (endpoint_.requests.next_status(0) != DAT_DTO_SUCCESS) return false;
            ++scoreboard_.repeated_writes;
        }
        post(write);
        post({Op::read, copy_.first(written), data.remote()});
        post({.op = Op::fetch_add,
              .local = old_word_,
              .remote = slot_.first(8).remote(),
              .operand = sequence});
        const bool replied = request(header);
        if (is_healthy()) record(Clock::now() - start);
        if (!replied) return false;
        copy_.first(written).expect_pattern(header.seed);
        CHECK_EQUAL(0, old_word_.word());
        ++scoreboard_.rounds[number_];
        return true;
    }

    void post(Request request) {
        request.cookie = posted_++;
        endpoint_.post(std::move(request));
    }

    // Sends the message, and takes the completion of every post. Returns whether all succeeded.
    bool request(const Header& header) {
        std::memcpy(message_.data, &header, sizeof header);
        endpoint_.receive(reply_);
        post({Op::send, message_.first(header.length)});
        const size_t posted = std::exchange(posted_, 0);
        const bool replied = endpoint_.receives.next_status(0) == DAT_DTO_SUCCESS;
        if (replied) std::memcpy(&slot_, reply_.data, sizeof slot_);
        return drain_in_order(endpoint_.requests, posted) == posted && replied;
    }

    void record(std::chrono::duration<float, std::micro> delay) {
        const Phase phase = scoreboard_.phase;
        if (phase != Phase::calm && phase != Phase::faulty) return;
        Delays& delays = phase == Phase::calm ? scoreboard_.calm : scoreboard_.faulty;
        delays.microseconds[delays.count++ % delays.microseconds.size()] = delay.count();
    }

    size_t number_;
    Random random_;
    Scoreboard& scoreboard_;
    Adapter adapter_;
    Buffer source_ = adapter_.buffer(slot_size);
    Buffer copy_ = adapter_.buffer(slot_size);
    Buffer old_word_ = adapter_.buffer(8);
    Buffer message_ = adapter_.buffer(longest_message);
    Buffer reply_ = adapter_.buffer(sizeof(Buffer));
    Endpoint endpoint_;
    Buffer slot_;
    size_t posted_ = 0;
};

}  // namespace

void run_client(const Service& service, size_t client, uint64_t seed, Scoreboard& scoreboard) {
    const Context context("client ", client);
    Client running(client, seed, scoreboard);
    while (scoreboard.phase != Phase::finished) running.run_connection(service);
}

}  // namespace dapple::test::storage
