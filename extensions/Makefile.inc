noinst_LTLIBRARIES += provider/libextensions.la
provider_libextensions_la_SOURCES = \
	extensions/counters.cpp extensions/counters.hpp \
	extensions/counters_named.cpp extensions/counters_named.hpp \
	extensions/counters_numbered.cpp extensions/counters_numbered.hpp \
	extensions/dto.cpp extensions/dto.hpp \
	extensions/ib.cpp extensions/ib.hpp
