if HAVE_VERBS
lib_LTLIBRARIES += provider/libdaploscm.la
provider_libdaploscm_la_SOURCES = \
	provider/openib_scm/provider.cpp \
	provider/openib_scm/transport.cpp provider/openib_scm/transport.hpp
provider_libdaploscm_la_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS)
provider_libdaploscm_la_LIBADD = provider/libhandshake.la $(VERBS_PROVIDER_LIBS)
provider_libdaploscm_la_LDFLAGS = $(VERBS_PROVIDER_FLAGS) \
	-Wl,--version-script=$(srcdir)/provider/openib_scm/provider.map
EXTRA_provider_libdaploscm_la_DEPENDENCIES = provider/openib_scm/provider.map
endif

EXTRA_DIST += provider/openib_scm/provider.map
dist_man_MANS += man/man7/dapple-openib_scm.7
