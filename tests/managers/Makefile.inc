if HAVE_VERBS
managers_libraries = \
	provider/libsessions.la provider/libhandshake.la provider/libcore.la dat/libcommon.la

check_PROGRAMS += tests/managers-tests
TESTS += tests/managers-tests
tests_managers_tests_SOURCES = \
	tests/managers/messages.cpp \
	tests/managers/sessions.cpp \
	tests/managers/simulation.hpp
tests_managers_tests_LDADD = tests/libsupport.la $(managers_libraries) dat/libdat2.la
tests_managers_tests_LDFLAGS = $(TEST_LINK_FLAGS)

# Needs RDMA devices, so it is not in TESTS. tests/interop/lab/run starts it.
check_PROGRAMS += tests/managers-lab-tests
tests_managers_lab_tests_SOURCES = \
	tests/api/fixtures.cpp \
	tests/datagram/station.cpp \
	tests/managers/on_device.cpp
tests_managers_lab_tests_LDADD = tests/libsupport.la dat/libdat2.la $(VERBS_LIBS)
tests_managers_lab_tests_LDFLAGS = $(TEST_LINK_FLAGS)

check_LTLIBRARIES += tests/managers/fabric.la
tests_managers_fabric_la_SOURCES = tests/managers/fabric.cpp
tests_managers_fabric_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
tests_managers_fabric_la_LIBADD = $(VERBS_LIBS)
tests_managers_fabric_la_LDFLAGS = -module -avoid-version -rpath /nowhere

EXTRA_PROGRAMS += tests/managers/scm_fuzzer tests/managers/ucm_fuzzer
tests_managers_scm_fuzzer_SOURCES = tests/managers/scm_fuzzer.cpp
tests_managers_scm_fuzzer_LDADD = $(managers_libraries)
tests_managers_scm_fuzzer_LDFLAGS = -fsanitize=fuzzer
tests_managers_ucm_fuzzer_SOURCES = tests/managers/simulation.hpp tests/managers/ucm_fuzzer.cpp
tests_managers_ucm_fuzzer_LDADD = $(managers_libraries)
tests_managers_ucm_fuzzer_LDFLAGS = -fsanitize=fuzzer
endif
