#include "dat/common/tsan.hpp"

#include "dat/common/sanitizers.hpp"

// These are null unless the program has TSan's runtime.
extern "C" {
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
[[gnu::weak]] void __tsan_ignore_thread_begin();
[[gnu::weak]] void __tsan_ignore_thread_end();
}

namespace dapple::tsan {
namespace {

// Each provider links its own copy of this file, and all must name one object. TSan only uses the
// address as a key.
void* shared_order() noexcept { return reinterpret_cast<void*>(&__tsan_acquire); }

}  // namespace

bool needs_annotations() noexcept {
    return DAPPLE_TSAN == 0 && __tsan_ignore_thread_begin != nullptr;
}

void release() noexcept {
    if (needs_annotations()) __tsan_release(shared_order());
}

void acquire() noexcept {
    if (needs_annotations()) __tsan_acquire(shared_order());
}

void hide_accesses() noexcept {
    if (needs_annotations()) __tsan_ignore_thread_begin();
}

void show_accesses() noexcept {
    if (needs_annotations()) __tsan_ignore_thread_end();
}

}  // namespace dapple::tsan
