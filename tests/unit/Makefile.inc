check_PROGRAMS += tests/unit-tests
TESTS += tests/unit-tests
tests_unit_tests_SOURCES = \
	tests/unit/biased_lock_test.cpp \
	tests/unit/close_machine_test.cpp \
	tests/unit/copy_test.cpp \
	tests/unit/damaged_ring_test.cpp \
	tests/unit/fork_guard_test.cpp \
	tests/unit/keys_test.cpp \
	tests/unit/lock_rank_test.cpp \
	tests/unit/wrap_test.cpp
tests_unit_tests_LDADD = tests/libsupport.la provider/libsoft.la provider/libcore.la \
	dat/libcommon.la dat/libdat2.la
tests_unit_tests_LDFLAGS = $(TEST_LINK_FLAGS)

EXTRA_PROGRAMS += tests/unit/shm_record_fuzzer
tests_unit_shm_record_fuzzer_SOURCES = tests/unit/shm_record_fuzzer.cpp
tests_unit_shm_record_fuzzer_LDADD = provider/libsoft.la provider/libcore.la dat/libcommon.la
tests_unit_shm_record_fuzzer_LDFLAGS = -fsanitize=fuzzer

EXTRA_DIST += tests/unit/biased_lock.pml tests/unit/placed_send.pml tests/unit/progress.pml \
	tests/unit/retraction.pml tests/unit/revocation.pml tests/unit/split_copy.pml
