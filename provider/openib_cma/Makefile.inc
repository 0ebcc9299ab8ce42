if HAVE_VERBS
# It does not link libdat2, so that uDAPL 2.1.10's registry can load it too.
# nodelete: a waiter that dat_ia_close released may still be returning through it, and librdmacm
# would lose the devices that it keeps open.
lib_LTLIBRARIES += provider/libdaplofa.la
provider_libdaplofa_la_SOURCES = \
	provider/openib_cma/cm.cpp provider/openib_cma/cm.hpp \
	provider/openib_cma/cma_connection.cpp provider/openib_cma/cma_connection.hpp \
	provider/openib_cma/cma_resources.cpp provider/openib_cma/cma_resources.hpp \
	provider/openib_cma/datagram_port.cpp provider/openib_cma/datagram_port.hpp \
	provider/openib_cma/listener.cpp provider/openib_cma/listener.hpp \
	provider/openib_cma/locate.cpp provider/openib_cma/locate.hpp \
	provider/openib_cma/provider.cpp \
	provider/openib_cma/transport.cpp provider/openib_cma/transport.hpp \
	provider/openib_cma/wire.hpp
provider_libdaplofa_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
provider_libdaplofa_la_LIBADD = \
	provider/libverbs.la provider/libextensions.la provider/libcore.la dat/libcommon.la $(VERBS_LIBS)
provider_libdaplofa_la_LDFLAGS = -version-info 2:0:0 -Wl,-z,nodelete $(BIND_NOW) \
	-Wl,--version-script=$(srcdir)/provider/provider.map
EXTRA_provider_libdaplofa_la_DEPENDENCIES = provider/provider.map
endif

dist_man_MANS += man/dapple-openib_cma.7
