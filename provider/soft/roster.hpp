// A list that any thread may join without a lock, and that only its owner walks and shortens.
#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

#include "provider/core/sys/basics.hpp"
#include "provider/core/sys/relaxed.hpp"

namespace dapple::soft {

// Joining and leaving with one seat are serialised by its occupant's lock.
struct Seat {
    Seat* next = nullptr;
    Seat* previous = nullptr;
    Relaxed<bool> taken{false};
};

template <typename SeatType>
class Roster : NonCopyable {
public:
    void join(SeatType& seat) noexcept {
        if (seat.taken) return;
        seat.taken = true;
        seat.next = newcomers_.load(std::memory_order_relaxed);
        while (!newcomers_.compare_exchange_weak(seat.next, &seat)) {
        }
    }

    // -- The owner's

    // Seats those who have joined, behind the others and in their order.
    void absorb() noexcept {
        if (newcomers_.load() != nullptr) [[unlikely]]
            seat_newcomers();
    }

    void leave(SeatType& seat) noexcept {
        if (!seat.taken) return;
        absorb();
        (seat.previous != nullptr ? seat.previous->next : first_) = seat.next;
        (seat.next != nullptr ? seat.next->previous : last_) = seat.previous;
        seat.taken = false;
        --size_;
    }

    size_t size() const noexcept { return size_; }
    SeatType* first() const noexcept { return static_cast<SeatType*>(first_); }

    // `visit` may make the seat that it is given leave.
    template <typename Visit>
    void for_each(Visit&& visit) {
        for (Seat* seat = first_; seat != nullptr;) {
            visit(static_cast<SeatType&>(*std::exchange(seat, seat->next)));
        }
    }

private:
    [[gnu::cold]] void seat_newcomers() noexcept {
        Seat* const former_last = last_;
        Seat* later = nullptr;
        for (Seat* seat = newcomers_.exchange(nullptr); seat != nullptr; ++size_) {
            Seat* const earlier = std::exchange(seat->next, later);
            seat->previous = earlier != nullptr ? earlier : former_last;
            if (later == nullptr) last_ = seat;
            later = std::exchange(seat, earlier);
        }
        (former_last != nullptr ? former_last->next : first_) = later;
    }

    std::atomic<Seat*> newcomers_{nullptr};  // newest first
    Seat* first_ = nullptr;
    Seat* last_ = nullptr;
    size_t size_ = 0;
};

}  // namespace dapple::soft
