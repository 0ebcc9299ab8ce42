noinst_LTLIBRARIES += provider/libcore.la
provider_libcore_la_SOURCES = \
	provider/core/cookie.cpp provider/core/cookie.hpp \
	provider/core/counters.hpp \
	provider/core/event_queue.cpp provider/core/event_queue.hpp \
	provider/core/extension.hpp \
	provider/core/provider.hpp \
	provider/core/sys/address.cpp provider/core/sys/address.hpp \
	provider/core/sys/basics.cpp provider/core/sys/basics.hpp \
	provider/core/sys/descriptor.cpp provider/core/sys/descriptor.hpp \
	provider/core/sys/mapping.cpp provider/core/sys/mapping.hpp \
	provider/core/sys/reactor.cpp provider/core/sys/reactor.hpp \
	provider/core/sys/relaxed.hpp \
	provider/core/sys/spin_lock.cpp provider/core/sys/spin_lock.hpp \
	provider/core/sys/thread.cpp provider/core/sys/thread.hpp \
	provider/core/transport.cpp provider/core/transport.hpp \
	provider/core/work_queue.cpp provider/core/work_queue.hpp
