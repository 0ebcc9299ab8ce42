// Tells which sanitizer this is compiled with. gcc and clang say so in different ways.
#pragma once

#if defined(__has_feature)
#define DAPPLE_HAS_FEATURE(name) __has_feature(name)
#else
#define DAPPLE_HAS_FEATURE(name) 0
#endif

#if defined(__SANITIZE_THREAD__) || DAPPLE_HAS_FEATURE(thread_sanitizer)
#define DAPPLE_TSAN 1
#else
#define DAPPLE_TSAN 0
#endif

#if DAPPLE_TSAN || defined(__SANITIZE_ADDRESS__) || DAPPLE_HAS_FEATURE(address_sanitizer)
#define DAPPLE_SANITIZED 1
#else
#define DAPPLE_SANITIZED 0
#endif
