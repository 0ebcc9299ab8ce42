include provider/soft/iwarp/Makefile.inc
include provider/soft/udp/Makefile.inc

noinst_LTLIBRARIES += provider/libsoft.la
provider_libsoft_la_SOURCES = \
	provider/soft/connection.cpp provider/soft/connection.hpp \
	provider/soft/connection_progress.cpp \
	provider/soft/connection_traffic.cpp \
	provider/soft/context.hpp \
	provider/soft/express.hpp \
	provider/soft/lease.hpp \
	provider/soft/link.hpp \
	provider/soft/roster.hpp \
	provider/soft/sanitizer.hpp \
	provider/soft/soft_transport.cpp provider/soft/soft_transport.hpp \
	provider/soft/source.cpp provider/soft/source.hpp \
	provider/soft/stash.hpp \
	provider/soft/stragglers.hpp \
	provider/soft/warden.cpp provider/soft/warden.hpp \
	provider/soft/cm/dialer.cpp provider/soft/cm/dialer.hpp \
	provider/soft/cm/listener.cpp provider/soft/cm/listener.hpp \
	provider/soft/cm/pending_handshakes.cpp provider/soft/cm/pending_handshakes.hpp \
	provider/soft/memory/arena.cpp provider/soft/memory/arena.hpp \
	provider/soft/memory/copy.cpp provider/soft/memory/copy.hpp \
	provider/soft/memory/keys.cpp provider/soft/memory/keys.hpp \
	provider/soft/memory/memory_file.cpp provider/soft/memory/memory_file.hpp \
	provider/soft/memory/memory_map.cpp provider/soft/memory/memory_map.hpp \
	provider/soft/memory/region.cpp provider/soft/memory/region.hpp \
	provider/soft/qp/close_machine.hpp \
	provider/soft/qp/requester.cpp provider/soft/qp/requester.hpp \
	provider/soft/qp/responder.cpp provider/soft/qp/responder.hpp \
	provider/soft/qp/shared_queue.cpp provider/soft/qp/shared_queue.hpp \
	provider/soft/shm/control_socket.cpp provider/soft/shm/control_socket.hpp \
	provider/soft/shm/granter.cpp provider/soft/shm/granter.hpp \
	provider/soft/shm/peer.cpp provider/soft/shm/peer.hpp \
	provider/soft/shm/placer.cpp provider/soft/shm/placer.hpp \
	provider/soft/shm/ring.cpp provider/soft/shm/ring.hpp \
	provider/soft/shm/segment.hpp \
	provider/soft/shm/shm_kind.cpp provider/soft/shm/shm_kind.hpp \
	provider/soft/shm/shm_link.cpp provider/soft/shm/shm_link.hpp \
	provider/soft/shm/short.hpp \
	provider/soft/shm/splitter.cpp provider/soft/shm/splitter.hpp

lib_LTLIBRARIES += provider/libdaplsoft.la
provider_libdaplsoft_la_SOURCES = provider/soft/provider.cpp
provider_libdaplsoft_la_LIBADD = provider/libsoft.la provider/libiwarp.la provider/libudp.la \
	provider/libextensions.la provider/libcore.la dat/libcommon.la
# Never unloaded: a waiter that dat_ia_close has released may still be returning through it.
provider_libdaplsoft_la_LDFLAGS = -version-info 2:0:0 -Wl,-z,nodelete $(BIND_NOW) \
	-Wl,--version-script=$(top_srcdir)/provider/provider.map
EXTRA_provider_libdaplsoft_la_DEPENDENCIES = provider/provider.map
