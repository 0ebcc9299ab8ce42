#include "dat/registry/dat_conf.hpp"

#include <dat2/dat.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <set>

#include "dat/registry/dat_conf_fields.hpp"

namespace dapple::registry {
namespace {

enum Field : size_t {
    name_field,
    api_version_field,
    thread_safety_field,
    default_field,
    library_field,
    provider_version_field,
    ia_parameters_field,
    platform_parameters_field,
    field_count,
};

// Quotes a value for a message, and shortens it if it is long.
std::string cite(std::string_view value) {
    constexpr size_t longest = 60;
    return '"' + std::string(value.substr(0, longest)) + (value.size() > longest ? "...\"" : "\"");
}

// This avoids tolower(), since the host program's locale must not change the grammar.
std::string lower_case(std::string text) {
    for (char& letter : text) {
        if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    return text;
}

bool parse_version(std::string_view text, uint32_t& major, uint32_t& minor) {
    const char* const end = text.data() + text.size();
    const auto first = std::from_chars(text.data(), end, major);
    if (first.ec != std::errc() || first.ptr == end || *first.ptr != '.') return false;
    const auto second = std::from_chars(first.ptr + 1, end, minor);
    return second.ec == std::errc() && second.ptr == end;
}

// Interprets and checks the fields of one line.
class Record {
public:
    Record(Fields fields, size_t line) : fields_(std::move(fields)) {
        entry.line = line;
        if (!fields_.values.empty()) entry.name = fields_.values[name_field];
        valid = fields_.error.empty() && check_count() && check_name() && read_api_version() &&
                read_keyword(thread_safety_field, "threadsafe", entry.thread_safe) &&
                read_keyword(default_field, "default", is_default) && read_provider();
    }

    const std::string& error() const { return fields_.error; }
    const std::string& warning() const { return fields_.warning; }

    Entry entry;
    bool valid = false;
    bool for_kernel = false;
    bool is_default = false;

private:
    bool check_count() {
        const size_t count = fields_.values.size();
        if (count == platform_parameters_field) {
            fields_.warn("the last field is missing and is taken as \"\"");
        } else if (count != field_count) {
            return refuse("expected 8 fields but found " + std::to_string(count) +
                          (count > field_count
                               ? "; put double quotes around a field that holds spaces"
                               : ", as in: name u2.0 nonthreadsafe default libdaplofa.so.2 "
                                 "dapl.2.0 \"ib0 0\" \"\""));
        }
        return true;
    }

    bool check_name() {
        if (entry.name.empty()) return refuse("the IA name is empty");
        if (entry.name.size() < DAT_NAME_MAX_LENGTH) return true;
        return refuse("the IA name has " + std::to_string(entry.name.size()) +
                      " bytes; the limit is " + std::to_string(DAT_NAME_MAX_LENGTH - 1));
    }

    bool read_api_version() {
        const std::string& written = fields_.values[api_version_field];
        const std::string word = lower_case(written);
        for_kernel = word.starts_with('k');
        if (!(for_kernel || word.starts_with('u')) ||
            !parse_version(std::string_view(word).substr(1), entry.major, entry.minor)) {
            return refuse("field 2 is " + cite(written) + "; expected an API version like u2.0");
        }
        if (word != written) fields_.warn(cite(written) + " is read as " + word);
        return true;
    }

    // uDAPL 2.1.10 compares only a prefix, so files exist with more after the keyword.
    bool read_keyword(Field field, const std::string& yes, bool& result) {
        const std::string& written = fields_.values[field];
        const std::string word = lower_case(written);
        const std::string no = "non" + yes;
        result = word.starts_with(yes);
        if (!result && !word.starts_with(no)) {
            return refuse("field " + std::to_string(field + 1) + " is " + cite(written) +
                          "; expected " + yes + " or " + no);
        }
        const std::string& meant = result ? yes : no;
        if (written != meant) fields_.warn(cite(written) + " is read as " + meant);
        return true;
    }

    bool read_provider() {
        entry.library = fields_.values[library_field];
        entry.parameters = fields_.values[ia_parameters_field];
        if (entry.library.empty()) return refuse("the library name is empty");
        rejoin_port();

        // Nothing uses this version, but its shape shows that no field is missing before it.
        const std::string_view version = fields_.values[provider_version_field];
        const size_t dot = version.find('.');
        const std::string_view numbers = dot == std::string::npos ? "" : version.substr(dot + 1);
        const std::string complaint =
            "field 6 is " + cite(version) + "; expected a provider version like dapl.2.0";
        if (dot == 0 || numbers.empty() || numbers.front() < '0' || numbers.front() > '9' ||
            version.find(' ') != std::string::npos) {
            return refuse(complaint);
        }
        if (uint32_t major = 0, minor = 0; !parse_version(numbers, major, minor))
            fields_.warn(complaint);
        return true;
    }

    // A line that ends in `mlx5_0 2`, with no quotes, has eight fields but would lose its port.
    void rejoin_port() {
        if (fields_.values.size() != field_count) return;
        const std::string& last = fields_.values[platform_parameters_field];
        if (last.empty() || last.find_first_not_of("0123456789") != std::string::npos ||
            entry.parameters.empty() ||
            entry.parameters.find_first_of(" \t") != std::string::npos) {
            return;
        }
        entry.parameters += ' ' + last;
        fields_.warn("the last two fields are read as " + cite(entry.parameters) +
                     " \"\"; write them so");
    }

    bool refuse(std::string reason) {
        fields_.error = std::move(reason);
        return false;
    }

    Fields fields_;
};

class Reader {
public:
    explicit Reader(std::string_view text) : rest_(text) {}

    DatConf read() && {
        while (!rest_.empty()) {
            if (const auto record = next_record()) add(*record);
        }
        for (const Entry& spare : nondefault_) {
            if (names_.contains(spare.name)) continue;
            report(spare, Severity::warning,
                   "the entry is nondefault, so it is neither listed nor opened; write default");
        }
        std::stable_sort(result_.diagnostics.begin(), result_.diagnostics.end(),
                         [](const Diagnostic& a, const Diagnostic& b) { return a.line < b.line; });
        return std::move(result_);
    }

private:
    std::optional<Record> next_record() {
        Fields fields;
        split_fields(take_line(rest_), fields);
        const size_t first_line = ++line_;
        if (fields.values.empty() && fields.error.empty()) return std::nullopt;
        if (!fields.continued) return Record(std::move(fields), first_line);

        // Lines are joined only if they make a valid entry, so that a stray backslash does not
        // swallow the next line.
        Fields joined = fields;
        joined.warn("the entry is continued with a backslash; write one line");
        std::string_view ahead = rest_;
        size_t extra = 0;
        for (; joined.continued && extra < field_count; ++extra) {
            split_fields(take_line(ahead), joined);
        }
        if (Record record(std::move(joined), first_line); record.valid) {
            rest_ = ahead;
            line_ += extra;
            return record;
        }
        fields.warn("the backslash at the end of the line is ignored");
        return Record(std::move(fields), first_line);
    }

    void add(const Record& record) {
        const Entry& entry = record.entry;
        if (!record.valid) return report(entry, Severity::error, record.error());
        if (!record.warning().empty()) report(entry, Severity::warning, record.warning());
        if (record.for_kernel) {
            return report(entry, Severity::note, "the entry is for kernel DAT, not for programs");
        }
        if (!record.is_default) return nondefault_.push_back(entry);

        // A repeated name with another library is an alternative. With the same library it would
        // never be used.
        Entry key = entry;
        key.parameters.clear();
        const auto [first, is_new] = first_lines_.emplace(format_entry(key), entry.line);
        if (!is_new) {
            return report(entry, Severity::warning,
                          cite(entry.name) + " repeats line " + std::to_string(first->second) +
                              ", which wins; remove one of them");
        }
        names_.insert(entry.name);
        result_.entries.push_back(entry);
    }

    void report(const Entry& entry, Severity severity, std::string message) {
        result_.diagnostics.push_back({entry.line, severity, entry.name, std::move(message)});
    }

    std::string_view rest_;
    size_t line_ = 0;
    DatConf result_;
    std::vector<Entry> nondefault_;
    std::set<std::string> names_;
    std::map<std::string, size_t> first_lines_;
};

// Recognises UTF-16 or UTF-32 by its byte-order mark, or by a zero byte in its first character.
bool is_wide_text(std::string_view text) {
    return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
           text.substr(0, 2).find('\0') != std::string_view::npos;
}

DatConf refuse_file(size_t line, std::string message) {
    return {{}, {{line, Severity::error, {}, std::move(message)}}};
}

std::string in_quotes(std::string_view value) {
    std::string result = "\"";
    for (const char byte : value) {
        if (byte == '"' || byte == '\\' || (byte & 0x80) != 0) result += '\\';
        result += byte;
    }
    return result + '"';
}

std::string quoted_if_needed(const std::string& value) {
    const bool plain = std::all_of(value.begin(), value.end(), [](char byte) {
        return byte > '\'' && byte < '\x7f' && byte != '\\';
    });
    return plain ? value : in_quotes(value);
}

}  // namespace

DatConf parse_dat_conf(std::string_view text) {
    if (text.size() > max_dat_conf_bytes) {
        return refuse_file(0, "the file is larger than the limit of " +
                                  std::to_string(max_dat_conf_bytes) + " bytes");
    }
    if (is_wide_text(text)) {
        return refuse_file(1, "the file is UTF-16, UTF-32 or binary; save it as UTF-8");
    }
    return Reader(text).read();
}

std::string version_text(uint32_t major, uint32_t minor) {
    return std::to_string(major) + '.' + std::to_string(minor);
}

std::string format_entry(const Entry& entry) {
    return quoted_if_needed(entry.name) + " u" + version_text(entry.major, entry.minor) +
           (entry.thread_safe ? " threadsafe" : " nonthreadsafe") + " default " +
           quoted_if_needed(entry.library) + " dapl.2.0 " + in_quotes(entry.parameters) + " \"\"";
}

}  // namespace dapple::registry
