// The dat.conf reader, on files as people save and paste them.
#include "dat/registry/dat_conf.hpp"

#include "tests/support/test.hpp"

namespace dapple::test {
namespace {

using namespace std::string_literals;
using registry::DatConf;
using registry::parse_dat_conf;
using registry::Severity;

constexpr const char* clean = R"(rail u2.0 nonthreadsafe default libx.so dapl.2.0 "ib7 0" "")";
constexpr const char* before = R"(head u2.0 nonthreadsafe default liba.so dapl.2.0 "ib0 0" "")";
constexpr const char* after = R"(tail u2.0 threadsafe default libb.so dapl.2.0 "ib1 0" "")";

std::string edited(const std::string& from, const std::string& to) {
    std::string line = clean;
    CHECK_CONTAINS(line, from);
    return line.replace(line.find(from), from.size(), to);
}

// The line is the second of three, and its neighbours must come through whatever it holds.
DatConf parse_between_others(const std::string& line) {
    DatConf conf = parse_dat_conf(before + "\n"s + line + '\n' + after + '\n');
    CHECK(conf.entries.size() >= 2);
    CHECK_EQUAL(before, format_entry(conf.entries.front()));
    CHECK_EQUAL(after, format_entry(conf.entries.back()));
    return conf;
}

void check_one_diagnostic(const DatConf& conf, Severity severity, const char* words) {
    CHECK_EQUAL(1, conf.diagnostics.size());
    CHECK_EQUAL(2, conf.diagnostics[0].line);
    CHECK_EQUAL(severity, conf.diagnostics[0].severity);
    CHECK_CONTAINS(conf.diagnostics[0].message, words);
}

void check_same_as_clean(const std::string& line, const char* warning = nullptr) {
    const Context context(line);
    const DatConf conf = parse_between_others(line);
    CHECK_EQUAL(3, conf.entries.size());
    CHECK_EQUAL(clean, format_entry(conf.entries[1]));
    if (warning == nullptr) CHECK_EQUAL(0, conf.diagnostics.size());
    if (warning != nullptr) check_one_diagnostic(conf, Severity::warning, warning);
}

void check_left_out(const std::string& line, const char* cause,
                    Severity severity = Severity::error) {
    const Context context(line);
    const DatConf conf = parse_between_others(line);
    CHECK_EQUAL(2, conf.entries.size());
    check_one_diagnostic(conf, severity, cause);
}

DAPPLE_TEST(reads_every_field) {
    const DatConf conf = parse_dat_conf(
        "# a comment that ends in \\\n"
        R"("two words" u2.13 threadsafe default C:\x\y.dll ri.1.1 "a \"#b\\" "unused")");
    const registry::Entry expected{"two words", 2, 13, true, R"(C:\x\y.dll)", R"(a "#b\)", 2};
    CHECK(conf.entries == std::vector{expected});
    CHECK_EQUAL(0, conf.diagnostics.size());
}

DAPPLE_TEST(any_line_ending_gives_the_same_lines) {
    for (const std::string ending : {"\n", "\r\n", "\r"}) {
        const DatConf conf =
            parse_dat_conf(text("\uFEFF", before, ending, ending, "bad", ending, after));
        CHECK_EQUAL(2, conf.entries.size());
        CHECK_EQUAL("head", conf.entries[0].name);
        CHECK_EQUAL(4, conf.entries[1].line);
        CHECK_EQUAL(3, conf.diagnostics.at(0).line);
    }
}

DAPPLE_TEST(layout_does_not_matter) {
    check_same_as_clean(" \t" + edited(" default ", "\t\tdefault \t") + " \t");
    check_same_as_clean(clean + " # \"rail\" 7 \\"s);
    check_same_as_clean(clean + "#7"s);
    check_same_as_clean(edited("\"\"", "7"));
    check_same_as_clean(std::string("\uFEFF").append(clean));
    check_same_as_clean(edited("rail", "\"rail\""));
    check_same_as_clean(edited(" \"ib7", "\"ib7"));
}

DAPPLE_TEST(unambiguous_slips_are_accepted_with_a_warning) {
    const std::string tail = R"("ib7 0" "")";
    check_same_as_clean(edited(tail, "\u201Cib7 0\u201D \u201C\u201D"), "curly");
    check_same_as_clean(edited(tail, "\u201Dib7 0\u201D \u201D\u201D"), "curly");
    check_same_as_clean(edited(tail, "\x93ib7 0\x94 \x93\x94"), "curly");
    check_same_as_clean(edited(tail, "'ib7 0' ''"), "single");
    check_same_as_clean(edited(tail, "\"ib7\u00A00\"\u00A0\"\""), "no-break");
    check_same_as_clean(std::string("\u200B").append(clean), "Unicode space");
    check_same_as_clean(edited(tail, "\"ib7 0\""), "last field");
    check_same_as_clean(edited(tail, "ib7 0"),
                        "read as "
                        R"("ib7 0" "")");
    check_same_as_clean(edited("u2.0 nonthreadsafe default", "U2.0 NonThreadSafe DEFAULT"),
                        "is read as nonthreadsafe");
    check_same_as_clean(edited("default", "defaults"), "\"defaults\" is read as default");
    check_same_as_clean(edited("dapl.2.0", "dapl.2.1.7"), "dapl.2.1.7");
    check_same_as_clean(edited(" dapl", " \\\n\tdapl"), "continued");
    check_same_as_clean(edited(" \"\"", "\\\n\"\""), "continued");
    check_same_as_clean(clean + " \\"s, "backslash at the end");
}

DAPPLE_TEST(other_faults_cost_only_their_own_line) {
    check_left_out("rail u2.0", "found 2");
    check_left_out("rail u2.0 \\", "found 2");
    check_left_out(clean + " more"s, "found 9");
    check_left_out(edited("\"ib7 0\"", "ib7 0"), "double quotes");
    check_left_out(edited("\"ib7 0\"", "\"ib7 0"), "not closed");
    check_left_out(edited("\"\"", "\"\\"), "not closed");
    check_left_out(edited("\"ib7 0\"", R"(\"ib7 0\")"), "shell");
    check_left_out(edited("u2.0", "2.0"), "field 2 is \"2.0\"");
    check_left_out(edited("u2.0", "u2"), "field 2");
    check_left_out(edited("u2.0", "\"\""), "field 2");
    check_left_out(edited("u2.0", "u4294967298.0"), "field 2");
    check_left_out(edited("nonthreadsafe", "unsafe"), "field 3 is \"unsafe\"");
    check_left_out(edited("default", "yes"), "field 4 is \"yes\"");
    check_left_out(edited("libx.so", "\"\""), "library name is empty");
    check_left_out(edited("dapl.2.0 ", ""), "field 6");
    check_left_out(edited("dapl.2.0 \"ib7 0\"", "\"192.0.2.1 0\""), "field 6");
    check_left_out(edited("libx.so ", ""), "field 6");
    check_left_out(edited("rail", "\"\""), "name is empty");
    check_left_out(edited("ib7", "ib\0z"s), "control character");
}

DAPPLE_TEST(a_name_has_at_most_255_bytes) {
    const std::string longest(255, 'n');
    CHECK_EQUAL(longest, parse_dat_conf(edited("rail", longest)).entries.at(0).name);
    check_left_out(edited("rail", longest + 'n'), "256 bytes; the limit is 255");
}

DAPPLE_TEST(lines_that_give_no_entry_say_why) {
    check_left_out(edited("u2.0", "k2.0"), "kernel", Severity::note);
    check_left_out(edited("default", "nondefault"), "nondefault", Severity::warning);
    check_left_out(R"(head u2.0 nonthreadsafe default liba.so dapl.2.0 "ib9 0" "")",
                   "repeats line 1", Severity::warning);
}

DAPPLE_TEST(spares_alternatives_and_old_versions_are_no_fault) {
    const DatConf conf = parse_dat_conf(text(edited("default", "nondefault"), "\n", clean, "\n",
                                             edited("libx", "liby"), "\n", edited("u2.0", "u1.2")));
    CHECK_EQUAL(0, conf.diagnostics.size());
    CHECK_EQUAL(3, conf.entries.size());
    CHECK_EQUAL("liby.so", conf.entries[1].library);
    CHECK_EQUAL(1, conf.entries[2].major);
}

DAPPLE_TEST(wide_text_is_refused_by_name) {
    for (const std::string& start : {"\xFF\xFEr\0"s, "\xFE\xFF\0r"s, "r\0a\0"s, "\0\0\0r"s}) {
        const DatConf conf = parse_dat_conf(start + '\n' + clean);
        CHECK_EQUAL(0, conf.entries.size());
        CHECK_EQUAL(1, conf.diagnostics.size());
        CHECK_CONTAINS(conf.diagnostics[0].message, "UTF-16");
    }
}

DAPPLE_TEST(the_size_limit_is_one_mebibyte) {
    std::string file = clean;
    file.resize(1 << 20, '\n');
    CHECK_EQUAL(1, parse_dat_conf(file).entries.size());
    const DatConf refused = parse_dat_conf(file + '\n');
    CHECK_EQUAL(0, refused.entries.size());
    CHECK_CONTAINS(refused.diagnostics.at(0).message, "limit of 1048576 bytes");
    CHECK_EQUAL(0, parse_dat_conf("").diagnostics.size());
}

DAPPLE_TEST(a_written_entry_reads_back) {
    for (const char* odd :
         {"#x", "a b", "q\"q", "back\\", "'s'", "\u00A0\u201C", "\u00E9t\u00E9"}) {
        const registry::Entry entry{odd, 2, 0, false, odd, odd, 1};
        CHECK(parse_dat_conf(format_entry(entry)).entries == std::vector{entry});
    }
}

}  // namespace
}  // namespace dapple::test
