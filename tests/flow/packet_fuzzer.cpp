// Feeds a live flow with packets, between its own writes, reads and timers. Whatever they are, all
// that it sends is well formed, its timers move on, it ends, and it returns every block.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>

#include "provider/soft/flow/protocol/flow.hpp"

namespace {

using namespace dapple;
using namespace dapple::soft;
using namespace dapple::soft::flow;
using namespace std::chrono_literals;

void insist(bool condition) {
    if (!condition) std::abort();
}

class Subject final : Flow::Network {
public:
    Subject(FuzzedDataProvider& input, std::span<const SubflowSpec> specs)
        : input_(input),
          buffers_(static_cast<int32_t>(up_to(3))),
          flow_(*this, buffers_, ConnectionId{0}, specs, {.peer = 2s, .linger = 1s}),
          blocks_(count_free_blocks()) {
        flow_.open(now_);
    }

    void step() {
        switch (up_to(8)) {
            case 0: take(input_.ConsumeBytes<std::byte>(up_to(255))); break;
            case 1:
            case 2:
            case 3: take(plausible_packet()); break;
            case 4: write(); break;
            case 5: flow_.input.consume(up_to(flow_.input.readable().size())); break;
            case 6: flow_.on_refused(up_to(max_rails), now_); break;
            case 7: close(); break;
            default: advance(now_ + 1us * (1 << up_to(22)));
        }
        flow_.transmit(now_);
        insist(flow_.output.acknowledged() <= flow_.output.sent());
        insist(flow_.output.sent() <= flow_.output.written());
    }

    void finish() {
        close();
        while (flow_.is_active()) advance(std::max(now_, flow_.deadline()));
        insist(count_free_blocks() == blocks_);
    }

private:
    uint64_t up_to(uint64_t most) { return input_.ConsumeIntegralInRange<uint64_t>(0, most); }

    // Its numbers are near those in use, as random ones seldom are.
    std::vector<std::byte> plausible_packet() {
        const Subflow& subflow = flow_.subflows()[up_to(flow_.subflows().size() - 1)];
        Acknowledgement ack{up_to(flow_.output.sent() + 1),
                            input_.ConsumeIntegral<uint32_t>(),
                            input_.ConsumeIntegral<uint32_t>(),
                            static_cast<uint32_t>(up_to(999)),
                            {}};
        for (uint64_t count = up_to(3); count != 0; --count) {
            const uint64_t begin = 1 + up_to(subflow.next_number());
            ack.numbers.insert_forgetting({begin, begin + 1 + up_to(subflow.next_number())});
        }
        const Header header{up_to(15) == 15 ? Header::Kind::close : Header::Kind::data,
                            subflow.index, ConnectionId{0}, up_to(255),
                            flow_.input.received() + up_to((1 << up_to(22)) - 1)};
        std::vector<std::byte> bytes(largest_packet_size);
        const std::byte* payload = header.put(bytes.data(), input_.ConsumeBool() ? &ack : nullptr);
        bytes.resize(payload - bytes.data() + up_to(1 << up_to(13)));
        return bytes;
    }

    void take(Bytes bytes) {
        if (const auto packet = Packet::parse(bytes)) flow_.on_packet(*packet, up_to(1) != 0, now_);
    }

    void write() {
        if (is_closed_) return;
        flow_.output.commit(up_to(flow_.output.reserve().size()));
        if (input_.ConsumeBool()) flow_.output.flush();
    }

    void close() {
        if (!std::exchange(is_closed_, true)) flow_.close({}, now_);
    }

    void advance(TimePoint to) {
        now_ = to;
        for (int rounds = 0; flow_.deadline() <= now_; ++rounds) {
            insist(rounds < 8);
            flow_.on_timer(now_);
            flow_.transmit(now_);
        }
    }

    size_t count_free_blocks() {
        std::vector<BlockPool::Block> blocks;
        while (BlockPool::Block block = buffers_.pool.borrow()) blocks.push_back(std::move(block));
        return blocks.size();
    }

    void send(const Subflow& /*subflow*/, Bytes packets, size_t packet_size) noexcept override {
        insist(packets.size() <= max_batch_size);
        while (!packets.empty()) {
            const Bytes packet = packets.first(std::min(packets.size(), packet_size));
            insist(Packet::parse(packet).has_value());
            packets = packets.subspan(packet.size());
        }
    }
    void on_state_changed(const Subflow& subflow, Subflow::State before) noexcept override {
        insist(subflow.state() != before);
    }

    FuzzedDataProvider& input_;
    Buffers buffers_;
    Flow flow_;
    const size_t blocks_;
    TimePoint now_ = TimePoint() + 1h;
    bool is_closed_ = false;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    FuzzedDataProvider input(data, size);
    std::vector<SubflowSpec> specs(input.ConsumeIntegralInRange<size_t>(1, max_rails));
    for (SubflowSpec& spec : specs) {
        spec = {input.ConsumeIntegralInRange(smallest_packet_size, largest_packet_size),
                input.ConsumeIntegral<uint32_t>(), Checksum::none, input.ConsumeBool()};
    }
    Subject subject(input, specs);
    while (input.remaining_bytes() != 0) subject.step();
    subject.finish();
    return 0;
}
