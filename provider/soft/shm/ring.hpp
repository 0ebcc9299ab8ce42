// The two ends of a single-producer ring: fixed slots, and a bulk area for payloads that do not fit
// in one. Slots are never cleared, since each lap has new sequence numbers.
//
// The writer's time goes into taking cache lines back from the reader. It takes them ahead of need,
// by one store to each, so that many misses overlap. A prefetch would not do: AMD's processors
// ignore most of those for a line that they hold but do not own.
#pragma once

#include "provider/soft/shm/segment.hpp"

namespace dapple::soft::shm {

// A payload that finds the ring empty goes to the start of the bulk area, so that light traffic
// holds little memory. From this size on, such payloads alternate between two places, so that the
// writer can take the lines of one while the reader is busy with the other.
inline constexpr uint32_t shortest_alternating = 512;

class RingWriter {
public:
    RingWriter(Segment& segment, size_t side) noexcept
        : slots_(segment.slots[side].data()),
          bulk_(segment.bulk[side].data()),
          reader_(segment.sides[1 - side]) {}

    // Whether a slot and `size` bytes of the bulk area are free. The reader's own cache line is
    // read only if the counts in its records do not show enough.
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

    uint32_t written() const noexcept { return written_; }
    // As far as this end knows, the reader has yet to take this many records.
    uint32_t unread_records() const noexcept { return written_ - consumed_; }
    bool is_streaming() const noexcept { return written_ - consumed_ > slot_count / 8; }
    bool has_backlog() const noexcept { return bulk_used_ - bulk_freed_ > bulk_size / 16; }

    // Confines later payloads, each of which must fit three times, to the start of the bulk area.
    void set_span(uint32_t span) noexcept { span_ = span; }

    // Starts to take the next slot's cache line from the reader, which takes about as long as a
    // consumer needs to reply.
    void expect_record() noexcept { take_slot(written_); }
    // The same for the lines of a payload like the last.
    void expect_payload() noexcept;

    // Voids the last `count` requests, which are all Writes and Reads, unless the reader has
    // claimed one of them.
    bool retract(uint32_t count) noexcept;

    // -- After has_room()

    Slot& slot() noexcept { return slots_[written_ % slot_count]; }

    std::byte* bulk() const noexcept { return bulk_; }

    // Returns an offset in the bulk area.
    uint32_t claim_bulk(uint32_t size) noexcept {
        const uint32_t room = round_up(size, separation);
        if (consumed_ == written_) {
            alternating_ = size >= shortest_alternating;
            last_start_ = alternating_ ? other_start() : 0;
            bulk_used_ = bulk_freed_ = bulk_origin + last_start_;
            bulk_taken_ = bulk_used_ + room;
        }
        const uint32_t start = bulk_used_ + gap_before(size);
        bulk_used_ = start + room;
        if (is_ahead(bulk_used_, bulk_taken_)) take_bulk(start);
        return start % bulk_size;
    }

    // `filled` is slot().
    void publish(Slot& filled) noexcept {
        const uint32_t index = written_++;
        bulk_marks_[index % slot_count] = bulk_used_;
        // Pairs with the acquire in RingReader::is_published().
        filled.sequence.store(sequence_of(index), std::memory_order_release);
        // In a ping-pong this would only take the lines that the reader is about to watch.
        constexpr uint32_t batch = 8;
        const uint32_t backlog = index - consumed_;
        if (index % batch == 0 && backlog >= 2 && backlog <= slot_count - 2 * batch) {
            for (uint32_t i = batch; i < 2 * batch; ++i) take_slot(index + i);
        }
    }

private:
    // Positions in the bulk area count from one lap below their wrap.
    static constexpr uint32_t bulk_origin = 0 - bulk_size;
    static constexpr uint32_t second_start = 64 * 1024;
    uint32_t used_since_empty() const noexcept { return bulk_used_ - bulk_origin - last_start_; }
    uint32_t other_start() const noexcept { return second_start - last_start_; }

    void take_slot(uint32_t index) noexcept {
        __atomic_store_n(&slots_[index % slot_count].reserved, 0, __ATOMIC_RELAXED);
    }
    // These overwrite a byte of each line, so the lines must be free.
    void take_lines(uint32_t offset, uint32_t size) noexcept;
    void take_bulk(uint32_t start) noexcept;

    // A payload that would pass the span starts the next lap.
    uint32_t gap_before(uint32_t size) const noexcept {
        const uint32_t position = bulk_used_ % bulk_size;
        return position + size > span_ ? bulk_size - position : 0;
    }

    bool fits(uint32_t size) const noexcept {
        if (written_ - consumed_ == slot_count) return false;
        return size == 0 || written_ == consumed_ ||
               bulk_used_ - bulk_freed_ + gap_before(size) + round_up(size, separation) <=
                   bulk_size;
    }

    Slot* slots_;
    std::byte* bulk_;
    Side& reader_;
    uint32_t written_ = first_count;
    uint32_t consumed_ = first_count;
    uint32_t bulk_used_ = bulk_origin;
    uint32_t bulk_freed_ = bulk_origin;
    uint32_t bulk_taken_ = bulk_origin;
    uint32_t last_start_ = second_start;
    uint32_t span_ = bulk_size;
    bool alternating_ = false;
    std::array<uint32_t, slot_count> bulk_marks_{};  // bulk_used_ after each slot
};

class RingReader {
public:
    RingReader(Segment& segment, size_t side) noexcept
        : slots_(segment.slots[1 - side].data()),
          bulk_(segment.bulk[1 - side].data()),
          own_(segment.sides[side]) {}

    // Returns the next slot, or one further on, if it has been published. This needs no lock.
    const Slot* peek(uint32_t ahead = 0) const noexcept {
        const uint32_t index = read_ + ahead;
        return is_published(index) ? &slots_[index % slot_count] : nullptr;
    }

    // A ping-pong's short payloads all begin the bulk area. Asking for that line while waiting
    // spares a second miss after the slot's.
    void expect_payload() const noexcept {
        if (watches_bulk_) __builtin_prefetch(bulk_);
    }

    // Returns null if the payload does not lie within the bulk area.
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

    // Must precede the execution of a Write or a Read, which its writer may otherwise retract and
    // place itself. Returns false if it has done so, and the record is then to be skipped.
    //
    // Side::claim holds the index up to which such records have an owner, and a bit that says the
    // writer moved it. Each end moves it with a compare-and-swap, so no record gets two owners.
    bool claim() noexcept {
        if (is_claimed()) return !skipping_;
        uint64_t expected = claimed_until_;
        claimed_until_ = read_ + std::max(batch_left_, 1U);
        skipping_ = false;
        return own_.claim.compare_exchange_strong(expected, claimed_until_) ||
               accept_retraction(expected);
    }
    static constexpr uint64_t retracted = uint64_t{1} << 32;

    // Called when `next` is part of a stream.
    void keep_distance(const Slot& next) noexcept {
        if (batch_left_ == 0) [[unlikely]]
            await_batch(read_once(next.length));
    }
    bool is_in_batch() const noexcept { return batch_left_ != 0; }

    // Frees the slot and its payload. Returns true each time that enough has been freed to wake a
    // writer that has run out of room.
    bool consume(uint32_t payload_size) noexcept {
        constexpr uint32_t batch = bulk_size / 16;
        constexpr uint32_t per_slot = batch / (slot_count / 4);
        read_ += 1;
        watches_bulk_ = payload_size > inline_capacity && payload_size < shortest_alternating;
        batch_left_ -= batch_left_ != 0 ? 1 : 0;
        freed_since_wake_ += per_slot + payload_size;
        own_.consumed.store(read_, std::memory_order_release);
        if (freed_since_wake_ < batch) return false;
        freed_since_wake_ = 0;
        // A retraction that has passed must not seem to cover the same indexes after their wrap.
        skipping_ = skipping_ && is_claimed();
        // The writer has a fence too, between asking for a wake-up and looking for room.
        full_fence();
        return true;
    }

    uint32_t consumed() const noexcept { return read_; }

private:
    bool is_published(uint32_t index) const noexcept {
        return slots_[index % slot_count].sequence.load(std::memory_order_acquire) ==
               sequence_of(index);
    }
    bool is_claimed() const noexcept { return claimed_until_ - read_ - 1 < slot_count; }
    void await_batch(uint32_t length) noexcept;
    [[gnu::cold]] bool accept_retraction(uint64_t claim) noexcept;

    const Slot* slots_;
    const std::byte* bulk_;
    Side& own_;
    Relaxed<uint32_t> read_{first_count};
    uint32_t freed_since_wake_ = 0;
    uint32_t batch_left_ = 0;
    uint32_t claimed_until_ = first_count;
    bool skipping_ = false;
    Relaxed<bool> watches_bulk_{false};
};

}  // namespace dapple::soft::shm
