#include "dat/common/log_repeats.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace dapple::log {
namespace {

// FNV-1a, over the words that hold no digit.
uint64_t hash_of_words(std::string_view line) noexcept {
    uint64_t hash = 0xcbf29ce484222325;
    while (!line.empty()) {
        const std::string_view word = line.substr(0, line.find(' '));
        line.remove_prefix(std::min(word.size() + 1, line.size()));
        if (word.find_first_of("0123456789") != std::string_view::npos) continue;
        for (const char letter : word) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
    }
    return hash;
}

}  // namespace

bool RepeatFilter::enter() noexcept {
    constexpr int attempts = 100;
    for (int attempt = 0; attempt < attempts; ++attempt) {
        if (!busy_.test_and_set(std::memory_order_acquire)) {
            // What a parent has folded is for the parent to report.
            if (const pid_t self = getpid(); std::exchange(process_, self) != self) kinds_.fill({});
            return true;
        }
        sched_yield();
    }
    return false;
}

RepeatFilter::Verdict RepeatFilter::admit(uint32_t topic, std::string_view line,
                                          Time now) noexcept {
    const uint64_t hash = hash_of_words(line);
    if (!enter()) return Verdict::log;
    const auto is_free = [&](const Kind& kind) {
        return now >= kind.period_end && kind.folded.count == 0;
    };
    auto kind = std::ranges::find_if(
        kinds_, [&](const Kind& each) { return each.hash == hash && !is_free(each); });
    if (kind == kinds_.end()) {
        kind = std::ranges::find_if(kinds_, is_free);
        if (kind != kinds_.end()) *kind = {hash, 0, now + period, {}};
    }

    Verdict verdict = Verdict::log;
    if (kind != kinds_.end() && kind->logged == burst) {
        verdict = Verdict::fold;
        Folded& folded = kind->folded;
        folded.topic = topic;
        ++folded.count;
        folded.last_line[line.copy(folded.last_line.data(), folded.last_line.size() - 1)] = '\0';
    } else if (kind != kinds_.end() && ++kind->logged == burst) {
        verdict = Verdict::log_as_last;
    }
    busy_.clear(std::memory_order_release);
    return verdict;
}

bool RepeatFilter::take_folded(Time now, Folded& out) noexcept {
    if (!enter()) return false;
    const auto due = std::ranges::find_if(
        kinds_, [&](const Kind& kind) { return kind.folded.count != 0 && now >= kind.period_end; });
    const bool found = due != kinds_.end();
    if (found) out = std::exchange(due->folded, {});
    busy_.clear(std::memory_order_release);
    return found;
}

}  // namespace dapple::log
