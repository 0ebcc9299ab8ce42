check_PROGRAMS += tests/behaviour-tests
TESTS += tests/behaviour-tests
tests_behaviour_tests_SOURCES = \
	tests/behaviour/progress.cpp \
	tests/behaviour/escalation.cpp \
	tests/behaviour/thread_policy.cpp \
	tests/behaviour/last_bytes.cpp \
	tests/behaviour/trapped_tail.cpp \
	tests/behaviour/order.cpp \
	tests/behaviour/late_receive.cpp \
	tests/behaviour/completion.cpp \
	tests/behaviour/outcome.cpp \
	tests/behaviour/disconnect.cpp \
	tests/behaviour/dead_peer.cpp \
	tests/behaviour/access.cpp \
	tests/behaviour/revocation.cpp \
	tests/behaviour/status.hpp \
	tests/behaviour/warm.cpp \
	tests/behaviour/fast_path.cpp \
	tests/behaviour/host.cpp \
	tests/behaviour/fork.cpp \
	tests/behaviour/allocator.cpp \
	tests/behaviour/extension.cpp \
	tests/behaviour/tracing.cpp \
	tests/behaviour/link_choice.cpp
tests_behaviour_tests_LDADD = tests/libsupport.la dat/libdat2.la
tests_behaviour_tests_LDFLAGS = $(TEST_LINK_FLAGS)
