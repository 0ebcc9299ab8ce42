// The resources that this process uses, as the kernel and the allocator report them.
#include "tests/support/os/usage.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tests/support/check.hpp"
#include "tests/support/skip.hpp"

#if DAPPLE_SANITIZED
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" size_t __sanitizer_get_current_allocated_bytes();
#endif

namespace dapple::test {
namespace {

std::optional<std::string> try_to_read(const std::string& path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return std::nullopt;
    std::string all;
    std::array<char, 4096> block{};
    for (ssize_t size = 0; (size = read(file, block.data(), block.size())) > 0;) {
        all.append(block.data(), static_cast<size_t>(size));
    }
    close(file);
    return all;
}

}  // namespace

std::string read_file(const std::string& path) {
    const std::optional<std::string> all = try_to_read(path);
    if (!all) fail("cannot open " + path);
    return *all;
}

std::vector<std::string> list_directory(const std::string& path) {
    std::vector<std::string> names;
    // ThreadSanitizer does not see opendir() create a descriptor, and would take closedir() for a
    // race with the last user of that number.
    DIR* directory = fdopendir(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (directory == nullptr) return names;
    while (const dirent* entry = readdir(directory)) {
        const std::string name = entry->d_name;
        if (name != "." && name != "..") names.push_back(name);
    }
    closedir(directory);
    std::sort(names.begin(), names.end());
    return names;
}

void require_descriptors(size_t count) {
    rlimit limit{};
    CHECK_EQUAL(0, getrlimit(RLIMIT_NOFILE, &limit));
    if (limit.rlim_max < count) skip(text("it needs ", count, " descriptors; see ulimit -Hn"));
    limit.rlim_cur = std::max<rlim_t>(limit.rlim_cur, count);
    CHECK_EQUAL(0, setrlimit(RLIMIT_NOFILE, &limit));
}

int count_descriptors() {
    return static_cast<int>(list_directory("/proc/self/fd").size()) - 1;  // the listing's own
}

std::vector<pid_t> list_threads() {
    std::vector<pid_t> threads;
    for (const std::string& id : list_directory("/proc/self/task"))
        threads.push_back(std::stoi(id));
    return threads;
}

int count_mappings(const std::string& part) {
    const std::string maps = read_file("/proc/self/maps");
    int count = 0;
    for (size_t at = maps.find(part); at < maps.size(); at = maps.find(part, at + 1)) {
        ++count;
        at = maps.find('\n', at);
    }
    return count;
}

std::string thread_status(pid_t thread, const std::string& field) {
    std::string status = try_to_read(text("/proc/self/task/", thread, "/status")).value_or("");
    if (status.empty()) return "";
    status.insert(0, 1, '\n');
    const size_t label = status.find("\n" + field + ":");
    if (label == std::string::npos) fail("a thread's status has no " + field);
    const size_t start = status.find_first_not_of(" \t", label + field.size() + 2);
    return status.substr(start, status.find('\n', start) - start);
}

std::optional<uint64_t> blocked_signals(pid_t thread) {
    const std::string mask = thread_status(thread, "SigBlk");
    if (mask.empty()) return std::nullopt;
    return std::stoull(mask, nullptr, 16);
}

pid_t thread_id() { return static_cast<pid_t>(syscall(SYS_gettid)); }

int64_t resident_bytes() {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    const auto kilobytes = [](const char* field) {
        return std::stoll(thread_status(getpid(), field));
    };
    return 1024 * (kilobytes("RssAnon") + kilobytes("RssShmem"));
}

int64_t heap_bytes() {
#if DAPPLE_SANITIZED
    return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
#elif __GLIBC_PREREQ(2, 33)
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
#else
    const struct mallinfo heap = mallinfo();
    return int64_t{heap.uordblks} + heap.hblkhd;
#endif
}

}  // namespace dapple::test
