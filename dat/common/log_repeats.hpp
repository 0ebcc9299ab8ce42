// Folds a flood of like log lines into a count. Lines are alike if they differ only in their
// numbers, such as ports, addresses and keys.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <string_view>

namespace dapple::log {

// Any thread may call this. It does not allocate, and it waits only briefly for its lock, so that
// it also works in a forked child. A line whose turn does not come is logged.
class RepeatFilter {
public:
    using Time = std::chrono::steady_clock::time_point;

    // Of each kind of line, `burst` are logged in a `period`.
    static constexpr uint32_t burst = 10;
    static constexpr std::chrono::seconds period{10};

    enum class Verdict : uint8_t { log, log_as_last, fold };
    Verdict admit(uint32_t topic, std::string_view line, Time now) noexcept;

    struct Folded {
        uint32_t topic = 0;
        uint64_t count = 0;
        std::array<char, 256> last_line{};  // cut to fit
    };
    // Takes the lines folded in a period that is over at `now`. Returns false if there are none.
    bool take_folded(Time now, Folded& out) noexcept;

private:
    struct Kind {
        uint64_t hash = 0;
        uint32_t logged = 0;
        Time period_end;
        Folded folded;
    };

    bool enter() noexcept;

    std::atomic_flag busy_;
    pid_t process_ = 0;
    std::array<Kind, 16> kinds_{};
};

}  // namespace dapple::log
