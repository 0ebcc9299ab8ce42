#include "provider/soft/memory/memory_map.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdlib>
#include <optional>
#include <string>

#include "dat/common/status.hpp"
#include "provider/core/sys/descriptor.hpp"
#include "provider/core/sys/mapping.hpp"
#include "provider/soft/memory/area_probe.hpp"

namespace dapple::soft {
namespace {

struct Area {
    uint64_t start = UINT64_MAX;
    uint64_t end = UINT64_MAX;
    bool readable = false;
    bool writable = false;
    bool has_file = false;
};

// The kernel gives shared anonymous memory and System V segments files that nobody can truncate.
bool names_a_file(std::string_view name) {
    return name.starts_with('/') && !name.starts_with("/dev/zero") && !name.starts_with("/SYSV") &&
           !name.starts_with("/anon_hugepage");
}

// A program does not survive the truncation of its own executable or libraries in any case.
bool is_in_loaded_object(uint64_t address) {
    Dl_info object{};
    return dladdr(reinterpret_cast<void*>(address), &object) != 0;
}

// Linux 6.11's PROCMAP_QUERY, for builds against older headers.
struct AreaQuery {
    uint64_t size;
    uint64_t query_flags;
    uint64_t address;
    uint64_t start;
    uint64_t end;
    uint64_t flags;
    std::array<uint64_t, 4> unused;
    uint32_t name_size;
    uint32_t build_id_size;
    uint64_t name_address;
    uint64_t build_id_address;
};
constexpr unsigned long area_query = _IOWR('f', 17, AreaQuery);

// Finds the areas of this process's memory map, for ascending addresses.
class Areas {
public:
    explicit Areas(int file) : file_(file) {}

    // The area that holds `address`, or one that lies beyond it. It may be reported as read-only
    // unless `for_writing` is set.
    Area at(uint64_t address, bool for_writing) {
        AreaQuery query{};
        query.size = sizeof query;
        query.address = address;
        std::array<char, 64> name{};
        query.name_size = name.size();
        query.name_address = reinterpret_cast<uintptr_t>(name.data());
        int outcome = ioctl(file_, area_query, &query);
        if (outcome != 0 && errno == ENAMETOOLONG) {
            name = {'/'};
            query.name_size = query.name_address = 0;
            outcome = ioctl(file_, area_query, &query);
        }
        if (outcome == 0) {
            return {query.start, query.end, (query.flags & 1) != 0, (query.flags & 2) != 0,
                    names_a_file(name.data())};
        }
        if (errno == ENOENT) return {};
        if (const std::optional<ProbedArea> probed = probe_area(address, for_writing)) {
            return {probed->start, probed->end, true, for_writing, names_a_file(probed->file)};
        }
        Area area = next_line();
        while (area.end <= address) area = next_line();
        return area;
    }

private:
    // "55d0c8a00000-55d0c8a21000 rw-p ..."
    Area next_line() {
        size_t newline = 0;
        while ((newline = text_.find('\n')) == std::string::npos) {
            std::array<char, 4096> chunk{};
            const ssize_t got = read(file_, chunk.data(), chunk.size());
            if (got <= 0) return {};
            text_.append(chunk.data(), static_cast<size_t>(got));
        }
        Area area;
        char* next = text_.data();
        area.start = std::strtoull(next, &next, 16);
        area.end = std::strtoull(next + 1, &next, 16);
        area.readable = next[1] == 'r';
        area.writable = next[2] == 'w';
        const std::string_view line(text_.data(), newline);
        area.has_file = names_a_file(line.substr(std::min(line.find_first_of("/["), line.size())));
        text_.erase(0, newline + 1);
        return area;
    }

    int file_;
    std::string text_;
};

[[noreturn]] void refuse(uint64_t address, const char* problem) {
    fail(bad_argument(3), "the memory at 0x%" PRIx64 " is %s", address, problem);
}

}  // namespace

Backing require_mapped(const std::byte* start, uint64_t length, bool writable) {
    const uint64_t first = reinterpret_cast<uintptr_t>(start);
    // /proc/self names the main thread, whose map is empty once it has called pthread_exit.
    const Descriptor maps =
        Descriptor::open([] { return open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC); });
    if (!maps) {
        const int errno_of_open = errno;
        // Without /proc, or a descriptor to spare, only presence can be checked.
        const size_t slack = first % page_size();
        if (msync(const_cast<std::byte*>(start) - slack, length + slack, MS_ASYNC) != 0) {
            refuse(first, "not all mapped");
        }
        // A passing shortage must not cost the region its protection from SIGBUS.
        return errno_of_open == ENOENT ? Backing::memory : Backing::file;
    }
    Backing backing = Backing::memory;
    Areas areas(maps.get());
    for (uint64_t address = first; address < first + length;) {
        const Area area = areas.at(address, writable);
        if (area.start > address) refuse(address, "not mapped");
        if (!area.readable) refuse(address, "not readable");
        if (writable && !area.writable)
            refuse(address, "read-only, but write privileges were asked");
        if (area.has_file && !is_in_loaded_object(address)) backing = Backing::file;
        address = area.end;
    }
    return backing;
}

}  // namespace dapple::soft
