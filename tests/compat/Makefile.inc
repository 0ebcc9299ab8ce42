check_PROGRAMS += tests/compat/counter-names
tests_compat_counter_names_SOURCES = tests/compat/counter_names.cpp
tests_compat_counter_names_LDADD = dat/libdat2.la
tests_compat_counter_names_LDFLAGS = $(TEST_LINK_FLAGS)

compat_test_scripts = tests/compat/released.py tests/compat/released_peer.sh tests/compat/udapl.py
TESTS += $(compat_test_scripts)
EXTRA_DIST += $(compat_test_scripts) tests/compat/c_interface.py tests/compat/survey.py \
	tests/compat/released.txt
