#include "provider/core/sys/mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "dat/common/status.hpp"

namespace dapple {

Mapping::~Mapping() {
    if (data_ != nullptr) munmap(data_, size_);
}

Mapping Mapping::anonymous(size_t size) {
    void* const data = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED) fail_errno("map memory");
    return {data, size};
}

Mapping Mapping::shared(int file, size_t size, Access access, off_t offset) noexcept {
    const int protection = access == Access::read_write ? PROT_READ | PROT_WRITE : PROT_READ;
    void* const data = mmap(nullptr, size, protection, MAP_SHARED, file, offset);
    if (data == MAP_FAILED) return {};
    madvise(data, size, MADV_DONTFORK);
    return {data, size};
}

size_t page_size() noexcept { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace dapple
