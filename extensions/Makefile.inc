noinst_LTLIBRARIES += provider/libextensions.la
provider_libextensions_la_SOURCES = \
	extensions/counters.cpp extensions/counters.hpp \
	extensions/counters_named.cpp extensions/counters_named.hpp \
	extensions/counters_numbered.cpp extensions/counters_numbered.hpp \
	extensions/dto.cpp extensions/dto.hpp \
	extensions/dto_calls.hpp \
	extensions/ib.cpp extensions/ib.hpp \
	extensions/ud.cpp extensions/ud.hpp \
	extensions/ud_channel.cpp extensions/ud_channel.hpp \
	extensions/ud_matching.cpp extensions/ud_matching.hpp \
	extensions/ud_message.cpp extensions/ud_message.hpp \
	extensions/ud_service.cpp
