noinst_LTLIBRARIES += provider/libextensions.la
provider_libextensions_la_CPPFLAGS = $(AM_CPPFLAGS) $(JSON_CFLAGS)
provider_libextensions_la_SOURCES = \
	extensions/ib.cpp extensions/ib.hpp \
	extensions/counters/calls.cpp extensions/counters/calls.hpp \
	extensions/counters/named.cpp extensions/counters/named.hpp \
	extensions/counters/numbered.cpp extensions/counters/numbered.hpp \
	extensions/dto/calls.hpp \
	extensions/dto/events.cpp extensions/dto/events.hpp \
	extensions/inspect/answers.cpp extensions/inspect/answers.hpp \
	extensions/inspect/inspector.cpp extensions/inspect/inspector.hpp \
	extensions/inspect/protocol.hpp \
	extensions/ud/calls.cpp extensions/ud/calls.hpp \
	extensions/ud/channel.cpp extensions/ud/channel.hpp \
	extensions/ud/handshake_service.cpp \
	extensions/ud/matching.cpp extensions/ud/matching.hpp \
	extensions/ud/matching_service.cpp \
	extensions/ud/message.cpp extensions/ud/message.hpp \
	extensions/ud/service.cpp extensions/ud/service.hpp
