noinst_LTLIBRARIES += dtest/libtools.la
dtest_libtools_la_SOURCES = \
	dtest/common/channel.cpp dtest/common/channel.hpp \
	dtest/common/command.cpp dtest/common/command.hpp \
	dtest/common/bootstrap.cpp dtest/common/bootstrap.hpp \
	dtest/common/pattern.cpp dtest/common/pattern.hpp

bin_PROGRAMS += dtest/dtest dtest/dtestx
dtest_dtest_SOURCES = \
	dtest/basic/link.cpp dtest/basic/link.hpp \
	dtest/basic/main.cpp \
	dtest/basic/options.cpp dtest/basic/options.hpp \
	dtest/basic/transfers.cpp dtest/basic/transfers.hpp
dtest_dtest_LDADD = dtest/libtools.la dat/libdat2.la
dtest_dtestx_SOURCES = \
	dtest/extended/connected.cpp \
	dtest/extended/counters.cpp \
	dtest/extended/datagram.cpp \
	dtest/extended/main.cpp \
	dtest/extended/tests.hpp
dtest_dtestx_LDADD = dtest/libtools.la dat/libdat2.la

dist_man_MANS += man/man1/dtest.1 man/man1/dtestx.1
EXTRA_DIST += docs/programming.md
