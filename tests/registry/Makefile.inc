# -rpath makes libtool build a shared library, though this one is never installed.
check_LTLIBRARIES += tests/registry/libtestprovider.la
tests_registry_libtestprovider_la_SOURCES = \
	tests/registry/test_provider.cpp tests/registry/test_provider.hpp
# An unoptimised build would export a unique symbol of libstdc++, and so could not be unloaded.
tests_registry_libtestprovider_la_LDFLAGS = -module -avoid-version -rpath /nowhere \
	-Wl,--version-script=$(top_srcdir)/tests/registry/test_provider.map
EXTRA_DIST += tests/registry/test_provider.map

check_PROGRAMS += tests/registry-tests
tests_registry_tests_SOURCES = \
	tests/registry/catalogue.cpp \
	tests/registry/dat_conf.cpp \
	tests/registry/dispatch.cpp \
	tests/registry/handles.cpp \
	tests/registry/opening.cpp \
	tests/registry/probing.cpp \
	tests/registry/site.cpp tests/registry/site.hpp
tests_registry_tests_LDADD = tests/libsupport.la dat/libcatalogue.la dat/libcommon.la \
	dat/libdat2.la -ldl
tests_registry_tests_LDFLAGS = $(TEST_LINK_FLAGS)
EXTRA_tests_registry_tests_DEPENDENCIES = tests/registry/libtestprovider.la

check_PROGRAMS += tests/registry/plugin-host
tests_registry_plugin_host_SOURCES = tests/registry/plugin_host.cpp
tests_registry_plugin_host_LDADD = -ldl

# Linked as C++, which brings a sanitizer's runtime if the libraries were built with one.
check_PROGRAMS += tests/dat12-tests
tests_dat12_tests_SOURCES = tests/registry/dat12.c
tests_dat12_tests_LDADD = dat/libdat2.la
tests_dat12_tests_LINK = $(CXXLINK) $(TEST_LINK_FLAGS)

registry_test_scripts = \
	tests/registry/datinfo.sh \
	tests/registry/headers.sh \
	tests/registry/loading.sh
TESTS += tests/registry-tests tests/dat12-tests $(registry_test_scripts)
EXTRA_DIST += $(registry_test_scripts) tests/registry/checks.sh tests/registry/macros.c

EXTRA_PROGRAMS += tests/registry/dat_conf_fuzzer
tests_registry_dat_conf_fuzzer_SOURCES = tests/registry/dat_conf_fuzzer.cpp
tests_registry_dat_conf_fuzzer_LDADD = dat/libcatalogue.la
tests_registry_dat_conf_fuzzer_LDFLAGS = -fsanitize=fuzzer
EXTRA_DIST += tests/registry/dat_conf_corpus
