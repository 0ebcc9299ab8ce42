check_PROGRAMS += tests/iwarp-tests
TESTS += tests/iwarp-tests
tests_iwarp_tests_SOURCES = \
	tests/iwarp/foreign_test.cpp \
	tests/iwarp/handshake_test.cpp \
	tests/iwarp/network_test.cpp \
	tests/iwarp/octets.cpp tests/iwarp/octets.hpp \
	tests/iwarp/outage_test.cpp \
	tests/iwarp/parser_test.cpp \
	tests/iwarp/raw_peer.cpp tests/iwarp/raw_peer.hpp \
	tests/iwarp/terminate_test.cpp \
	tests/iwarp/transcript.cpp tests/iwarp/transcript.hpp \
	tests/iwarp/wire_test.cpp
tests_iwarp_tests_LDADD = tests/libsupport.la provider/libiwarp.la provider/libsoft.la \
	provider/libcore.la dat/libcommon.la dat/libdat2.la
tests_iwarp_tests_LDFLAGS = $(TEST_LINK_FLAGS)

EXTRA_PROGRAMS += tests/iwarp/stream_fuzzer
tests_iwarp_stream_fuzzer_SOURCES = \
	tests/iwarp/stream_fuzzer.cpp tests/iwarp/transcript.cpp tests/iwarp/transcript.hpp
tests_iwarp_stream_fuzzer_LDADD = provider/libiwarp.la provider/libsoft.la \
	provider/libcore.la dat/libcommon.la
tests_iwarp_stream_fuzzer_LDFLAGS = -fsanitize=fuzzer
EXTRA_DIST += tests/iwarp/stream.dict

# Needs the lab, and DAPPLE_TEST_IAS naming an IA on its interface sw0.
check_PROGRAMS += tests/iwarp-siw-tests
tests_iwarp_siw_tests_SOURCES = tests/iwarp/siw_test.cpp
tests_iwarp_siw_tests_LDADD = tests/libsupport.la dat/libdat2.la
tests_iwarp_siw_tests_LDFLAGS = $(TEST_LINK_FLAGS)
