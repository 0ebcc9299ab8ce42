# What the scm and ucm connection managers share.
if HAVE_VERBS
noinst_LTLIBRARIES += provider/libhandshake.la
provider_libhandshake_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
provider_libhandshake_la_SOURCES = \
	provider/openib_common/connection.cpp provider/openib_common/connection.hpp \
	provider/openib_common/handshake.hpp \
	provider/openib_common/message.cpp provider/openib_common/message.hpp \
	provider/openib_common/port.cpp provider/openib_common/port.hpp \
	provider/openib_common/resolution.cpp provider/openib_common/resolution.hpp \
	provider/openib_common/sockets.cpp provider/openib_common/sockets.hpp \
	provider/openib_common/transport.cpp provider/openib_common/transport.hpp
endif
