bin_PROGRAMS += dtest/datperf/datperf
dtest_datperf_datperf_SOURCES = \
	dtest/datperf/busy.cpp dtest/datperf/busy.hpp \
	dtest/datperf/costs.cpp dtest/datperf/costs.hpp \
	dtest/datperf/main.cpp \
	dtest/datperf/options.cpp dtest/datperf/options.hpp \
	dtest/datperf/plan.cpp dtest/datperf/plan.hpp \
	dtest/datperf/random_mix.cpp dtest/datperf/random_mix.hpp \
	dtest/datperf/report.cpp dtest/datperf/report.hpp \
	dtest/datperf/rhythm_endpoint.cpp dtest/datperf/rhythm_endpoint.hpp \
	dtest/datperf/rhythm_plan.hpp \
	dtest/datperf/rhythms.cpp dtest/datperf/rhythms.hpp \
	dtest/datperf/session.cpp dtest/datperf/session.hpp \
	dtest/datperf/shared_state.hpp \
	dtest/datperf/touch.hpp \
	dtest/datperf/traffic.cpp dtest/datperf/traffic.hpp \
	dtest/datperf/work_queue.hpp
dtest_datperf_datperf_LDADD = dtest/libtools.la dat/libdat2.la
dist_man_MANS += man/man1/datperf.1

include scripts/benchmark/Makefile.inc
