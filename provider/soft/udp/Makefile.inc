noinst_LTLIBRARIES += provider/libudp.la
provider_libudp_la_SOURCES = \
	provider/soft/udp/port_mapper.cpp provider/soft/udp/port_mapper.hpp \
	provider/soft/udp/packet.cpp provider/soft/udp/packet.hpp \
	provider/soft/udp/queues.cpp provider/soft/udp/queues.hpp \
	provider/soft/udp/socket.cpp provider/soft/udp/socket.hpp \
	provider/soft/udp/udp_port.cpp provider/soft/udp/udp_port.hpp
