# The scripts under lab/ are not listed here: they need scripts/lab, and scripts/test runs them.
interop_scripts = \
	tests/interop/flow.sh \
	tests/interop/manuals.sh \
	tests/interop/shm.sh \
	tests/interop/soft.sh \
	tests/interop/tcp.sh \
	tests/interop/veth.sh \
	tests/interop/wireshark.sh
check_LTLIBRARIES += tests/interop/lib/gate.la
tests_interop_lib_gate_la_SOURCES = tests/interop/lib/gate.cpp tests/support/os/interpose.hpp
tests_interop_lib_gate_la_LDFLAGS = -module -avoid-version -rpath /nowhere

TESTS += $(interop_scripts)
EXTRA_DIST += $(interop_scripts) tests/interop/lab tests/interop/lib/cases.sh \
	tests/interop/lib/harness.sh tests/interop/lib/software.sh tests/interop/lib/two-hosts.sh
