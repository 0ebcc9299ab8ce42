check_PROGRAMS += tests/faults-tests tests/reload-tests
TESTS += tests/faults-tests tests/reload-tests
tests_faults_tests_SOURCES = \
	tests/faults/cycles.cpp \
	tests/faults/environment.cpp \
	tests/faults/faulting_call.hpp \
	tests/faults/flow.cpp tests/faults/flow.hpp \
	tests/faults/held_locks.cpp \
	tests/faults/host_threads.cpp \
	tests/faults/injection.cpp tests/faults/injection.hpp \
	tests/faults/kills.cpp \
	tests/faults/limits.cpp \
	tests/faults/model.cpp \
	tests/faults/shortage.cpp \
	tests/faults/signals.cpp \
	tests/faults/stall_timeout.cpp \
	tests/faults/split_copy.cpp
tests_faults_tests_LDADD = tests/libsupport.la dat/libdat2.la
# The libraries must find the stand-ins of injection.cpp and split_copy.cpp.
tests_faults_tests_LDFLAGS = $(TEST_LINK_FLAGS) -export-dynamic

tests_reload_tests_SOURCES = tests/faults/reload.cpp
tests_reload_tests_LDADD = tests/libsupport.la
tests_reload_tests_LDFLAGS = $(TEST_LINK_FLAGS)
