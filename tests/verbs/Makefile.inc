# Needs RDMA devices, so it is not in TESTS: scripts/lab build/default/tests/verbs-tests
if HAVE_VERBS
check_PROGRAMS += tests/verbs-tests
tests_verbs_tests_SOURCES = \
	tests/api/fixtures.cpp \
	tests/datagram/station.cpp \
	tests/verbs/deep_queues.cpp \
	tests/verbs/driver.cpp \
	tests/verbs/failures.cpp \
	tests/verbs/interposer.cpp tests/verbs/interposer.hpp \
	tests/verbs/isolation.cpp \
	tests/verbs/iwarp.cpp \
	tests/verbs/lab.cpp tests/verbs/lab.hpp \
	tests/verbs/opening.cpp \
	tests/verbs/plain_peer.cpp tests/verbs/plain_peer.hpp \
	tests/verbs/queues.cpp \
	tests/verbs/quirks.cpp \
	tests/verbs/wire.cpp
tests_verbs_tests_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
tests_verbs_tests_LDADD = tests/libsupport.la dat/libdat2.la $(VERBS_LIBS)
tests_verbs_tests_LDFLAGS = $(TEST_LINK_FLAGS)
endif
