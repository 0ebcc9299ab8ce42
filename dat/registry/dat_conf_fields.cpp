#include "dat/registry/dat_conf_fields.hpp"

#include <algorithm>
#include <array>
#include <span>

namespace dapple::registry {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view byte_order_mark = "\uFEFF";
constexpr std::string_view plain_blanks = " \t\f\v";

// What web pages and word processors put in place of a space.
constexpr std::array odd_blanks = {"\u00A0"sv, "\u2002"sv, "\u2003"sv, "\u2009"sv,
                                   "\u200B"sv, "\u202F"sv, "\u3000"sv, byte_order_mark};

struct QuoteStyle {
    std::string_view opener;
    std::array<std::string_view, 3> closers;
};

constexpr std::array quote_styles = {
    QuoteStyle{"\"", {"\""}},  // the only standard one
    QuoteStyle{"\u201C", {"\u201D", "\u201C", "\""}},
    QuoteStyle{"\u201D", {"\u201D", "\""}},
    QuoteStyle{"\u201E", {"\u201C", "\u201D"}},
    QuoteStyle{"\x93", {"\x94"}},  // the curly pair in Windows-1252
    QuoteStyle{"'", {"'"}},
    QuoteStyle{"\u2018", {"\u2019"}},
};

bool consume(std::string_view& text, std::string_view prefix) {
    if (prefix.empty() || !text.starts_with(prefix)) return false;
    text.remove_prefix(prefix.size());
    return true;
}

bool consume_any(std::string_view& text, std::span<const std::string_view> prefixes) {
    return std::any_of(prefixes.begin(), prefixes.end(),
                       [&](std::string_view prefix) { return consume(text, prefix); });
}

bool is_control(char byte) {
    return (static_cast<unsigned char>(byte) < ' ' && byte != '\t') || byte == '\x7f';
}

class Splitter {
public:
    Splitter(std::string_view line, Fields& fields) : rest_(line), fields_(fields) {}

    void run() {
        fields_.continued = false;
        consume(rest_, byte_order_mark);  // on any line, since files get concatenated
        while (fields_.error.empty()) {
            while (consume_blank()) {
            }
            if (rest_.empty() || rest_.front() == '#') return;
            if (at_continuation()) {
                fields_.continued = true;
                return;
            }
            read_field();
        }
    }

private:
    void read_field() {
        const auto* const style =
            std::find_if(quote_styles.begin(), quote_styles.end(),
                         [&](const QuoteStyle& each) { return consume(rest_, each.opener); });
        std::string value = style == quote_styles.end() ? read_bare() : read_quoted(*style);
        if (std::any_of(value.begin(), value.end(), is_control)) {
            fields_.error = this_field() + " holds a control character";
        }
        if (fields_.error.empty()) fields_.values.push_back(std::move(value));
    }

    // Backslashes are literal here, as in a Windows path.
    std::string read_bare() {
        std::string value;
        while (!rest_.empty() && rest_.front() != '"' && !at_continuation() && !consume_blank()) {
            if (rest_.starts_with("\\\"")) {
                fields_.error = this_field() + " has a shell's \\\" for a quote; write plain \"";
                break;
            }
            value += take();
        }
        return value;
    }

    std::string read_quoted(const QuoteStyle& style) {
        if (style.opener != "\"")
            fields_.warn("curly or single quotes are read as plain double quotes");
        std::string value;
        while (!consume_any(rest_, style.closers)) {
            if (consume_odd_blank()) {
                value += ' ';
                continue;
            }
            consume(rest_, "\\");  // the next byte stands for itself
            if (rest_.empty()) {
                fields_.error = "a quote is not closed";
                break;
            }
            value += take();
        }
        return value;
    }

    bool consume_blank() {
        if (rest_.empty()) return false;
        if (plain_blanks.find(rest_.front()) == std::string_view::npos) return consume_odd_blank();
        rest_.remove_prefix(1);
        return true;
    }

    bool consume_odd_blank() {
        if (!consume_any(rest_, odd_blanks)) return false;
        fields_.warn("a no-break or other Unicode space is read as a plain one");
        return true;
    }

    bool at_continuation() const {
        return rest_.front() == '\\' &&
               rest_.find_first_not_of(plain_blanks, 1) == std::string_view::npos;
    }

    char take() {
        const char byte = rest_.front();
        rest_.remove_prefix(1);
        return byte;
    }

    std::string this_field() const { return "field " + std::to_string(fields_.values.size() + 1); }

    std::string_view rest_;
    Fields& fields_;
};

}  // namespace

void Fields::warn(const std::string& message) {
    if (warning.find(message) == std::string::npos)
        warning += (warning.empty() ? "" : "; ") + message;
}

std::string_view take_line(std::string_view& text) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    consume(text, "\r");
    consume(text, "\n");
    return line;
}

void split_fields(std::string_view line, Fields& fields) { Splitter(line, fields).run(); }

}  // namespace dapple::registry
