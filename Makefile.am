ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -I$(top_srcdir) -I$(top_srcdir)/dat/include -DDAT_EXTENSIONS
AM_CFLAGS = -std=c99 $(WARNING_FLAGS)
# Packing neighbouring counters into vectors costs the data path instructions and stalled loads.
AM_CXXFLAGS = -std=c++20 -pthread -fvisibility=hidden -fvisibility-inlines-hidden \
	-fno-tree-slp-vectorize $(WARNING_FLAGS)

# Binding a symbol at its first call would take several KiB of the calling thread's stack.
BIND_NOW = -Wl,-z,now

# Each directory's Makefile.inc adds to these.
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
noinst_HEADERS =
dist_man_MANS =
TESTS =
CLEANFILES = $(EXTRA_PROGRAMS)
EXTRA_DIST = LICENSE README.md .ci debian docs

include dat/common/Makefile.inc
include dat/Makefile.inc
include provider/core/Makefile.inc
include extensions/Makefile.inc
include provider/soft/Makefile.inc
include provider/verbs/Makefile.inc
include provider/openib_cma/Makefile.inc
include provider/openib_common/Makefile.inc
include provider/openib_scm/Makefile.inc
include provider/openib_ucm/Makefile.inc
include provider/soft/flow/ud/Makefile.inc
include dtest/Makefile.inc
include dtest/datinfo/Makefile.inc
include dtest/datperf/Makefile.inc
include examples/Makefile.inc
include man/Makefile.inc
include scripts/Makefile.inc
include tests/Makefile.inc

# For scripts/test, which runs the programs itself.
.PHONY: check-programs
check-programs: $(check_LTLIBRARIES) $(check_PROGRAMS)
print-%:
	@:$(info $($*))
