check_PROGRAMS += tests/engine-tests
TESTS += tests/engine-tests
tests_engine_tests_SOURCES = \
	tests/engine/memory_link.hpp \
	tests/engine/policy_test.cpp \
	tests/engine/queue_pair_rig.hpp \
	tests/engine/queue_pair_test.cpp \
	tests/engine/ring_test.cpp \
	tests/engine/threads_test.cpp
tests_engine_tests_LDADD = tests/libsupport.la provider/libsoft.la provider/libcore.la \
	dat/libcommon.la dat/libdat2.la
tests_engine_tests_LDFLAGS = $(TEST_LINK_FLAGS)
