noinst_LTLIBRARIES += provider/libcore.la
provider_libcore_la_SOURCES = \
	provider/core/abandoned.cpp provider/core/abandoned.hpp \
	provider/core/claim.cpp provider/core/claim.hpp \
	provider/core/cno.cpp provider/core/cno.hpp \
	provider/core/cr.cpp provider/core/cr.hpp \
	provider/core/endpoint.cpp provider/core/endpoint.hpp \
	provider/core/endpoint_connection.cpp \
	provider/core/endpoint_post.cpp provider/core/endpoint_post.hpp \
	provider/core/endpoint_report.cpp \
	provider/core/endpoint_stall.cpp \
	provider/core/evd.cpp provider/core/evd.hpp \
	provider/core/evd_take.hpp \
	provider/core/evd_wait.cpp \
	provider/core/ia.cpp provider/core/ia.hpp \
	provider/core/ia_attributes.cpp \
	provider/core/object.hpp \
	provider/core/open_adapters.cpp provider/core/open_adapters.hpp \
	provider/core/post.hpp \
	provider/core/service_point.cpp provider/core/service_point.hpp \
	provider/core/srq.cpp provider/core/srq.hpp \
	provider/core/calls/connection_calls.cpp \
	provider/core/calls/data_calls.hpp \
	provider/core/calls/endpoint_calls.cpp \
	provider/core/calls/entry.hpp \
	provider/core/calls/evd_calls.cpp \
	provider/core/calls/exports.cpp \
	provider/core/calls/ia_calls.cpp \
	provider/core/calls/ia_inherited.cpp \
	provider/core/calls/registrations.cpp provider/core/calls/registrations.hpp \
	provider/core/calls/tsan_calls.cpp \
	provider/core/memory/allocations.cpp provider/core/memory/allocations.hpp \
	provider/core/memory/lmr.cpp provider/core/memory/lmr.hpp \
	provider/core/memory/pz.cpp provider/core/memory/pz.hpp \
	provider/core/memory/rmr.cpp provider/core/memory/rmr.hpp \
	provider/core/spi/cookie.cpp provider/core/spi/cookie.hpp \
	provider/core/spi/cookie_pool.cpp provider/core/spi/cookie_pool.hpp \
	provider/core/spi/counters.hpp \
	provider/core/spi/datagram.hpp \
	provider/core/spi/event_queue.cpp provider/core/spi/event_queue.hpp \
	provider/core/spi/extension.hpp \
	provider/core/spi/fast_path.hpp \
	provider/core/spi/pending_handshakes.cpp provider/core/spi/pending_handshakes.hpp \
	provider/core/spi/provider.hpp \
	provider/core/spi/report.hpp \
	provider/core/spi/socket_listener.cpp provider/core/spi/socket_listener.hpp \
	provider/core/spi/tcp_socket.cpp provider/core/spi/tcp_socket.hpp \
	provider/core/spi/transport.cpp provider/core/spi/transport.hpp \
	provider/core/spi/work_queue.cpp provider/core/spi/work_queue.hpp \
	provider/core/sys/address.cpp provider/core/sys/address.hpp \
	provider/core/sys/address_names.cpp \
	provider/core/sys/basics.cpp provider/core/sys/basics.hpp \
	provider/core/sys/biased_lock.cpp provider/core/sys/biased_lock.hpp \
	provider/core/sys/control_wait.hpp \
	provider/core/sys/descriptor.cpp provider/core/sys/descriptor.hpp \
	provider/core/sys/fifo.hpp \
	provider/core/sys/index_entry.hpp \
	provider/core/sys/lock_rank.hpp \
	provider/core/sys/mapping.cpp provider/core/sys/mapping.hpp \
	provider/core/sys/memcheck.cpp provider/core/sys/memcheck.hpp \
	provider/core/sys/mutex.hpp \
	provider/core/sys/never_destroyed.hpp \
	provider/core/sys/port_range.cpp provider/core/sys/port_range.hpp \
	provider/core/sys/reactor.cpp provider/core/sys/reactor.hpp \
	provider/core/sys/relaxed.hpp \
	provider/core/sys/sleeper.cpp provider/core/sys/sleeper.hpp \
	provider/core/sys/spin_lock.cpp provider/core/sys/spin_lock.hpp \
	provider/core/sys/thread.cpp provider/core/sys/thread.hpp \
	provider/core/sys/timerfd.hpp \
	provider/core/sys/wire_fields.hpp
EXTRA_DIST += provider/provider.map
