check_PROGRAMS += tests/datagram-tests
TESTS += tests/datagram-tests
tests_datagram_tests_SOURCES = \
	tests/datagram/counters.cpp \
	tests/datagram/matching.cpp \
	tests/datagram/packets.cpp \
	tests/datagram/resolution.cpp \
	tests/datagram/scale.cpp \
	tests/datagram/station.cpp tests/datagram/station.hpp \
	tests/datagram/transfer.cpp
tests_datagram_tests_LDADD = tests/libsupport.la provider/libextensions.la provider/libudp.la \
	provider/libcore.la dat/libcommon.la dat/libdat2.la
tests_datagram_tests_LDFLAGS = $(TEST_LINK_FLAGS)

EXTRA_PROGRAMS += tests/datagram/control_fuzzer
tests_datagram_control_fuzzer_SOURCES = tests/datagram/control_fuzzer.cpp
tests_datagram_control_fuzzer_LDADD = provider/libextensions.la provider/libudp.la \
	provider/libcore.la dat/libcommon.la
tests_datagram_control_fuzzer_LDFLAGS = -fsanitize=fuzzer
