FLOW_TEST_LIBS = provider/libflow.la provider/libsoft.la provider/libcore.la dat/libcommon.la

check_PROGRAMS += tests/flow-tests
TESTS += tests/flow-tests
tests_flow_tests_SOURCES = \
	tests/flow/congestion.cpp \
	tests/flow/failover.cpp \
	tests/flow/formats.cpp \
	tests/flow/random_runs.cpp \
	tests/flow/range_set.cpp \
	tests/flow/simulation.cpp tests/flow/simulation.hpp \
	tests/flow/slow_readers.cpp
tests_flow_tests_LDADD = tests/libsupport.la $(FLOW_TEST_LIBS) dat/libdat2.la
tests_flow_tests_LDFLAGS = $(TEST_LINK_FLAGS)

EXTRA_PROGRAMS += tests/flow/packet_fuzzer
tests_flow_packet_fuzzer_SOURCES = tests/flow/packet_fuzzer.cpp
tests_flow_packet_fuzzer_LDADD = $(FLOW_TEST_LIBS)
tests_flow_packet_fuzzer_LDFLAGS = -fsanitize=fuzzer

EXTRA_PROGRAMS += tests/flow/message_fuzzer
tests_flow_message_fuzzer_SOURCES = tests/flow/message_fuzzer.cpp
tests_flow_message_fuzzer_LDADD = $(FLOW_TEST_LIBS)
tests_flow_message_fuzzer_LDFLAGS = -fsanitize=fuzzer
EXTRA_DIST += tests/flow/message.dict
