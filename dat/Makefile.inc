dat2includedir = $(includedir)/dat2
dat2include_HEADERS = \
	dat/include/dat2/dapple.h \
	dat/include/dat2/dat.h \
	dat/include/dat2/dat_error.h \
	dat/include/dat2/dat_ib_extensions.h \
	dat/include/dat2/dat_platform_specific.h \
	dat/include/dat2/dat_redirection.h \
	dat/include/dat2/dat_registry.h \
	dat/include/dat2/dat_vendor_specific.h \
	dat/include/dat2/udat.h \
	dat/include/dat2/udat_config.h \
	dat/include/dat2/udat_redirection.h \
	dat/include/dat2/udat_vendor_specific.h

# The C++ API.
dat2include_HEADERS += dat/include/dat2/dat.hpp
dat2cxxdir = $(dat2includedir)/cxx
dat2cxx_HEADERS = \
	dat/include/dat2/cxx/adapter.hpp \
	dat/include/dat2/cxx/dispatcher.hpp \
	dat/include/dat2/cxx/endpoint.hpp \
	dat/include/dat2/cxx/error.hpp \
	dat/include/dat2/cxx/event.hpp \
	dat/include/dat2/cxx/handle.hpp \
	dat/include/dat2/cxx/memory.hpp

# What the registry knows without loading a provider. datinfo links it too.
noinst_LTLIBRARIES += dat/libcatalogue.la
dat_libcatalogue_la_CPPFLAGS = $(AM_CPPFLAGS) -DDAPPLE_SYSCONFDIR='"$(sysconfdir)"'
dat_libcatalogue_la_SOURCES = \
	dat/registry/builtin.cpp dat/registry/builtin.hpp \
	dat/registry/catalogue.cpp dat/registry/catalogue.hpp \
	dat/registry/dat_conf.cpp dat/registry/dat_conf.hpp \
	dat/registry/dat_conf_fields.cpp dat/registry/dat_conf_fields.hpp \
	dat/registry/devices.cpp dat/registry/devices.hpp \
	dat/registry/files.cpp dat/registry/files.hpp

lib_LTLIBRARIES += dat/libdat2.la
dat_libdat2_la_SOURCES = \
	dat/registry/adapters.cpp dat/registry/adapters.hpp \
	dat/registry/configuration.cpp dat/registry/configuration.hpp \
	dat/registry/failures.cpp dat/registry/failures.hpp \
	dat/registry/handles.cpp dat/registry/handles.hpp \
	dat/registry/library.cpp dat/registry/library.hpp \
	dat/registry/locks.cpp dat/registry/locks.hpp \
	dat/registry/log_callback.cpp \
	dat/registry/provider_calls.cpp \
	dat/registry/providers.cpp dat/registry/providers.hpp \
	dat/registry/registry_calls.cpp \
	dat/registry/strerror.cpp \
	dat/registry/wrapper_calls.cpp
dat_libdat2_la_LIBADD = dat/libcatalogue.la dat/libcommon.la -ldl
# nodelete: the registry's state lasts as long as the process, so dlclose has nothing to leak.
dat_libdat2_la_LDFLAGS = -version-info 2:0:0 -Wl,-z,nodelete $(BIND_NOW) \
	-Wl,--version-script=$(srcdir)/dat/registry/libdat2.map
EXTRA_dat_libdat2_la_DEPENDENCIES = dat/registry/libdat2.map
EXTRA_DIST += dat/registry/libdat2.map

# uDAPL installs a libdat2.a, which a static link would take if there were none here. This one is
# made from the shared library's objects. It too loads the providers with dlopen. It waits for
# the shared library, whose link deletes the files that libtool unpacks for this one.
execarchivedir = $(libdir)
execarchive_DATA = dat/libdat2.a
dat/libdat2.a: $(dat_libdat2_la_OBJECTS) dat/libcatalogue.la dat/libcommon.la | dat/libdat2.la
	$(AM_V_GEN)rm -f $@ && $(LIBTOOL) --quiet --tag=CXX --mode=link $(CXX) -o $@ $^
CLEANFILES += dat/libdat2.a

# DAT 1.2 is adapted in its headers, so -ldat is another name for -ldat2.
dat12includedir = $(includedir)/dat
dat12include_HEADERS = dat/include/dat/dat.h dat/include/dat/dat_convert.h dat/include/dat/udat.h

install-exec-hook:
	ln -sf libdat2.so '$(DESTDIR)$(libdir)/libdat.so'
	ln -sf libdat2.a '$(DESTDIR)$(libdir)/libdat.a'
uninstall-hook:
	rm -f '$(DESTDIR)$(libdir)/libdat.so' '$(DESTDIR)$(libdir)/libdat.a'

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = dat/dat2.pc dat/dat.pc
# The run path is left out in the system's own directories. Anywhere else, a program without one
# would fail to start or load uDAPL's library.
$(pkgconfig_DATA): $(srcdir)/dat/dat2.pc.in $(srcdir)/dat/dat.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) dat && case '$(libdir)' in \
		/lib | /lib64 | /usr/lib | /usr/lib64 | /usr/lib/*-linux-* ) edit='s| -Wl,-rpath,[^ ]*||' ;; \
		*) edit= ;; \
	esac && sed -e "$$edit" -e 's|@''prefix@|$(prefix)|' -e 's|@''libdir@|$(libdir)|' \
		-e 's|@''includedir@|$(includedir)|' -e 's|@''VERSION@|$(VERSION)|' \
		'$(srcdir)/$@.in' >$@
EXTRA_DIST += dat/dat2.pc.in dat/dat.pc.in
CLEANFILES += $(pkgconfig_DATA)

# Documentation only: installing never writes a dat.conf.
samplesdir = $(docdir)/examples
dist_samples_DATA = dat/dat.conf.sample
