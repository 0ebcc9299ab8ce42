check_PROGRAMS += tests/perf-tests
TESTS += tests/perf-tests
tests_perf_tests_SOURCES = tests/perf/budget.cpp tests/perf/meter.cpp tests/perf/meter.hpp
tests_perf_tests_LDADD = tests/libsupport.la dat/libdat2.la
tests_perf_tests_LDFLAGS = $(TEST_LINK_FLAGS)
