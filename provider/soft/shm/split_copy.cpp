#include "provider/soft/shm/split_copy.hpp"

#include <algorithm>

namespace dapple::soft::shm {
namespace {

using namespace std::chrono_literals;

constexpr auto relaxed = std::memory_order_relaxed;

// The bytes sent through the ring before the next offer double with each failure, so that a
// receiver which never takes an offer costs next to nothing.
constexpr uint32_t shortest_backoff = 256 * 1024;
constexpr uint32_t longest_backoff = 64 * 1024 * 1024;

enum class Stage : uint8_t {
    never_offered,
    off,  // from any stage but `done`, by either end
    offered,
    taken,   // by the receiver
    placed,  // by the sender
    done,    // by the receiver
};

}  // namespace

// The stage of one piece. The sender reuses the word only when it is `done` or `off`, and only the
// receiver makes it `done`, so to the receiver another piece's word means `off`.
class SplitCopy::Stages {
public:
    Stages(Split& split, uint32_t record) noexcept : word_(split.stage), record_(record) {}

    void begin() noexcept { word_.store(word_for(Stage::offered), std::memory_order_release); }
    bool is_at(Stage stage) const noexcept { return word_ == word_for(stage); }

    bool advance(Stage from, Stage to) noexcept {
        uint64_t expected = word_for(from);
        return word_.compare_exchange_strong(expected, word_for(to));
    }

    // False if it is still at `stage` when the time is up.
    bool leaves(Stage stage, Clock::duration within) const noexcept {
        if (!is_at(stage)) return true;
        for (const Clock::time_point until = Clock::now() + within; is_at(stage); cpu_relax()) {
            if (Clock::now() > until) return false;
        }
        return true;
    }

    // After the receiver has taken it. Does nothing if it is `done`.
    void cancel() noexcept {
        if (!advance(Stage::taken, Stage::off)) advance(Stage::placed, Stage::off);
    }

private:
    uint64_t word_for(Stage stage) const noexcept {
        return uint64_t{record_} << 32 | static_cast<uint64_t>(stage);
    }

    std::atomic<uint64_t>& word_;
    uint32_t record_;
};

SplitCopy::SplitCopy(Side& own, Side& peers) noexcept : own_(own), peers_(peers) {
    own_.zero_at = reinterpret_cast<uintptr_t>(&own_.zero);
    own_.peers_access_at = reinterpret_cast<uintptr_t>(&peers_.access);
}

void SplitCopy::open(Clock::duration patience) noexcept { patience_ = patience; }

void SplitCopy::offer(uint32_t record) noexcept { Stages(own_.split, record).begin(); }

// How long an end that has done its share waits for the other's.
Clock::duration SplitCopy::longest_lag(size_t share) const noexcept {
    return 10 * patience_ + 1ns * static_cast<int64_t>(share);
}

bool SplitCopy::await_receiver(Stages& stages) const noexcept {
    constexpr int max_extensions = 16;  // enough for it to empty a full ring
    uint32_t consumed = peers_.consumed.load(relaxed);
    for (int round = 0; round <= max_extensions; ++round) {
        if (stages.leaves(Stage::offered, patience_)) return true;
        const uint32_t latest = peers_.consumed.load(relaxed);
        if (std::exchange(consumed, latest) == latest) break;
    }
    return !stages.advance(Stage::offered, Stage::off);
}

bool SplitCopy::send(uint32_t record, Bytes source, Peer& peer) noexcept {
    Stages stages(own_.split, record);
    bool done = false;
    if (await_receiver(stages)) {
        if (stages.is_at(Stage::taken)) {
            const uint64_t target = own_.split.share_at.load(relaxed);
            const uint32_t size = own_.split.share_size.load(relaxed);
            const Bytes share = source.last(std::min<size_t>(size, source.size()));
            const iovec local{const_cast<std::byte*>(share.data()), share.size()};
            if (share.size() == size &&
                copy(stages, Direction::place, {&local, 1}, target, size, peer) &&
                stages.advance(Stage::taken, Stage::placed)) {
                stages.leaves(Stage::placed, longest_lag(source.size() - size));
            }
        }
        stages.cancel();
        done = stages.is_at(Stage::done);
        cancelled_ = !done;
    }
    last_backoff_ =
        done ? last_backoff_ / 2 : std::clamp(2 * last_backoff_, shortest_backoff, longest_backoff);
    backoff_ = done ? 0 : last_backoff_;
    return done;
}

// If so, the sender's latest offer is that record or a later one in the ring.
bool SplitCopy::was_offered(uint32_t record) const noexcept {
    const uint64_t word = peers_.split.stage;
    return static_cast<Stage>(word) != Stage::never_offered &&
           static_cast<uint32_t>(word >> 32) - record < slot_count;
}

bool SplitCopy::is_on_offer(uint32_t record) const noexcept {
    return Stages(peers_.split, record).is_at(Stage::offered);
}

void SplitCopy::decline(uint32_t record) noexcept {
    Stages(peers_.split, record).advance(Stage::offered, Stage::off);
}

bool SplitCopy::receive(uint32_t record, uint64_t source, Spans room, uint32_t size,
                        Peer& peer) noexcept {
    // The sender's share lies in one span, and begins a page if it can.
    const iovec& last = room.back();
    const uintptr_t end = reinterpret_cast<uintptr_t>(last.iov_base) + last.iov_len;
    const uintptr_t middle = (end - size / 2 + page_size() / 2) / page_size() * page_size();
    const auto theirs =
        static_cast<uint32_t>(std::min<uint64_t>({end - middle, last.iov_len, size - uint64_t{1}}));
    peers_.split.share_at.store(end - theirs, relaxed);
    peers_.split.share_size.store(theirs, relaxed);

    Stages stages(peers_.split, record);
    if (!stages.advance(Stage::offered, Stage::taken)) return false;
    std::array<iovec, max_segments> spans;
    const uint32_t ours = size - theirs;
    const bool done =
        copy(stages, Direction::fetch, slice(room, 0, ours, spans), source, ours, peer) &&
        stages.leaves(Stage::taken, longest_lag(theirs)) &&
        stages.advance(Stage::placed, Stage::done);
    if (!done) stages.cancel();
    cancelled_ = !done;
    return done;
}

// The kernel ends the copy by storing a zero in the mark, so a peer that is descheduled as its call
// returns has let go already.
bool SplitCopy::copy(const Stages& stages, Direction direction, Spans local, uint64_t remote,
                     uint32_t size, Peer& peer) noexcept {
    const bool places = direction == Direction::place;
    constexpr size_t mark_size = sizeof own_.access;
    std::array<iovec, max_segments + 1> here;
    *std::ranges::copy(local, here.begin()).out = {places ? &own_.zero : &own_.access, mark_size};
    const uint64_t mark_there = places ? peers_.peers_access_at : peers_.zero_at;

    const KernelCopy share{direction,
                           {here.data(), local.size() + 1},
                           {reinterpret_cast<void*>(remote), size},
                           {reinterpret_cast<void*>(mark_there), mark_size}};
    return copy_with_peer(own_, peer, share, tag::split, [&] {
        return stages.is_at(Stage::taken) || stages.is_at(Stage::placed);
    });
}

}  // namespace dapple::soft::shm
