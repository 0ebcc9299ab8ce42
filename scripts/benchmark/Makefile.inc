# Built only for scripts/bench.
bench_programs = scripts/benchmark/calls scripts/benchmark/crowd scripts/benchmark/limits
EXTRA_PROGRAMS += $(bench_programs)
scripts_benchmark_calls_SOURCES = scripts/benchmark/calls.cpp
scripts_benchmark_calls_LDADD = dtest/libtools.la dat/libdat2.la
scripts_benchmark_crowd_SOURCES = scripts/benchmark/crowd.cpp scripts/benchmark/system.hpp
scripts_benchmark_crowd_LDADD = dtest/libtools.la dat/libdat2.la
scripts_benchmark_limits_SOURCES = \
	scripts/benchmark/limits.cpp \
	scripts/benchmark/socket_limits.cpp scripts/benchmark/socket_limits.hpp \
	scripts/benchmark/system.hpp \
	scripts/benchmark/timing.hpp
scripts_benchmark_limits_LDADD = dtest/libtools.la dat/libdat2.la

.PHONY: bench-programs
bench-programs: $(lib_LTLIBRARIES) dtest/datperf/datperf $(bench_programs)

EXTRA_DIST += scripts/bench \
	scripts/benchmark/cases.py \
	scripts/benchmark/count-calls.sh \
	scripts/benchmark/figures.py \
	scripts/benchmark/flows.py \
	scripts/benchmark/hosts.py \
	scripts/benchmark/in-lab.sh \
	scripts/benchmark/instructions.py \
	scripts/benchmark/main.py \
	scripts/benchmark/output.py \
	scripts/benchmark/peers.py \
	scripts/benchmark/processes.py \
	scripts/benchmark/programs.py \
	scripts/benchmark/progress.py \
	scripts/benchmark/scale.py \
	scripts/benchmark/speed.py \
	scripts/benchmark/verbs.py
