if HAVE_VERBS
# The state machine is apart from the rest, because the tests run it without a device.
noinst_LTLIBRARIES += provider/libsessions.la
provider_libsessions_la_SOURCES = provider/openib_ucm/sessions.cpp provider/openib_ucm/sessions.hpp

lib_LTLIBRARIES += provider/libdaploucm.la
provider_libdaploucm_la_SOURCES = \
	provider/openib_ucm/message_queue.cpp provider/openib_ucm/message_queue.hpp \
	provider/openib_ucm/neighbours.cpp provider/openib_ucm/neighbours.hpp \
	provider/openib_ucm/provider.cpp \
	provider/openib_ucm/transport.cpp provider/openib_ucm/transport.hpp
provider_libdaploucm_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
provider_libdaploucm_la_LIBADD = \
	provider/libsessions.la provider/libhandshake.la $(VERBS_PROVIDER_LIBS)
provider_libdaploucm_la_LDFLAGS = $(VERBS_PROVIDER_FLAGS) \
	-Wl,--version-script=$(srcdir)/provider/openib_ucm/provider.map
EXTRA_provider_libdaploucm_la_DEPENDENCIES = provider/openib_ucm/provider.map
endif

EXTRA_DIST += provider/openib_ucm/provider.map
dist_man_MANS += man/man7/dapple-openib_ucm.7
