noinst_LTLIBRARIES += provider/libcore.la
provider_libcore_la_SOURCES = \
	provider/core/allocations.cpp provider/core/allocations.hpp \
	provider/core/cno.cpp provider/core/cno.hpp \
	provider/core/connection_calls.cpp \
	provider/core/cookie.cpp provider/core/cookie.hpp \
	provider/core/cookie_pool.cpp provider/core/cookie_pool.hpp \
	provider/core/counters.hpp \
	provider/core/cr.cpp provider/core/cr.hpp \
	provider/core/data_calls.hpp \
	provider/core/datagram.hpp \
	provider/core/endpoint.cpp provider/core/endpoint.hpp \
	provider/core/endpoint_calls.cpp \
	provider/core/endpoint_connection.cpp \
	provider/core/endpoint_post.cpp provider/core/endpoint_post.hpp \
	provider/core/entry.hpp \
	provider/core/evd.cpp provider/core/evd.hpp \
	provider/core/evd_calls.cpp \
	provider/core/evd_take.hpp \
	provider/core/evd_wait.cpp \
	provider/core/event_queue.cpp provider/core/event_queue.hpp \
	provider/core/exports.cpp \
	provider/core/express.hpp \
	provider/core/extension.hpp \
	provider/core/ia.cpp provider/core/ia.hpp \
	provider/core/ia_attributes.cpp \
	provider/core/ia_calls.cpp \
	provider/core/ia_inherited.cpp \
	provider/core/index_entry.hpp \
	provider/core/lmr.cpp provider/core/lmr.hpp \
	provider/core/object.hpp \
	provider/core/open_adapters.cpp provider/core/open_adapters.hpp \
	provider/core/post.hpp \
	provider/core/provider.hpp \
	provider/core/pz.cpp provider/core/pz.hpp \
	provider/core/registrations.cpp provider/core/registrations.hpp \
	provider/core/rmr.cpp provider/core/rmr.hpp \
	provider/core/service_point.cpp provider/core/service_point.hpp \
	provider/core/sleeper.cpp provider/core/sleeper.hpp \
	provider/core/srq.cpp provider/core/srq.hpp \
	provider/core/sys/address.cpp provider/core/sys/address.hpp \
	provider/core/sys/basics.cpp provider/core/sys/basics.hpp \
	provider/core/sys/biased_lock.cpp provider/core/sys/biased_lock.hpp \
	provider/core/sys/descriptor.cpp provider/core/sys/descriptor.hpp \
	provider/core/sys/fifo.hpp \
	provider/core/sys/immortal.hpp \
	provider/core/sys/mapping.cpp provider/core/sys/mapping.hpp \
	provider/core/sys/reactor.cpp provider/core/sys/reactor.hpp \
	provider/core/sys/relaxed.hpp \
	provider/core/sys/spin_lock.cpp provider/core/sys/spin_lock.hpp \
	provider/core/sys/thread.cpp provider/core/sys/thread.hpp \
	provider/core/sys/wire_fields.hpp \
	provider/core/transport.cpp provider/core/transport.hpp \
	provider/core/work_queue.cpp provider/core/work_queue.hpp
EXTRA_DIST += provider/provider.map
