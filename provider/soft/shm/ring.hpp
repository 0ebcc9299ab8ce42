// The two ends of a single-producer ring: fixed slots, and a bulk area for payloads that do not fit
// in one. Slots are never cleared, since each lap has new sequence numbers.
#pragma once

#include "provider/soft/context.hpp"
#include "provider/soft/memory/copy.hpp"
#include "provider/soft/shm/segment.hpp"

namespace dapple::soft::shm {

// A payload that finds the ring empty goes to the start of the bulk area, so that light traffic
// holds little memory. From this size on, every other one goes a little further instead, and the
// writer takes back the lines for the next while the reader is busy with the last.
inline constexpr uint32_t shortest_alternating = 512;

class RingWriter {
public:
    RingWriter(Segment& segment, size_t side) noexcept
        : slots_(segment.slots[side].data()),
          bulk_(segment.bulk[side].data()),
          reader_(segment.sides[1 - side]) {}

    // Whether a slot and `size` bytes of the bulk area are free. The reader's own line is looked at
    // only when what its records have said is not enough.
    bool has_room(uint32_t size) noexcept {
        if (fits(size)) [[likely]]
            return true;
        note_consumed(reader_.consumed.load());
        return fits(size);
    }

    // A stale or impossible count is ignored.
    void note_consumed(uint32_t consumed) noexcept {
        if (consumed - consumed_ - 1 >= written_ - consumed_) return;
        consumed_ = consumed;
        bulk_freed_ = bulk_marks_[(consumed - 1) % slot_count];
    }

    bool is_streaming() const noexcept { return written_ - consumed_ > slot_count / 8; }
    bool has_backlog() const noexcept { return bulk_used_ - bulk_freed_ > bulk_size / 16; }

    // Begins to take the next slot's line from the reader, which lasts about as long as a consumer
    // takes to reply.
    void expect_record() const noexcept { prefetch_for_write(&slots_[written_ % slot_count]); }
    // The same for the lines of a payload like the last.
    void expect_payload() noexcept;

    // -- After has_room()

    Slot& slot() noexcept { return slots_[written_ % slot_count]; }
    uint32_t sequence() const noexcept { return written_ + 1; }  // that slot() will have

    std::byte* bulk() const noexcept { return bulk_; }

    // An offset in the bulk area.
    uint32_t claim_bulk(uint32_t size) noexcept {
        if (consumed_ == written_) {
            alternating_ = size >= shortest_alternating;
            bulk_used_ = bulk_freed_ = last_start_ = alternating_ ? other_start() : 0;
        }
        const uint32_t start = bulk_used_ + gap_before(size);
        bulk_used_ = start + round_up(size, separation);
        return start % bulk_size;
    }

    // `filled` is slot().
    void publish(Slot& filled) noexcept {
        const uint32_t index = written_++;
        bulk_marks_[index % slot_count] = bulk_used_;
        // Pairs with the acquire in RingReader::is_published().
        filled.sequence.store(index + 1, std::memory_order_release);
        // In a stream, owning a line ahead of time hides the wait for it. In a ping-pong it would
        // only take the line that the reader is about to watch.
        constexpr uint32_t ahead = 6;
        const uint32_t backlog = index - consumed_;
        if (backlog >= 2 && backlog < slot_count - ahead)
            prefetch_for_write(&slots_[(index + ahead) % slot_count]);
    }

private:
    static constexpr uint32_t second_start = 64 * 1024;
    uint32_t other_start() const noexcept { return second_start - last_start_; }

    // A payload does not wrap.
    uint32_t gap_before(uint32_t size) const noexcept {
        const uint32_t to_end = bulk_size - bulk_used_ % bulk_size;
        return size > to_end ? to_end : 0;
    }

    bool fits(uint32_t size) const noexcept {
        if (written_ - consumed_ == slot_count) return false;
        return size == 0 ||
               bulk_used_ - bulk_freed_ + gap_before(size) + round_up(size, separation) <=
                   bulk_size;
    }

    Slot* slots_;
    std::byte* bulk_;
    const Side& reader_;
    uint32_t written_ = 0;
    uint32_t consumed_ = 0;
    uint32_t bulk_used_ = 0;
    uint32_t bulk_freed_ = 0;
    uint32_t last_start_ = second_start;
    bool alternating_ = false;
    std::array<uint32_t, slot_count> bulk_marks_{};  // bulk_used_ after each slot
};

class RingReader {
public:
    RingReader(Segment& segment, size_t side) noexcept
        : slots_(segment.slots[1 - side].data()),
          bulk_(segment.bulk[1 - side].data()),
          own_(segment.sides[side]) {}

    // The next slot, if it has been published. Safe without the lock.
    const Slot* peek() const noexcept {
        const uint32_t read = read_;
        return is_published(read) ? &slots_[read % slot_count] : nullptr;
    }

    // A ping-pong's short payloads all begin the bulk area. Asking for that line while waiting
    // spares a second miss after the slot's.
    void expect_payload() const noexcept {
        if (watches_bulk_) __builtin_prefetch(bulk_);
    }

    // Null if it does not lie within the bulk area.
    const std::byte* payload(const Slot& slot, uint32_t length) const noexcept {
        if (length <= inline_capacity) [[likely]]
            return slot.body.data();
        uint64_t offset = 0;
        std::memcpy(&offset, slot.body.data(), sizeof offset);
        // Keeps the compiler from reading it again.
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (offset > bulk_size || length > bulk_size - offset) return nullptr;
        return bulk_ + offset;
    }

    // The next slot is part of a stream.
    void keep_distance() noexcept {
        if (batch_left_ == 0) [[unlikely]]
            await_batch();
    }
    bool is_in_batch() const noexcept { return batch_left_ != 0; }

    // Done with the slot and its payload. True if that has been published, which happens often
    // enough for a writer that has run out of room to get some.
    bool consume(uint32_t payload_size) noexcept {
        constexpr uint32_t batch = bulk_size / 16;
        constexpr uint32_t per_slot = batch / (slot_count / 4);
        read_ += 1;
        watches_bulk_ = payload_size > inline_capacity && payload_size < shortest_alternating;
        batch_left_ -= batch_left_ != 0 ? 1 : 0;
        unpublished_ += per_slot + payload_size;
        if (unpublished_ < batch) return false;
        unpublished_ = 0;
        // Sequentially consistent, as is the writer's "ask for a wake-up, then look for room".
        own_.consumed.store(read_);
        return true;
    }

    uint32_t consumed() const noexcept { return read_; }

private:
    bool is_published(uint32_t index) const noexcept {
        return slots_[index % slot_count].sequence.load(std::memory_order_acquire) == index + 1;
    }
    void await_batch() noexcept;

    const Slot* slots_;
    const std::byte* bulk_;
    Side& own_;
    Relaxed<uint32_t> read_{0};
    uint32_t unpublished_ = 0;
    uint32_t batch_left_ = 0;
    Relaxed<bool> watches_bulk_{false};
};

}  // namespace dapple::soft::shm
