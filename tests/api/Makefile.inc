# Every call of the public C API, on each IA in DAPPLE_TEST_IAS.
check_PROGRAMS += tests/api-tests
tests_api_tests_SOURCES = \
	tests/api/attributes.cpp \
	tests/api/cno.cpp \
	tests/api/connect.cpp \
	tests/api/cr.cpp \
	tests/api/ep.cpp \
	tests/api/evd.cpp \
	tests/api/evd_wait.cpp \
	tests/api/fixtures.cpp \
	tests/api/fixtures.hpp \
	tests/api/handles.cpp \
	tests/api/ia.cpp \
	tests/api/lmr.cpp \
	tests/api/log_callback.cpp \
	tests/api/post.cpp \
	tests/api/programs_connect.cpp \
	tests/api/programs_transfer.cpp \
	tests/api/pz.cpp \
	tests/api/registry.cpp \
	tests/api/rmr.cpp \
	tests/api/service_point.cpp \
	tests/api/srq.cpp \
	tests/api/symbols.cpp \
	tests/api/troubles.cpp
tests_api_tests_LDADD = tests/libsupport.la dat/libdat2.la -ldl
tests_api_tests_LDFLAGS = $(TEST_LINK_FLAGS)
TESTS += tests/api-tests tests/api/declared.sh tests/api/manual.sh
EXTRA_DIST += tests/api/declared.sh tests/api/manual.sh tests/api/names.sh
