// Formats an address or an error number for the log, in code that must not throw.
#pragma once

#include <new>
#include <string>

#include "dat/common/status.hpp"
#include "provider/core/sys/address.hpp"

namespace dapple::soft::iwarp {

class LogText {
public:
    explicit LogText(const Address& address) noexcept {
        fill([&] { return address.text(); });
    }
    explicit LogText(int error) noexcept {
        fill([&] { return errno_text(error); });
    }

    const char* text() const noexcept { return text_.c_str(); }

private:
    template <typename Make>
    void fill(Make make) noexcept {
        try {
            text_ = make();
        } catch (const std::bad_alloc&) {
            text_ = '?';
        }
    }

    std::string text_;
};

}  // namespace dapple::soft::iwarp
