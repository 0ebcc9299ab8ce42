check_PROGRAMS += tests/cxx-tests
tests_cxx_tests_SOURCES = tests/tools/cxx_api.cpp
tests_cxx_tests_LDADD = tests/libsupport.la dat/libdat2.la
tests_cxx_tests_LDFLAGS = $(TEST_LINK_FLAGS)

check_LTLIBRARIES += tests/tools/spoiler.la
tests_tools_spoiler_la_SOURCES = tests/tools/spoiler.cpp
tests_tools_spoiler_la_LDFLAGS = -module -avoid-version -rpath /nowhere

tool_test_scripts = tests/tools/datperf.py tests/tools/dtest.py tests/tools/examples.py
TESTS += tests/cxx-tests $(tool_test_scripts)
EXTRA_DIST += $(tool_test_scripts) tests/tools/harness.py
