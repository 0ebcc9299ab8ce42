#include "provider/soft/memory/memory_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace dapple::soft {

Descriptor create_memory_file(const char* name, uint64_t size) noexcept {
    Descriptor file =
        Descriptor::open([&] { return memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
    if (file && (!grow_memory_file(file.get(), size) ||
                 fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0)) {
        file.reset();
    }
    return file;
}

bool grow_memory_file(int file, uint64_t size) noexcept {
    // Passing this limit would raise SIGXFSZ in the host program.
    if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    return ftruncate(file, static_cast<off_t>(size)) == 0;
}

bool is_sound_memory_file(int file, uint64_t size) noexcept {
    const int seals = fcntl(file, F_GET_SEALS);
    struct stat status {};
    return seals >= 0 && (seals & F_SEAL_SHRINK) != 0 && fstat(file, &status) == 0 &&
           static_cast<uint64_t>(status.st_size) >= size;
}

}  // namespace dapple::soft
