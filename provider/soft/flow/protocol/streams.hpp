// The two directions of a flow's byte stream. Offsets count from the start of the connection, so
// they are the same on every rail, and a byte that arrives twice is delivered once.
#pragma once

#include "provider/soft/flow/protocol/stream_buffer.hpp"

namespace dapple::soft::flow {

// Keeps each byte from when it is written until the peer has it and all before it.
class SendStream {
public:
    explicit SendStream(Buffers& buffers) noexcept : buffer_(buffers) {}

    // -- For the writer

    // Returns room that stays valid until commit(), or none. It never spans two blocks.
    std::span<std::byte> reserve() noexcept {
        is_reserved_ = buffer_.hold({written_, written_ + 1});
        return is_reserved_ ? buffer_.rest_of_block(written_) : std::span<std::byte>();
    }
    void commit(size_t size) noexcept {
        written_ += size;
        is_reserved_ = false;
        release();
    }
    // Until this call, committed bytes are sent only as they fill a batch.
    void flush() noexcept { flushed_ = written_; }

    // -- For the protocol

    // Returns what to send next, which is lost data if there is any.
    Range next(uint64_t batch_size) const noexcept {
        if (!lost_.empty()) return lost_.front();
        const Range fresh{sent_, std::min(written_, peer_limit_)};
        return fresh.size() >= batch_size ? fresh : Range{sent_, std::min(fresh.end, flushed_)};
    }
    void read(uint64_t offset, std::span<std::byte> to) const noexcept { buffer_.read(offset, to); }
    // `range` is the front of next().
    void note_sent(Range range) noexcept {
        if (range.begin < sent_) lost_.erase_below(range.end);
        sent_ = std::max(sent_, range.end);
    }
    void note_lost(Range range) noexcept {
        range.begin = std::max(range.begin, acknowledged_);
        if (!range.empty()) lost_.insert_at_least(range);
    }
    // `received` is at most sent().
    void note_acknowledged(uint64_t received, uint32_t room) noexcept {
        peer_limit_ = std::max(peer_limit_, received + room);
        if (received <= acknowledged_) return;
        acknowledged_ = received;
        lost_.erase_below(received);
        release();
    }
    // Gives up on all that is unacknowledged. The writer must hold no room.
    void discard() noexcept { buffer_.release_all(); }

    uint64_t acknowledged() const noexcept { return acknowledged_; }
    uint64_t sent() const noexcept { return sent_; }
    uint64_t flushed() const noexcept { return flushed_; }
    uint64_t written() const noexcept { return written_; }
    uint64_t peer_limit() const noexcept { return peer_limit_; }
    bool waits_for_room() const noexcept { return sent_ == peer_limit_ && sent_ < written_; }

private:
    void release() noexcept {
        buffer_.release_below(acknowledged_);
        if (acknowledged_ == written_ && !is_reserved_) buffer_.release_all();
    }

    uint64_t acknowledged_ = 0;
    uint64_t sent_ = 0;
    uint64_t flushed_ = 0;
    uint64_t written_ = 0;
    uint64_t peer_limit_ = StreamBuffer::capacity;
    bool is_reserved_ = false;
    StreamBuffer buffer_;
    RangeSet<12> lost_;
};

// Puts arriving bytes in order. Those that come early wait here (guarantees 2 and 3).
class ReceiveStream {
public:
    enum class Stored : uint8_t { fresh, duplicate, no_room };

    explicit ReceiveStream(Buffers& buffers) noexcept : buffer_(buffers) {}

    // -- For the reader

    // The result stays valid and unchanged until consume(). It never spans two blocks.
    Bytes readable() const noexcept {
        if (consumed_ == received_) return {};
        const Bytes block = buffer_.rest_of_block(consumed_);
        return block.first(std::min<uint64_t>(block.size(), received_ - consumed_));
    }
    void consume(size_t size) noexcept {
        consumed_ += size;
        buffer_.release_below(consumed_);
        if (consumed_ == received_ && early_.empty()) buffer_.release_all();
    }

    // -- For the protocol

    Stored store(uint64_t offset, Bytes payload) noexcept {
        const Range range{std::max(offset, received_), offset + payload.size()};
        if (range.empty() || early_.contains(range)) return Stored::duplicate;
        const bool is_next = range.begin == received_;
        if (!buffer_.hold(range) || (!is_next && !early_.insert(range))) return Stored::no_room;
        buffer_.write(range.begin, payload.last(range.size()));
        if (is_next) received_ = range.end;
        while (!early_.empty() && early_.front().begin <= received_) {
            received_ = std::max(received_, early_.front().end);
            early_.erase_below(received_);
        }
        return Stored::fresh;
    }
    // The reader has gone, and nothing more is stored.
    void discard() noexcept {
        consumed_ = received_;
        buffer_.release_all();
    }

    uint64_t received() const noexcept { return received_; }
    uint64_t limit() const noexcept { return buffer_.limit(); }

private:
    uint64_t consumed_ = 0;
    uint64_t received_ = 0;
    StreamBuffer buffer_;
    RangeSet<32> early_;
};

}  // namespace dapple::soft::flow
