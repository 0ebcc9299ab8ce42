check_PROGRAMS += tests/rails-tests
TESTS += tests/rails-tests
tests_rails_tests_SOURCES = \
	tests/inspect/datinfo.cpp \
	tests/rails/cuts.cpp \
	tests/rails/far_host.cpp tests/rails/far_host.hpp \
	tests/rails/lossy_paths.cpp \
	tests/rails/naming.cpp \
	tests/rails/scale.cpp \
	tests/rails/traffic.cpp tests/rails/traffic.hpp \
	tests/sites/network.cpp
tests_rails_tests_LDADD = tests/libsupport.la dat/libdat2.la
tests_rails_tests_LDFLAGS = $(TEST_LINK_FLAGS)
