check_PROGRAMS += tests/sites-tests
TESTS += tests/sites-tests
tests_sites_tests_SOURCES = \
	tests/datagram/station.cpp \
	tests/sites/hardening.cpp \
	tests/sites/listening.cpp \
	tests/sites/names.cpp \
	tests/sites/network.cpp tests/sites/network.hpp \
	tests/sites/old_kernel.cpp \
	tests/sites/ports.cpp
tests_sites_tests_LDADD = tests/libsupport.la dat/libdat2.la
tests_sites_tests_LDFLAGS = $(TEST_LINK_FLAGS)

site_scripts = tests/sites/linking.sh tests/sites/old_host.sh
TESTS += $(site_scripts)
EXTRA_DIST += $(site_scripts)
