bin_PROGRAMS += dtest/datinfo/datinfo
dtest_datinfo_datinfo_SOURCES = \
	dtest/datinfo/adapters.cpp dtest/datinfo/adapters.hpp \
	dtest/datinfo/environment.cpp dtest/datinfo/environment.hpp \
	dtest/datinfo/host.cpp dtest/datinfo/host.hpp \
	dtest/datinfo/main.cpp \
	dtest/datinfo/report.hpp dtest/datinfo/report_json.cpp dtest/datinfo/report_text.cpp \
	dtest/datinfo/unicode.cpp dtest/datinfo/unicode.hpp
dtest_datinfo_datinfo_CPPFLAGS = $(AM_CPPFLAGS) $(JSON_CFLAGS)
dtest_datinfo_datinfo_LDADD = dtest/libtools.la dat/libcatalogue.la dat/libcommon.la \
	dat/libdat2.la -ldl

dist_man_MANS += man/datinfo.1 man/dat.conf.5
