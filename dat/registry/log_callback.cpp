// dapple_set_log_callback. Lines are logged under the library's locks and on its data path, so they
// wait in a queue of fixed size, and a thread of their own gives them to the callback.
#include <dat2/dapple.h>
#include <pthread.h>

#include <array>
#include <chrono>
#include <cinttypes>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>

#include "dat/common/log.hpp"
#include "dat/common/signals_blocked.hpp"
#include "dat/common/status.hpp"

namespace dapple::registry {
namespace {

constexpr size_t max_queued_lines = 256;
constexpr std::chrono::seconds max_wait_at_exit{1};

// One callback, with its queue and its thread.
class Delivery {
public:
    Delivery(DAPPLE_LOG_CALLBACK callback, void* context);
    // Waits until the queued lines have been delivered.
    ~Delivery();
    Delivery(const Delivery&) = delete;
    Delivery& operator=(const Delivery&) = delete;

    void add(uint32_t topic, std::string_view text) noexcept;
    void wait_until_idle(std::chrono::seconds limit) noexcept;

private:
    struct Line {
        uint32_t topic;
        uint64_t dropped_after;
        std::array<char, log::longest_line> text;
    };

    static void* run(void* self);
    void deliver_all();

    const DAPPLE_LOG_CALLBACK callback_;
    void* const context_;
    pthread_t thread_{};

    std::mutex mutex_;
    std::condition_variable changed_;
    bool stopping_ = false;
    uint64_t added_ = 0;
    uint64_t delivered_ = 0;  // a line keeps its place until its callback has returned
    std::array<Line, max_queued_lines> lines_;
};

// With any other model, a thread's first use of this in a loaded library would allocate.
[[gnu::tls_model("initial-exec")]] thread_local bool in_callback = false;

Delivery::Delivery(DAPPLE_LOG_CALLBACK callback, void* context)
    : callback_(callback), context_(context) {
    const SignalsBlocked inherited;
    if (const int problem = pthread_create(&thread_, nullptr, run, this)) {
        fail(error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY),
             "cannot start a thread: %s; check ulimit -u", errno_text(problem).c_str());
    }
}

Delivery::~Delivery() {
    {
        const std::lock_guard guard(mutex_);
        stopping_ = true;
    }
    changed_.notify_all();
    pthread_join(thread_, nullptr);
}

void Delivery::add(uint32_t topic, std::string_view text) noexcept {
    const std::lock_guard guard(mutex_);
    if (added_ - delivered_ == lines_.size()) {
        ++lines_[(added_ - 1) % lines_.size()].dropped_after;
        return;
    }
    Line& line = lines_[added_++ % lines_.size()];
    line.topic = topic;
    line.dropped_after = 0;
    line.text[text.copy(line.text.data(), line.text.size() - 1)] = '\0';
    changed_.notify_all();
}

void Delivery::wait_until_idle(std::chrono::seconds limit) noexcept {
    std::unique_lock guard(mutex_);
    changed_.wait_for(guard, limit, [this] { return delivered_ == added_; });
}

void* Delivery::run(void* self) {
    pthread_setname_np(pthread_self(), "dapple-log");
    in_callback = true;
    static_cast<Delivery*>(self)->deliver_all();
    return nullptr;
}

void Delivery::deliver_all() {
    std::unique_lock guard(mutex_);
    for (;;) {
        changed_.wait(guard, [this] { return delivered_ != added_ || stopping_; });
        if (delivered_ == added_) return;
        const Line& line = lines_[delivered_ % lines_.size()];
        const uint64_t dropped = line.dropped_after;
        guard.unlock();
        callback_(context_, line.topic, line.text.data());
        if (dropped != 0) {
            std::array<char, 96> notice{};
            std::snprintf(notice.data(), notice.size(),
                          "%" PRIu64 " lines were dropped, because the log callback was behind",
                          dropped);
            callback_(context_, DAPPLE_LOG_WARNING, notice.data());
        }
        guard.lock();
        ++delivered_;
        changed_.notify_all();
    }
}

// A thread that logs takes only `current_lock`, and so never waits for a callback.
std::mutex change_lock;
std::mutex current_lock;
Delivery* current = nullptr;

Delivery* exchange_current(Delivery* next) noexcept {
    const std::lock_guard guard(current_lock);
    return std::exchange(current, next);
}

// This runs before the destructors of whatever the program made before it first set a callback. The
// callback may be blocked, or be what called exit(), so its thread is not joined.
void finish_at_exit() noexcept {
    const Uncancellable uncancellable;
    Delivery* const last = exchange_current(nullptr);
    if (last != nullptr && !in_callback) last->wait_until_idle(max_wait_at_exit);
}

// A forked child lacks the thread, and its parent's threads may have held the locks.
[[gnu::constructor]] void watch_forks() {
    pthread_atfork(nullptr, nullptr, [] {
        std::construct_at(&change_lock);
        std::construct_at(&current_lock);
        current = nullptr;
        in_callback = false;
    });
}

void set_callback(DAPPLE_LOG_CALLBACK callback, void* context) {
    if (in_callback) fail(error(DAT_INVALID_STATE), "the callback cannot replace itself");
    const std::lock_guard guard(change_lock);
    static bool exit_is_watched = false;
    exit_is_watched = exit_is_watched || std::atexit(finish_at_exit) == 0;
    if (!exit_is_watched) throw std::bad_alloc();
    delete exchange_current(callback != nullptr ? new Delivery(callback, context) : nullptr);
}

// The callback's own calls log to the usual place, or each line could cause another for ever.
bool offer(uint32_t topic, const char* line) noexcept {
    const std::lock_guard guard(current_lock);
    if (current == nullptr || in_callback) return false;
    current->add(topic, line);
    return true;
}

}  // namespace
}  // namespace dapple::registry

#pragma GCC visibility push(default)

DAT_RETURN dapple_set_log_callback(DAPPLE_LOG_CALLBACK callback, void* context) {
    return dapple::guarded("dapple_set_log_callback",
                           [&] { dapple::registry::set_callback(callback, context); });
}

DAT_RETURN dapple_report_log_line(DAT_UINT32 topic, const char* line) {
    if (line == nullptr) return dapple::bad_argument(2);
    if (!dapple::registry::offer(topic, line)) return dapple::error(DAT_INVALID_STATE);
    return DAT_SUCCESS;
}

#pragma GCC visibility pop
