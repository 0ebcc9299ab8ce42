// The shared-memory ring: who owns a Write that its writer tries to take back, and the room in the
// bulk area.
#include "provider/soft/shm/ring.hpp"

#include <deque>
#include <random>
#include <thread>

#include "tests/support/process.hpp"
#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

using namespace soft::shm;
using soft::FrameType;

constexpr uint8_t whole = flag::first | flag::last;

struct Ring {
    static Segment& segment_in(const Mapping& memory) {
        initialise_segment(memory.data());
        return *reinterpret_cast<Segment*>(memory.data());
    }

    void push(uint8_t flags = whole, FrameType type = FrameType::write, uint32_t number = 0) {
        CHECK(writer.has_room(0));
        Slot& slot = writer.slot();
        slot.kind = static_cast<uint8_t>(type);
        slot.flags = flags;
        slot.key = number;
        writer.publish(slot);
    }
    // Takes the next record, a Write or a Read, and returns whether the reader is to execute it.
    bool take() {
        const bool owned = reader.claim();
        reader.consume(0);
        return owned;
    }

    Mapping memory = Mapping::anonymous(sizeof(Segment));
    Segment& segment = segment_in(memory);
    RingWriter writer{segment, 0};
    RingReader reader{segment, 1};
};

DAPPLE_TEST(retracted_requests_are_skipped_and_later_ones_are_not) {
    Ring ring;
    for (int round = 0; round < 100; ++round) {
        ring.push(flag::first);
        ring.push(flag::last);
        ring.push(whole, FrameType::read);
        CHECK(ring.writer.retract(2));
        ring.push();
        CHECK(!ring.take() && !ring.take() && !ring.take());
        CHECK(ring.take());
    }
}

DAPPLE_TEST(a_request_that_the_reader_has_begun_cannot_be_retracted) {
    Ring ring;
    for (int round = 0; round < 100; ++round) {
        ring.push(flag::first);
        ring.push(flag::last);
        ring.push(whole, FrameType::read_response);
        ring.push();
        CHECK(ring.reader.claim());
        CHECK(!ring.writer.retract(2));
        CHECK(ring.take() && ring.take());
        ring.reader.consume(0);
        CHECK(!ring.writer.retract(2));
        CHECK(ring.take());
    }
}

DAPPLE_TEST(a_write_whose_split_copy_was_cancelled_counts_once_in_a_retraction) {
    Ring ring;
    ring.push();
    ring.push(whole | flag::split);
    ring.push(flag::first);
    ring.push(flag::last);
    CHECK(ring.reader.claim());
    CHECK(!ring.writer.retract(2));
}

DAPPLE_TEST(a_second_retraction_waits_until_the_reader_has_seen_the_first) {
    Ring ring;
    ring.push();
    CHECK(ring.writer.retract(1));
    ring.push();
    CHECK(!ring.writer.retract(1));
    CHECK(!ring.take());
    CHECK(ring.writer.retract(1));
    CHECK(!ring.take());
}

// A payload's room is claimed before its source turns out to be unreadable.
DAPPLE_TEST(room_that_was_claimed_and_never_published_is_free_once_the_ring_is_empty) {
    constexpr uint32_t size = 32 * 1024;
    Ring ring;
    ring.push();
    while (ring.writer.has_room(size)) ring.writer.claim_bulk(size);
    ring.take();
    CHECK(ring.writer.has_room(size));
}

DAPPLE_TEST(payloads_stay_within_a_narrow_span_and_never_overlap) {
    Ring ring;
    ring.writer.set_span(narrow_bulk_size);
    std::mt19937 random(1);
    std::deque<std::pair<uint32_t, uint32_t>> unread;
    for (int count = 0; count < 20'000; ++count) {
        const uint32_t size = 1 + random() % (narrow_bulk_size / 3);
        while (!ring.writer.has_room(size)) {
            CHECK(!unread.empty());
            ring.take();
            unread.pop_front();
        }
        const uint32_t start = ring.writer.claim_bulk(size);
        CHECK(start + size <= narrow_bulk_size);
        for (const auto& [begin, end] : unread) CHECK(start >= end || start + size <= begin);
        unread.emplace_back(start, start + size);
        ring.push();
    }
}

DAPPLE_TEST(taking_lines_ahead_of_need_changes_no_unread_payload) {
    constexpr std::byte filled{0xff};
    Ring ring;
    std::mt19937 random(1);
    std::deque<std::span<std::byte>> unread;
    const auto read_one = [&] {
        const std::span<std::byte> payload = unread.front();
        for (size_t at = 0; at < payload.size(); at += cache_line) CHECK(payload[at] == filled);
        unread.pop_front();
        ring.take();
    };
    for (int count = 0; count < 20'000; ++count) {
        if (random() % 500 == 0)
            ring.writer.set_span(random() % 2 == 0 ? bulk_size : narrow_bulk_size);
        if (random() % 200 == 0) {
            while (!unread.empty()) read_one();
            ring.writer.note_consumed(ring.reader.consumed());
        }
        const uint32_t size = 1 + random() % (random() % 2 == 0 ? 600 : narrow_bulk_size / 3);
        while (!ring.writer.has_room(size)) read_one();
        std::byte* const start = ring.writer.bulk() + ring.writer.claim_bulk(size);
        std::ranges::fill(unread.emplace_back(start, size), filled);
        ring.push();
        if (random() % 4 == 0) ring.writer.expect_payload();
    }
}

DAPPLE_TEST(each_write_has_exactly_one_owner_when_reader_and_writer_race) {
    constexpr uint32_t count = 30'000;
    Ring ring;
    std::vector<std::atomic<uint8_t>> owners(count);
    std::atomic<uint32_t> executed = 0;  // one more than the number of the reader's last Write
    std::atomic<uint32_t> taken = 0;

    std::thread reader([&] {
        for (uint32_t number = 0; number < count; taken = ++number) {
            const Slot* slot = nullptr;
            while ((slot = ring.reader.peek()) == nullptr) std::this_thread::yield();
            if ((slot->flags & flag::streaming) != 0) ring.reader.keep_distance(*slot);
            const uint32_t found = slot->key;
            if (!ring.take()) continue;
            ++owners[found];
            executed = found + 1;
        }
    });

    // The writer takes back whatever is neither acknowledged nor already its own.
    std::mt19937 random(1);
    uint32_t retracted_until = 0;
    uint32_t retracted = 0;
    for (uint32_t pushed = 0; pushed < count;) {
        for (uint32_t burst = 1 + random() % 4; burst != 0 && pushed < count; --burst) {
            while (!ring.writer.has_room(0)) std::this_thread::yield();
            const uint8_t pace = random() % 200 == 0 ? flag::streaming : 0;
            ring.push(whole | pace, FrameType::write, pushed++);
        }
        for (uint32_t pause = random() % 16; pause != 0; --pause) cpu_relax();
        const uint32_t oldest = std::max(executed.load(), retracted_until);
        if (oldest != pushed && ring.writer.retract(pushed - oldest)) {
            for (uint32_t number = oldest; number < pushed; ++number) ++owners[number];
            retracted += pushed - oldest;
            retracted_until = pushed;
        }
        // The two meet at the same record only if the reader keeps up.
        if (random() % 2 == 0) spin_until([&] { return taken == pushed; }, "the reader");
    }
    reader.join();

    for (uint32_t number = 0; number < count; ++number) {
        if (owners[number] != 1) fail(text("Write ", number, " has ", +owners[number], " owners"));
    }
    note(text(retracted, " of ", count, " Writes were retracted"));
}

}  // namespace
}  // namespace dapple::test
