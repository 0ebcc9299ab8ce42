// Makes one allocation, mapping or thread fail, by standing in for the functions that provide them.
#include "tests/faults/injection.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>
#include <string_view>

#include "tests/support/check.hpp"
#include "tests/support/os/usage.hpp"

namespace dapple::test {
namespace {

std::atomic<Resource> short_resource;
std::atomic<int64_t> successes_left = -1;  // negative: no fault is to come
std::atomic<bool> fault_struck;
thread_local bool thread_is_spared = false;

[[maybe_unused]] bool must_fail(Resource resource) {
    if (successes_left < 0 || short_resource != resource || thread_is_spared) return false;
    if (successes_left-- != 0) return false;
    fault_struck = true;
    return true;
}

// Each library has a hidden operator new of its own, which shows only as a call of the C allocator.
[[maybe_unused]] bool must_fail_allocation_by(const void* caller) {
    Dl_info object{};
    if (successes_left < 0 || dladdr(caller, &object) == 0) return false;
    const std::string_view path = object.dli_fname;
    const std::string_view name = path.substr(path.rfind('/') + 1);
    return (name.starts_with("libdat2.") || name.starts_with("libdapl")) &&
           must_fail(Resource::allocation);
}

rlim_t set_descriptor_limit(rlim_t count) {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlim_t previous = std::exchange(limit.rlim_cur, count);
    setrlimit(RLIMIT_NOFILE, &limit);
    return previous;
}

// The limit under which exactly `spare` more descriptors can be opened.
rlim_t limit_that_spares(int64_t spare) {
    int limit = 0;
    while (fcntl(limit, F_GETFD) >= 0 || spare-- > 0) ++limit;
    return static_cast<rlim_t>(limit);
}

[[maybe_unused]] void* allocate(size_t size, std::align_val_t alignment = {}) noexcept {
    void* memory = nullptr;
    const size_t boundary = std::max(static_cast<size_t>(alignment), alignof(max_align_t));
    if (must_fail(Resource::allocation) || posix_memalign(&memory, boundary, size) != 0)
        return nullptr;
    return memory;
}

[[maybe_unused]] void* or_bad_alloc(void* memory) {
    if (memory == nullptr) throw std::bad_alloc();
    return memory;
}

}  // namespace

bool can_inject(Resource resource) {
    if (resource == Resource::allocation) return !DAPPLE_TSAN;
    return !DAPPLE_SANITIZED;  // UBSan needs descriptors to check a pointer
}

Shortage::Shortage(Resource resource, int64_t successes) : resource_(resource) {
    spare_this_thread(true);
    fault_struck = false;
    short_resource = resource;
    if (resource == Resource::descriptor) {
        descriptor_limit_ = set_descriptor_limit(limit_that_spares(successes));
    } else {
        successes_left = successes;
    }
}

bool Shortage::struck() const { return fault_struck || resource_ == Resource::descriptor; }

void Shortage::lift() const {
    successes_left = -1;
    if (resource_ == Resource::descriptor) set_descriptor_limit(descriptor_limit_);
}

void Shortage::spare_this_thread(bool spared) { thread_is_spared = spared; }

}  // namespace dapple::test

#if !DAPPLE_TSAN
// AddressSanitizer has its own of each form, so each is replaced, and not only the basic ones.
#define REPLACE_FORMS(NEW, DELETE)                                                               \
    void* operator NEW(size_t size) { return or_bad_alloc(allocate(size)); }                     \
    void* operator NEW(size_t size, std::align_val_t to) {                                       \
        return or_bad_alloc(allocate(size, to));                                                 \
    }                                                                                            \
    void* operator NEW(size_t size, const std::nothrow_t&) noexcept { return allocate(size); }   \
    void* operator NEW(size_t size, std::align_val_t to, const std::nothrow_t&) noexcept {       \
        return allocate(size, to);                                                               \
    }                                                                                            \
    __attribute__((noinline)) void operator DELETE(void* memory) noexcept { std::free(memory); } \
    void operator DELETE(void* memory, size_t) noexcept { operator DELETE(memory); }             \
    void operator DELETE(void* memory, std::align_val_t) noexcept { operator DELETE(memory); }   \
    void operator DELETE(void* memory, size_t, std::align_val_t) noexcept {                      \
        operator DELETE(memory);                                                                 \
    }

using dapple::test::allocate;
using dapple::test::or_bad_alloc;
#pragma GCC visibility push(default)
REPLACE_FORMS(new, delete)
REPLACE_FORMS(new[], delete[])
#pragma GCC visibility pop
#endif

#if !DAPPLE_SANITIZED
#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" void* __libc_malloc(size_t size);
extern "C" void* __libc_memalign(size_t alignment, size_t size);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

extern "C" void* malloc(size_t size) noexcept {
    if (dapple::test::must_fail_allocation_by(__builtin_return_address(0))) return nullptr;
    return __libc_malloc(size);
}

extern "C" void* aligned_alloc(size_t alignment, size_t size) noexcept {
    if (dapple::test::must_fail_allocation_by(__builtin_return_address(0))) return nullptr;
    return __libc_memalign(alignment, size);
}

extern "C" void* mmap(void* address, size_t size, int protection, int flags, int file,
                      off_t offset) noexcept {
    static const auto real = reinterpret_cast<decltype(&mmap)>(dlsym(RTLD_NEXT, "mmap"));
    if (!dapple::test::must_fail(dapple::test::Resource::mapping))
        return real(address, size, protection, flags, file, offset);
    errno = ENOMEM;
    return MAP_FAILED;
}

extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*start)(void*), void* argument) noexcept {
    static const auto real =
        reinterpret_cast<int (*)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)>(
            dlsym(RTLD_NEXT, "pthread_create"));
    return dapple::test::must_fail(dapple::test::Resource::thread)
               ? EAGAIN
               : real(thread, attributes, start, argument);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility pop
#endif
