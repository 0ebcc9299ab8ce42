check_PROGRAMS += tests/iwarp-tests
TESTS += tests/iwarp-tests
tests_iwarp_tests_SOURCES = \
	tests/iwarp/foreign_test.cpp \
	tests/iwarp/handshake_test.cpp \
	tests/iwarp/network_test.cpp \
	tests/iwarp/octets.cpp tests/iwarp/octets.hpp \
	tests/iwarp/parser_test.cpp \
	tests/iwarp/raw_peer.cpp tests/iwarp/raw_peer.hpp \
	tests/iwarp/terminate_test.cpp \
	tests/iwarp/transcript.cpp tests/iwarp/transcript.hpp \
	tests/iwarp/wire_test.cpp
tests_iwarp_tests_LDADD = tests/libsupport.la provider/libiwarp.la dat/libdat2.la
tests_iwarp_tests_LDFLAGS = $(TEST_LINK_FLAGS)

EXTRA_PROGRAMS += tests/iwarp/stream_fuzzer
tests_iwarp_stream_fuzzer_SOURCES = \
	tests/iwarp/stream_fuzzer.cpp tests/iwarp/transcript.cpp tests/iwarp/transcript.hpp
tests_iwarp_stream_fuzzer_LDADD = provider/libiwarp.la
tests_iwarp_stream_fuzzer_LDFLAGS = -fsanitize=fuzzer
EXTRA_DIST += tests/iwarp/stream.dict
