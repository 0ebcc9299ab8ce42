include provider/soft/flow/Makefile.inc
include provider/soft/iwarp/Makefile.inc
include provider/soft/udp/Makefile.inc

noinst_LTLIBRARIES += provider/libsoft.la
provider_libsoft_la_SOURCES = \
	provider/soft/carrier.hpp \
	provider/soft/connection.cpp provider/soft/connection.hpp \
	provider/soft/connection_report.cpp \
	provider/soft/device.hpp \
	provider/soft/fast_path.hpp \
	provider/soft/frame.hpp \
	provider/soft/intrusive_list.hpp \
	provider/soft/link.hpp \
	provider/soft/sanitizer.hpp \
	provider/soft/soft_transport.cpp provider/soft/soft_transport.hpp \
	provider/soft/cm/dialer.cpp provider/soft/cm/dialer.hpp \
	provider/soft/cm/local_addresses.cpp provider/soft/cm/local_addresses.hpp \
	provider/soft/memory/area_probe.cpp provider/soft/memory/area_probe.hpp \
	provider/soft/memory/arena.cpp provider/soft/memory/arena.hpp \
	provider/soft/memory/block_pool.cpp provider/soft/memory/block_pool.hpp \
	provider/soft/memory/copy.cpp provider/soft/memory/copy.hpp \
	provider/soft/memory/keys.cpp provider/soft/memory/keys.hpp \
	provider/soft/memory/memory_file.cpp provider/soft/memory/memory_file.hpp \
	provider/soft/memory/memory_map.cpp provider/soft/memory/memory_map.hpp \
	provider/soft/memory/region.cpp provider/soft/memory/region.hpp \
	provider/soft/memory/region_cache.hpp \
	provider/soft/memory/sgl.cpp provider/soft/memory/sgl.hpp \
	provider/soft/progress/driver.cpp provider/soft/progress/driver.hpp \
	provider/soft/progress/driver_escalation.cpp \
	provider/soft/progress/driver_modes.cpp \
	provider/soft/progress/driver_wake_ups.cpp \
	provider/soft/progress/nudge.cpp provider/soft/progress/nudge.hpp \
	provider/soft/progress/policy.hpp \
	provider/soft/progress/poller.cpp provider/soft/progress/poller.hpp \
	provider/soft/progress/threads.cpp provider/soft/progress/threads.hpp \
	provider/soft/progress/watchdog.cpp provider/soft/progress/watchdog.hpp \
	provider/soft/qp/close_machine.hpp \
	provider/soft/qp/credit_request.hpp \
	provider/soft/qp/queue_pair.cpp provider/soft/qp/queue_pair.hpp \
	provider/soft/qp/requester.cpp provider/soft/qp/requester.hpp \
	provider/soft/qp/responder.cpp provider/soft/qp/responder.hpp \
	provider/soft/qp/shared_queue.cpp provider/soft/qp/shared_queue.hpp \
	provider/soft/qp/state.hpp \
	provider/soft/qp/unexpected_queue.hpp \
	provider/soft/shm/control_socket.cpp provider/soft/shm/control_socket.hpp \
	provider/soft/shm/direct_access.cpp provider/soft/shm/direct_access.hpp \
	provider/soft/shm/grant_table.cpp provider/soft/shm/grant_table.hpp \
	provider/soft/shm/guarded.cpp provider/soft/shm/guarded.hpp \
	provider/soft/shm/kernel_copy.hpp \
	provider/soft/shm/peer.cpp provider/soft/shm/peer.hpp \
	provider/soft/shm/records.hpp \
	provider/soft/shm/ring.cpp provider/soft/shm/ring.hpp \
	provider/soft/shm/segment.hpp \
	provider/soft/shm/shm_carrier.cpp provider/soft/shm/shm_carrier.hpp \
	provider/soft/shm/shm_link.cpp provider/soft/shm/shm_link.hpp \
	provider/soft/shm/split_copy.cpp provider/soft/shm/split_copy.hpp

lib_LTLIBRARIES += provider/libdaplsoft.la
provider_libdaplsoft_la_SOURCES = provider/soft/provider.cpp
provider_libdaplsoft_la_LIBADD = provider/libsoft.la provider/libflow.la provider/libiwarp.la \
	provider/libudp.la provider/libextensions.la provider/libcore.la dat/libcommon.la
# Never unloaded: a waiter that dat_ia_close has released may still be returning through it.
provider_libdaplsoft_la_LDFLAGS = -version-info 2:0:0 -Wl,-z,nodelete $(BIND_NOW) \
	-Wl,--version-script=$(top_srcdir)/provider/provider.map
EXTRA_provider_libdaplsoft_la_DEPENDENCIES = provider/provider.map
