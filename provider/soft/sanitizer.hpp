// ThreadSanitizer cannot see that a link orders its two ends, which may be in one process.
#pragma once

#if defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define DAPPLE_THREAD_SANITIZER
#endif
#endif
#if defined(__SANITIZE_THREAD__) || defined(DAPPLE_THREAD_SANITIZER)
#include <sanitizer/tsan_interface.h>
#endif

namespace dapple::soft {

#if defined(__SANITIZE_THREAD__) || defined(DAPPLE_THREAD_SANITIZER)
inline char wire;
inline void note_departure() noexcept { __tsan_release(&wire); }
inline void note_arrival() noexcept { __tsan_acquire(&wire); }
#else
inline void note_departure() noexcept {}
inline void note_arrival() noexcept {}
#endif

}  // namespace dapple::soft
