# Those under lab/ need scripts/lab, and scripts/test runs them.
interop_scripts = \
	tests/interop/shm.sh \
	tests/interop/soft.sh \
	tests/interop/tcp.sh \
	tests/interop/veth.sh \
	tests/interop/wireshark.sh
TESTS += $(interop_scripts)
EXTRA_DIST += $(interop_scripts) tests/interop/lab tests/interop/lib
