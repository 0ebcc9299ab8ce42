check_PROGRAMS += tests/inspect-tests
TESTS += tests/inspect-tests
tests_inspect_tests_SOURCES = \
	tests/inspect/datinfo.cpp tests/inspect/datinfo.hpp \
	tests/inspect/log.cpp \
	tests/inspect/objects.cpp \
	tests/inspect/trust.cpp \
	tests/inspect/waits.cpp
tests_inspect_tests_LDADD = tests/libsupport.la dat/libcommon.la dat/libdat2.la
tests_inspect_tests_LDFLAGS = $(TEST_LINK_FLAGS)
