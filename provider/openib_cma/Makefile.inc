if HAVE_VERBS
noinst_LTLIBRARIES += provider/libcma.la
provider_libcma_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
provider_libcma_la_SOURCES = \
	provider/openib_cma/cm.cpp provider/openib_cma/cm.hpp \
	provider/openib_cma/cma_connection.cpp provider/openib_cma/cma_connection.hpp \
	provider/openib_cma/cma_resources.cpp provider/openib_cma/cma_resources.hpp \
	provider/openib_cma/datagram_port.cpp provider/openib_cma/datagram_port.hpp \
	provider/openib_cma/listener.cpp provider/openib_cma/listener.hpp \
	provider/openib_cma/locate.cpp provider/openib_cma/locate.hpp \
	provider/openib_cma/transport.cpp provider/openib_cma/transport.hpp \
	provider/openib_cma/wire.hpp

# These are for all three verbs providers. None links libdat2, so that uDAPL 2.1.10's registry can
# load them too. nodelete: a waiter that dat_ia_close released may still be returning through the
# library, and librdmacm would lose the devices that it keeps open.
VERBS_PROVIDER_LIBS = provider/libcma.la provider/libverbs.la provider/libextensions.la \
	provider/libcore.la dat/libcommon.la $(VERBS_LIBS)
VERBS_PROVIDER_FLAGS = -version-info 2:0:0 -Wl,-z,nodelete $(BIND_NOW)

lib_LTLIBRARIES += provider/libdaplofa.la
provider_libdaplofa_la_SOURCES = provider/openib_cma/provider.cpp
provider_libdaplofa_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
provider_libdaplofa_la_LIBADD = $(VERBS_PROVIDER_LIBS)
provider_libdaplofa_la_LDFLAGS = $(VERBS_PROVIDER_FLAGS) \
	-Wl,--version-script=$(srcdir)/provider/provider.map
EXTRA_provider_libdaplofa_la_DEPENDENCIES = provider/provider.map
endif

dist_man_MANS += man/man7/dapple-openib_cma.7
