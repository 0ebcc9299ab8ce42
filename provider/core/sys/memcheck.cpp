#include "provider/core/sys/memcheck.hpp"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>

namespace dapple::memcheck {

// Only memcheck answers this request.
bool is_running() noexcept {
    const char byte = 0;
    char validity = 0;
    return VALGRIND_GET_VBITS(&byte, &validity, 1) != 0;
}

void mark_initialised(const void* start, size_t size) noexcept {
    VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(start, size);
}

}  // namespace dapple::memcheck
#else
namespace dapple::memcheck {

bool is_running() noexcept { return false; }
void mark_initialised(const void* /*start*/, size_t /*size*/) noexcept {}

}  // namespace dapple::memcheck
#endif
