if HAVE_VERBS
# libdaplsoft loads this by name, so a static archive would be of no use. Linking libverbs.la
# would bring in the whole core, so the few shared files are listed instead.
lib_LTLIBRARIES += provider/libdaplflowud.la
provider_libdaplflowud_la_SOURCES = \
	provider/soft/flow/ud/address_handles.cpp provider/soft/flow/ud/address_handles.hpp \
	provider/soft/flow/ud/queue_pair.cpp provider/soft/flow/ud/queue_pair.hpp \
	provider/soft/flow/ud/receive_ring.cpp provider/soft/flow/ud/receive_ring.hpp \
	provider/soft/flow/ud/send_ring.cpp provider/soft/flow/ud/send_ring.hpp \
	provider/soft/flow/ud/ud_port.cpp \
	provider/core/sys/descriptor.cpp provider/core/sys/mapping.cpp provider/core/sys/spin_lock.cpp \
	provider/verbs/device.cpp provider/verbs/device_list.cpp provider/verbs/quirks.cpp \
	provider/verbs/status_map.cpp
provider_libdaplflowud_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
provider_libdaplflowud_la_LIBTOOLFLAGS = --tag=disable-static
provider_libdaplflowud_la_LIBADD = dat/libcommon.la $(VERBS_LIBS)
provider_libdaplflowud_la_LDFLAGS = -version-info 2:0:0 -Wl,-z,nodelete $(BIND_NOW) \
	-Wl,--version-script=$(srcdir)/provider/soft/flow/ud/module.map
EXTRA_provider_libdaplflowud_la_DEPENDENCIES = provider/soft/flow/ud/module.map
endif

EXTRA_DIST += provider/soft/flow/ud/module.map
