noinst_LTLIBRARIES += provider/libflow.la
provider_libflow_la_LIBADD = $(ISAL_LIBS) -ldl
provider_libflow_la_SOURCES = \
	provider/soft/flow/active_handshake.cpp \
	provider/soft/flow/connection_manager.cpp provider/soft/flow/connection_manager.hpp \
	provider/soft/flow/flow_carrier.cpp provider/soft/flow/flow_carrier.hpp \
	provider/soft/flow/flow_link.cpp provider/soft/flow/flow_link.hpp \
	provider/soft/flow/flow_socket.cpp provider/soft/flow/flow_socket.hpp \
	provider/soft/flow/handshake.hpp \
	provider/soft/flow/passive_handshake.cpp \
	provider/soft/flow/port.hpp \
	provider/soft/flow/rail.hpp \
	provider/soft/flow/rail_names.cpp provider/soft/flow/rail_names.hpp \
	provider/soft/flow/records.cpp provider/soft/flow/records.hpp \
	provider/soft/flow/setup.cpp provider/soft/flow/setup.hpp \
	provider/soft/flow/stack.cpp provider/soft/flow/stack.hpp \
	provider/soft/flow/ud_module.hpp \
	provider/soft/flow/udp_port.cpp provider/soft/flow/udp_port.hpp \
	provider/soft/flow/udp_socket.cpp provider/soft/flow/udp_socket.hpp \
	provider/soft/flow/protocol/estimators.hpp \
	provider/soft/flow/protocol/flow.cpp provider/soft/flow/protocol/flow.hpp \
	provider/soft/flow/protocol/flow_sending.cpp \
	provider/soft/flow/protocol/flow_timers.cpp \
	provider/soft/flow/protocol/packet.cpp provider/soft/flow/protocol/packet.hpp \
	provider/soft/flow/protocol/range_set.hpp \
	provider/soft/flow/protocol/stream_buffer.cpp provider/soft/flow/protocol/stream_buffer.hpp \
	provider/soft/flow/protocol/streams.hpp \
	provider/soft/flow/protocol/subflow.cpp provider/soft/flow/protocol/subflow.hpp
dist_man_MANS += man/man7/dapple-flow.7
