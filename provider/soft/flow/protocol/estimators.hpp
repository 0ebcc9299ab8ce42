// What a subflow learns about its path from acknowledgements and losses.
#pragma once

#include <algorithm>

#include "provider/soft/flow/protocol/packet.hpp"

namespace dapple::soft::flow {

using Duration = Clock::duration;
using TimePoint = Clock::time_point;

inline constexpr TimePoint never = TimePoint::max();

// An acknowledgement waits this long for a packet that could carry it.
inline constexpr Duration max_ack_delay = std::chrono::microseconds(50);

// RFC 9002, section 5, with constants that suit a cluster.
class RoundTrip {
public:
    void add(Duration sample) noexcept {
        // A longer sample only shows that a process was stopped, and would put off every probe.
        constexpr Duration longest = std::chrono::milliseconds(250);
        sample = std::min(sample, longest);
        latest_ = sample;
        if (!std::exchange(is_measured_, true)) {
            smoothed_ = sample;
            variation_ = sample / 2;
            return;
        }
        variation_ += (std::chrono::abs(smoothed_ - sample) - variation_) / 4;
        smoothed_ += (sample - smoothed_) / 8;
    }

    Duration smoothed() const noexcept { return smoothed_; }
    // A packet is lost if it is this old and a later one has been acknowledged (section 6.1.2).
    Duration loss_delay() const noexcept { return std::max(smoothed_, latest_) * 9 / 8; }
    // Silence for this long draws a probe (section 6.2.1).
    Duration probe_timeout() const noexcept {
        constexpr Duration least_margin = std::chrono::microseconds(100);
        return smoothed_ + std::max(4 * variation_, least_margin) + max_ack_delay;
    }

private:
    Duration smoothed_ = std::chrono::milliseconds(1);
    Duration variation_ = smoothed_ / 2;
    Duration latest_{};
    bool is_measured_ = false;
};

// NewReno (RFC 9002, section 7), so that a flow takes about as much of a bottleneck as TCP does.
class CongestionWindow {
public:
    // `limit` is what the receiver's buffer holds.
    CongestionWindow(uint32_t limit, uint32_t packet_size) noexcept : limit_(limit) {
        restart(packet_size);
    }

    uint32_t size() const noexcept { return size_; }

    // `in_flight` includes `bytes`. A window that was not half used is not shown to be safe.
    void on_acknowledged(uint32_t bytes, uint32_t in_flight, TimePoint sent,
                         uint32_t packet_size) noexcept {
        if (sent <= recovery_start_ || in_flight < size_ / 2) return;
        if (size_ < threshold_) {
            size_ = std::min(size_ + bytes, threshold_);
        } else if ((credit_ += bytes) >= size_) {
            credit_ -= size_;
            size_ += packet_size;
        }
        size_ = std::min(size_, limit_);
    }
    // A packet was lost or marked. The window is halved at most once in a round trip.
    void on_congestion(TimePoint sent, TimePoint now, uint32_t packet_size) noexcept {
        constexpr uint32_t least_packets = 3;
        if (sent <= recovery_start_) return;
        recovery_start_ = now;
        size_ = threshold_ = std::min(std::max(size_ / 2, least_packets * packet_size), limit_);
        credit_ = 0;
    }
    // Nothing is known of the path, or what was known is out of date.
    void restart(uint32_t packet_size) noexcept {
        constexpr uint32_t initial_packets = 10;
        size_ = std::min(initial_packets * packet_size, limit_);
        threshold_ = limit_;
        credit_ = 0;
    }

private:
    uint32_t limit_;
    uint32_t size_ = 0;
    uint32_t threshold_ = 0;  // slow start ends here
    uint32_t credit_ = 0;
    TimePoint recovery_start_ = TimePoint::min();
};

// Predicts the round trip of a packet that has some bytes ahead of it, for choosing between rails.
// A sample from a peer that was descheduled is far too long, so no one sample raises it by much.
class DeliveryTime {
public:
    Duration behind(uint64_t bytes) const noexcept {
        return unloaded_ + Duration(static_cast<int64_t>(static_cast<float>(bytes) * per_byte_));
    }

    void add(Duration sample, uint32_t bytes_ahead) noexcept {
        constexpr uint32_t loaded = 16 * 1024;
        const bool is_first = !std::exchange(is_measured_, true);
        if (is_first || sample < unloaded_) {
            unloaded_ = sample;
        } else if (bytes_ahead < loaded) {
            unloaded_ += std::min(sample - unloaded_, unloaded_) / 8;
        }
        if (bytes_ahead < loaded) return;
        const float measured =
            static_cast<float>((sample - unloaded_).count()) / static_cast<float>(bytes_ahead);
        per_byte_ += (std::clamp(measured, fastest, 4 * per_byte_) - per_byte_) / 4;
    }
    // A rail that is passed over gives no samples, so it must in time be tried again.
    void note_passed_over() noexcept { per_byte_ = std::max(per_byte_ * 0.98F, fastest); }

private:
    static constexpr float fastest = 0.02F;

    Duration unloaded_{};
    float per_byte_ = 0.25F;  // in Duration's unit
    bool is_measured_ = false;
};

// Finds a path that drops long packets without relying on ICMP, which is often filtered. It starts
// from the two interfaces' MTU, and steps down when only short packets get through.
class PathMtu {
public:
    explicit PathMtu(uint16_t ceiling) noexcept : ceiling_(ceiling), size_(ceiling) {}

    uint16_t packet_size() const noexcept { return size_; }

    void on_acknowledged(uint16_t size) noexcept {
        if (size >= smallest_lost_) forget_losses();
    }
    // A later packet has been acknowledged, so the path itself works.
    void on_lost(uint16_t size, TimePoint sent, TimePoint now) noexcept {
        constexpr uint8_t rounds_of_evidence = 4;
        if (size <= safe_packet_size || size > size_ || sent <= last_change_) return;
        smallest_lost_ = std::min(smallest_lost_, size);
        last_change_ = now;
        if (++rounds_ < rounds_of_evidence) return;
        // These are the payloads of Ethernet with IPv4 and with IPv6, and of common tunnels.
        constexpr std::array<uint16_t, 5> steps{1472, 1452, 1372, 1332, safe_packet_size};
        size_ = *std::ranges::find_if(steps, [&](uint16_t step) { return step < smallest_lost_; });
        forget_losses();
    }
    // The losses may have been chance, or the route may have changed.
    void reconsider(TimePoint now) noexcept {
        constexpr Duration interval = std::chrono::seconds(30);
        if (size_ != ceiling_ && now - last_change_ > interval) size_ = ceiling_;
    }

private:
    void forget_losses() noexcept {
        smallest_lost_ = UINT16_MAX;
        rounds_ = 0;
    }

    TimePoint last_change_ = TimePoint::min();
    uint16_t ceiling_;
    uint16_t size_;
    uint16_t smallest_lost_ = UINT16_MAX;  // of those lost since one as long was acknowledged
    uint8_t rounds_ = 0;                   // the round trips in which that has happened
};

}  // namespace dapple::soft::flow
