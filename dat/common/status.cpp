#include "dat/common/status.hpp"

#include <sys/resource.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <system_error>

#include "dat/common/log.hpp"

namespace dapple {

void fail(DAT_RETURN code) { throw Failure(code); }

void fail(DAT_RETURN code, const char* format, ...) {
    std::array<char, 768> reason{};
    va_list arguments;
    va_start(arguments, format);
    std::vsnprintf(reason.data(), reason.size(), format, arguments);
    va_end(arguments);
    throw Failure(code, reason.data());
}

void fail_errno(const char* action) {
    const int number = errno;
    constexpr DAT_RETURN exhausted = error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
    if (rlimit limit{}; number == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        fail(exhausted, "cannot %s: all %llu descriptors are in use; raise ulimit -n", action,
             static_cast<unsigned long long>(limit.rlim_cur));
    }
    const bool shortage = number == ENOMEM || number == ENFILE || number == ENOSPC ||
                          number == ENOBUFS || number == EAGAIN;
    fail(shortage ? exhausted : error(DAT_INTERNAL_ERROR), "cannot %s: %s", action,
         errno_text(number).c_str());
}

std::string errno_text(int number) { return std::generic_category().message(number); }

DAT_RETURN report_exception(const char* call) {
    try {
        throw;
    } catch (const Failure& failure) {
        if (*failure.what() != '\0') {
            log::error("%s: %s", call, failure.what());
        } else {
            log::trace(log::Topic::returns, "%s returns 0x%08x", call, failure.code());
        }
        return failure.code();
    } catch (const std::bad_alloc&) {
        log::error("%s: out of memory", call);
        return error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
    } catch (const std::exception& unexpected) {
        log::error("%s: %s", call, unexpected.what());
        return error(DAT_INTERNAL_ERROR);
    }
}

}  // namespace dapple
