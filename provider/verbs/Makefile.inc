# The verbs transport without a connection manager. It must not use librdmacm.
if HAVE_VERBS
noinst_LTLIBRARIES += provider/libverbs.la
provider_libverbs_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
provider_libverbs_la_SOURCES = \
	provider/verbs/async_events.cpp provider/verbs/async_events.hpp \
	provider/verbs/completions.cpp provider/verbs/completions.hpp \
	provider/verbs/connection.cpp provider/verbs/connection.hpp \
	provider/verbs/connection_report.cpp \
	provider/verbs/cq_sizing.cpp \
	provider/verbs/device.cpp provider/verbs/device.hpp \
	provider/verbs/device_list.cpp provider/verbs/device_list.hpp \
	provider/verbs/fast_path.hpp \
	provider/verbs/fork_safe_handle.hpp \
	provider/verbs/handles.hpp \
	provider/verbs/ia_resources.hpp \
	provider/verbs/keepalive.cpp provider/verbs/keepalive.hpp \
	provider/verbs/memory.cpp provider/verbs/memory.hpp \
	provider/verbs/path.cpp provider/verbs/path.hpp \
	provider/verbs/quirks.cpp provider/verbs/quirks.hpp \
	provider/verbs/status_map.cpp provider/verbs/status_map.hpp \
	provider/verbs/transport.hpp \
	provider/verbs/window.cpp provider/verbs/window.hpp \
	provider/verbs/wr_context.hpp \
	provider/verbs/queues/datagram_queues.cpp provider/verbs/queues/datagram_queues.hpp \
	provider/verbs/queues/device_queue.cpp provider/verbs/queues/device_queue.hpp \
	provider/verbs/queues/flush_wait.hpp \
	provider/verbs/queues/health.hpp \
	provider/verbs/queues/posted_ring.hpp \
	provider/verbs/queues/queue_pair.cpp provider/verbs/queues/queue_pair.hpp \
	provider/verbs/queues/receive_queue.cpp provider/verbs/queues/receive_queue.hpp \
	provider/verbs/queues/request_queue.cpp provider/verbs/queues/request_queue.hpp \
	provider/verbs/queues/shared_receive_queue.cpp \
	provider/verbs/queues/shared_receive_queue.hpp
endif
