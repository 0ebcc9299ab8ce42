#include "dtest/datinfo/unicode.hpp"

#include <array>
#include <clocale>
#include <cstdio>
#include <cwchar>
#include <cwctype>

namespace dapple::datinfo {

std::string escape_unprintable(std::string_view text) {
    // Where there is no such locale, all but ASCII is escaped.
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t previous = uselocale(utf8);
    std::string result;
    while (!text.empty()) {
        std::mbstate_t state{};
        wchar_t character = 0;
        const size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
        if (length <= text.size() && std::iswprint(character) != 0) {
            result += text.substr(0, length);
            text.remove_prefix(length);
        } else {
            std::array<char, sizeof "\\x00"> escape{};
            std::snprintf(escape.data(), escape.size(), "\\x%02x",
                          static_cast<unsigned char>(text.front()));
            result += escape.data();
            text.remove_prefix(1);
        }
    }
    uselocale(previous);
    return result;
}

}  // namespace dapple::datinfo
