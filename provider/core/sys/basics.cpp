#include "provider/core/sys/basics.hpp"

#include <sys/random.h>

#include <cerrno>

#include "dat/common/status.hpp"

namespace dapple {

void fill_random(std::span<std::byte> out) {
    while (!out.empty()) {
        const ssize_t got = getrandom(out.data(), out.size(), 0);
        if (got >= 0) {
            out = out.subspan(static_cast<size_t>(got));
        } else if (errno != EINTR) {
            fail_errno("read random bytes");
        }
    }
}

}  // namespace dapple
