// Splits dat.conf into lines and a line into fields.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dapple::registry {

// Removes the first line from `text`. A line ends in LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

struct Fields {
    std::vector<std::string> values;
    std::string warning;
    std::string error;       // if not empty, `values` stops short
    bool continued = false;  // the line ended in a backslash, outside quotes and comments

    // Appends `message` to the warning, unless it is already there.
    void warn(const std::string& message);
};

// Adds the fields of `line` to those already in `fields`.
void split_fields(std::string_view line, Fields& fields);

}  // namespace dapple::registry
