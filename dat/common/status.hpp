// Return codes, and the exception by which the control path fails.
//
// Posting and dequeuing return a DAT_RETURN and never throw. Everything else throws Failure, which
// `guarded` turns into a return code at the C boundary.
#pragma once

#include <dat2/udat.h>

#include <exception>
#include <string>
#include <utility>

#include "dat/common/tsan.hpp"
#include "dat/common/uncancellable.hpp"

namespace dapple {

constexpr DAT_RETURN error(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
    return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}

// A code without the error class, for the cases where uDAPL 2.1.10 omits it and programs compare
// whole codes.
constexpr DAT_RETURN bare(DAT_RETURN_TYPE type) { return type; }

// `position` counts from 1.
constexpr DAT_RETURN bad_argument(int position) {
    return error(DAT_INVALID_PARAMETER,
                 static_cast<DAT_RETURN_SUBTYPE>(DAT_INVALID_ARG1 + position - 1));
}

class Failure : public std::exception {
public:
    // Give a reason when a person must fix something: what failed, the value seen and the remedy.
    explicit Failure(DAT_RETURN code, std::string reason = {})
        : code_(code), reason_(std::move(reason)) {}

    DAT_RETURN code() const noexcept { return code_; }
    const char* what() const noexcept override { return reason_.c_str(); }

private:
    DAT_RETURN code_;
    std::string reason_;
};

[[noreturn, gnu::cold]] void fail(DAT_RETURN code);
[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]] void fail(DAT_RETURN code, const char* format,
                                                             ...);
// Fails for the current errno, naming the limit behind it where there is one.
[[noreturn, gnu::cold]] void fail_errno(const char* action);

inline void require(bool condition, DAT_RETURN otherwise) {
    if (!condition) fail(otherwise);
}

std::string errno_text(int number);

// Logs the exception being handled and gives its code. Call only from a catch block.
[[gnu::cold]] DAT_RETURN report_exception(const char* call);

// Runs `body`, which returns a DAT_RETURN or nothing. The thread cannot be cancelled meanwhile.
template <typename Body>
DAT_RETURN guarded(const char* call, Body&& body) {
    const Uncancellable uncancellable;
    const tsan::ControlCall annotated;
    try {
        if constexpr (std::is_void_v<decltype(body())>) {
            body();
            return DAT_SUCCESS;
        } else {
            return body();
        }
    } catch (const std::exception&) {
        return report_exception(call);
    }
}

}  // namespace dapple
