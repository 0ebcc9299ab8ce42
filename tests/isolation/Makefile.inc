check_PROGRAMS += tests/isolation-tests
TESTS += tests/isolation-tests
tests_isolation_tests_SOURCES = \
	tests/datagram/station.cpp \
	tests/isolation/after_end.cpp \
	tests/isolation/allocation.cpp \
	tests/isolation/blame.cpp \
	tests/isolation/connecting.cpp \
	tests/isolation/file_mapping.cpp \
	tests/isolation/fixtures.cpp tests/isolation/fixtures.hpp \
	tests/isolation/freezer.cpp tests/isolation/freezer.hpp \
	tests/isolation/incast.cpp \
	tests/isolation/random_faults.cpp \
	tests/isolation/regions.cpp \
	tests/isolation/slow_link.cpp \
	tests/isolation/slow_page.cpp \
	tests/isolation/srq_stall.cpp \
	tests/isolation/storage.hpp \
	tests/isolation/storage_client.cpp \
	tests/isolation/storage_server.cpp \
	tests/isolation/threads.cpp \
	tests/iwarp/octets.cpp \
	tests/iwarp/raw_peer.cpp \
	tests/perf/meter.cpp
tests_isolation_tests_LDADD = tests/libsupport.la dat/libdat2.la
tests_isolation_tests_LDFLAGS = $(TEST_LINK_FLAGS)
