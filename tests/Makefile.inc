if HAVE_CPPUNIT
include tests/support/Makefile.inc
include tests/unit/Makefile.inc
include tests/engine/Makefile.inc
include tests/flow/Makefile.inc
include tests/registry/Makefile.inc
include tests/compat/Makefile.inc
include tests/behaviour/Makefile.inc
include tests/api/Makefile.inc
include tests/iwarp/Makefile.inc
include tests/verbs/Makefile.inc
include tests/datagram/Makefile.inc
include tests/sites/Makefile.inc
include tests/managers/Makefile.inc
include tests/rails/Makefile.inc
include tests/faults/Makefile.inc
include tests/inspect/Makefile.inc
include tests/installed/Makefile.inc
include tests/isolation/Makefile.inc
include tests/perf/Makefile.inc
include tests/tools/Makefile.inc
include tests/interop/Makefile.inc
else
check-local:
	@echo "make check needs CppUnit: install libcppunit-dev and run configure again" >&2; exit 1
endif
