#include "provider/soft/memory/area_probe.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdio>

#include "provider/core/sys/mapping.hpp"
#include "provider/soft/memory/sgl.hpp"

namespace dapple::soft {
namespace {

// mremap refuses a range with EFAULT unless it lies within one area. It checks that only for a
// range that is to grow. Growth in place succeeds only into a hole, and is then undone. These are
// raw calls because MPI libraries hook the C library's.
bool is_within_one_area(uint64_t start, uint64_t end) noexcept {
    if (syscall(SYS_mremap, start, end - start, end - start + page_size(), 0UL) == -1) {
        return errno == ENOMEM || errno == EAGAIN;
    }
    syscall(SYS_munmap, end, page_size());
    return true;
}

// Returns the greatest multiple of the page size that satisfies `holds`, as zero does.
template <typename Predicate>
uint64_t greatest_length(const Predicate& holds) {
    uint64_t length = 0;
    uint64_t step = page_size();
    for (; holds(length + step); step *= 2) length += step;
    for (step /= 2; step >= page_size(); step /= 2) {
        if (holds(length + step)) length += step;
    }
    return length;
}

// This futex operation reads a word, and wakes nobody.
bool is_readable(uint64_t page) noexcept {
    return syscall(SYS_futex, page, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0UL, page, 0) >= 0 ||
           errno == EAGAIN;
}

// map_files has a link for each area that has a file, named by the area's exact bounds.
std::optional<std::string> file_of(uint64_t start, uint64_t end) {
    std::array<char, 64> link{};
    std::snprintf(link.data(), link.size(), "/proc/self/map_files/%" PRIx64 "-%" PRIx64, start,
                  end);
    std::array<char, 64> name{};
    const ssize_t size = readlink(link.data(), name.data(), name.size());
    if (size >= 0) return std::string(name.data(), size);
    // Every link is missing once the main thread has called pthread_exit, and so then is `exe`.
    const bool is_anonymous = errno == ENOENT && access("/proc/self/map_files", F_OK) == 0 &&
                              readlink("/proc/self/exe", name.data(), name.size()) >= 0;
    return is_anonymous ? std::optional(std::string()) : std::nullopt;
}

}  // namespace

std::optional<ProbedArea> probe_area(uint64_t address, bool writable) {
    const uint64_t page = address - address % page_size();
    const uint64_t next_page = page + page_size();
    if (!is_within_one_area(page, next_page)) return std::nullopt;
    // Rights are the same throughout an area, so one page stands for all.
    if (!(writable ? fault_in(reinterpret_cast<std::byte*>(page), 1) : is_readable(page))) {
        return std::nullopt;
    }
    const uint64_t start = page - greatest_length([&](uint64_t below) {
                               return below <= page && is_within_one_area(page - below, next_page);
                           });
    const uint64_t end = next_page + greatest_length([&](uint64_t above) {
                             return is_within_one_area(page, next_page + above);
                         });
    std::optional<std::string> file = file_of(start, end);
    if (!file) return std::nullopt;
    return ProbedArea{start, end, std::move(*file)};
}

}  // namespace dapple::soft
