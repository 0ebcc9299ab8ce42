#!/bin/bash
# Runs Debian's unmodified programs on dapl-flow, as a user with no privileges.
source "$(dirname "$0")/lib/software.sh"
enter_own_network
set_up

# The rail takes a descriptor more.
stock_programs_on dapl-flow 5
exit "$failed"
