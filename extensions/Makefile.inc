noinst_LTLIBRARIES += provider/libextensions.la
provider_libextensions_la_SOURCES = \
	extensions/dto.cpp extensions/dto.hpp \
	extensions/ib.cpp extensions/ib.hpp
