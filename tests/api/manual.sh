#!/bin/bash
# The manual covers every call and setting, and refers to nothing that it lacks.
set -uo pipefail
source "$(dirname "$0")/names.sh"

# Prints NAME.SECTION for each name of each page.
documented=$(for page in "$top"/man/man?/*.[1-9]; do
    sed -nE "/^\\.Sh NAME/,/^\\.Nd/s/^\\.Nm ([^ ]+).*/\\1.${page##*.}/p" "$page"
done)
in_section_3() { sed 's/$/.3/'; }

expect_within manual/every_export_has_a_page "$(exported_functions | in_section_3)" "$documented"
expect_within manual/every_wrapper_has_a_page \
    "$(wrappers | grep -v '^dat_ib_collective_' | in_section_3)" "$documented"

settings=$(grep -oE '"(DAT|DAPL)_[A-Z_]+"' "$top/dat/common/settings.hpp" | tr -d '"')
described=$(sed -nE 's/^\.It Ev ([A-Z_]+).*/\1/p' "$top/man/man7/dapple.7")
expect_within manual/every_setting_is_described "$settings" "$described"
expect_within manual/every_described_setting_exists "$described" "$settings"

references=$(sed -nE 's/^\.(It )?Xr ((dat|dapple|dtest)[^ ]*) ([1-9]).*/\2.\4/p' "$top"/man/man?/*.[1-9])
expect_within manual/every_reference_has_a_page "$references" "$documented"
exit "$status"
