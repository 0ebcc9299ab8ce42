if HAVE_VERBS
noinst_LTLIBRARIES += provider/libverbs.la
provider_libverbs_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
provider_libverbs_la_LIBADD = $(VERBS_LIBS)
provider_libverbs_la_SOURCES = \
	provider/openib_cma/async_events.cpp provider/openib_cma/async_events.hpp \
	provider/openib_cma/cm.cpp provider/openib_cma/cm.hpp \
	provider/openib_cma/completion_room.cpp \
	provider/openib_cma/completions.cpp provider/openib_cma/completions.hpp \
	provider/openib_cma/connection.cpp provider/openib_cma/connection.hpp \
	provider/openib_cma/datagram_port.cpp provider/openib_cma/datagram_port.hpp \
	provider/openib_cma/datagram_queues.cpp provider/openib_cma/datagram_queues.hpp \
	provider/openib_cma/device.cpp provider/openib_cma/device.hpp \
	provider/openib_cma/disconnection.cpp \
	provider/openib_cma/handles.hpp \
	provider/openib_cma/health.hpp \
	provider/openib_cma/keepalive.cpp provider/openib_cma/keepalive.hpp \
	provider/openib_cma/listener.cpp provider/openib_cma/listener.hpp \
	provider/openib_cma/locate.cpp provider/openib_cma/locate.hpp \
	provider/openib_cma/memory.cpp provider/openib_cma/memory.hpp \
	provider/openib_cma/nic.cpp provider/openib_cma/nic.hpp \
	provider/openib_cma/opened.hpp \
	provider/openib_cma/posted_ring.hpp \
	provider/openib_cma/queue_pair.cpp provider/openib_cma/queue_pair.hpp \
	provider/openib_cma/receive_queue.cpp provider/openib_cma/receive_queue.hpp \
	provider/openib_cma/request_queue.cpp provider/openib_cma/request_queue.hpp \
	provider/openib_cma/shared_receives.cpp provider/openib_cma/shared_receives.hpp \
	provider/openib_cma/fast_path.hpp \
	provider/openib_cma/status_map.cpp provider/openib_cma/status_map.hpp \
	provider/openib_cma/ticket.hpp \
	provider/openib_cma/transport.cpp provider/openib_cma/transport.hpp \
	provider/openib_cma/window.cpp provider/openib_cma/window.hpp \
	provider/openib_cma/wire.hpp

# It does not link libdat2, so that uDAPL 2.1.10's registry can load it too.
# nodelete: a waiter that dat_ia_close released may still be returning through it, and librdmacm
# would lose the devices that it keeps open.
lib_LTLIBRARIES += provider/libdaplofa.la
provider_libdaplofa_la_SOURCES = provider/openib_cma/provider.cpp
provider_libdaplofa_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
provider_libdaplofa_la_LIBADD = \
	provider/libverbs.la provider/libextensions.la provider/libcore.la dat/libcommon.la
provider_libdaplofa_la_LDFLAGS = -version-info 2:0:0 -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/provider/provider.map
EXTRA_provider_libdaplofa_la_DEPENDENCIES = provider/provider.map
endif

dist_man_MANS += man/dapple-openib_cma.7
