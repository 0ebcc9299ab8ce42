# A test program links tests/libsupport.la, which has main(). One that uses the DAT fixtures adds
# dat/libdat2.la. With TEST_LINK_FLAGS it also finds this tree's providers when it is run by hand.
check_LTLIBRARIES += tests/libsupport.la
tests_libsupport_la_SOURCES = \
	tests/support/adapter.cpp tests/support/adapter.hpp \
	tests/support/buffer.cpp tests/support/buffer.hpp \
	tests/support/check.cpp tests/support/check.hpp \
	tests/support/conditions.cpp tests/support/conditions.hpp \
	tests/support/dat.cpp tests/support/dat.hpp \
	tests/support/endpoint.cpp tests/support/endpoint.hpp \
	tests/support/os/filter.hpp \
	tests/support/flow_link.hpp \
	tests/support/os/held_pages.cpp tests/support/os/held_pages.hpp \
	tests/support/main.cpp \
	tests/support/names.cpp tests/support/names.hpp \
	tests/support/paused_progress.cpp tests/support/paused_progress.hpp \
	tests/support/process.cpp tests/support/process.hpp \
	tests/support/os/sandbox.cpp tests/support/os/sandbox.hpp \
	tests/support/scenario.cpp tests/support/scenario.hpp \
	tests/support/skip.hpp \
	tests/support/test.cpp tests/support/test.hpp \
	tests/support/os/usage.cpp tests/support/os/usage.hpp \
	tests/support/verdict.hpp
tests_libsupport_la_CPPFLAGS = $(AM_CPPFLAGS) $(CPPUNIT_CFLAGS)
tests_libsupport_la_LIBADD = $(CPPUNIT_LIBS)
tests_libsupport_la_LDFLAGS = -static

TEST_LIBRARY_PATH = $(abs_top_builddir)/dat/.libs:$(abs_top_builddir)/provider/.libs
TEST_LINK_FLAGS = -no-install -Wl,--disable-new-dtags -Wl,-rpath,$(TEST_LIBRARY_PATH)

AM_TESTS_ENVIRONMENT = \
	LD_LIBRARY_PATH='$(TEST_LIBRARY_PATH)'$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}; \
	top_srcdir='$(abs_top_srcdir)'; top_builddir='$(abs_top_builddir)'; \
	export LD_LIBRARY_PATH top_srcdir top_builddir;

check_PROGRAMS += tests/support-samples
tests_support_samples_SOURCES = tests/support/samples.cpp
tests_support_samples_CPPFLAGS = $(AM_CPPFLAGS) $(CPPUNIT_CFLAGS)
tests_support_samples_LDADD = tests/libsupport.la
TESTS += tests/support/runner.sh
EXTRA_DIST += tests/support/runner.sh
