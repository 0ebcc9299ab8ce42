bin_PROGRAMS += dtest/datinfo/datinfo
dtest_datinfo_datinfo_SOURCES = \
	dtest/datinfo/adapters.cpp dtest/datinfo/adapters.hpp \
	dtest/datinfo/environment.cpp dtest/datinfo/environment.hpp \
	dtest/datinfo/failures.cpp dtest/datinfo/failures.hpp \
	dtest/datinfo/host.cpp dtest/datinfo/host.hpp \
	dtest/datinfo/inspect.cpp dtest/datinfo/inspect.hpp \
	dtest/datinfo/inspect_text.cpp dtest/datinfo/inspect_text.hpp \
	dtest/datinfo/main.cpp \
	dtest/datinfo/processes.cpp dtest/datinfo/processes.hpp \
	dtest/datinfo/remote_ia.cpp dtest/datinfo/remote_ia.hpp \
	dtest/datinfo/report.hpp dtest/datinfo/report_json.cpp dtest/datinfo/report_text.cpp \
	dtest/datinfo/unicode.cpp dtest/datinfo/unicode.hpp
dtest_datinfo_datinfo_CPPFLAGS = $(AM_CPPFLAGS) $(JSON_CFLAGS)
dtest_datinfo_datinfo_LDADD = dtest/libtools.la dat/libcatalogue.la dat/libcommon.la \
	dat/libdat2.la -ldl

dist_man_MANS += man/man1/datinfo.1 man/man5/dat.conf.5
