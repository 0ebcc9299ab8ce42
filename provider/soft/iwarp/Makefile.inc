noinst_LTLIBRARIES += provider/libiwarp.la
provider_libiwarp_la_LIBADD = $(ISAL_LIBS)
provider_libiwarp_la_SOURCES = \
	provider/soft/iwarp/linger.cpp provider/soft/iwarp/linger.hpp \
	provider/soft/iwarp/liveness.cpp provider/soft/iwarp/liveness.hpp \
	provider/soft/iwarp/log_text.hpp \
	provider/soft/iwarp/mpa.cpp provider/soft/iwarp/mpa.hpp \
	provider/soft/iwarp/open_requests.hpp \
	provider/soft/iwarp/parser.cpp provider/soft/iwarp/parser.hpp \
	provider/soft/iwarp/parser_checks.cpp \
	provider/soft/iwarp/receiver.cpp provider/soft/iwarp/receiver.hpp \
	provider/soft/iwarp/send_buffer.cpp provider/soft/iwarp/send_buffer.hpp \
	provider/soft/iwarp/socket.cpp provider/soft/iwarp/socket.hpp \
	provider/soft/iwarp/tcp_carrier.cpp provider/soft/iwarp/tcp_carrier.hpp \
	provider/soft/iwarp/tcp_handshake.cpp \
	provider/soft/iwarp/tcp_link.cpp provider/soft/iwarp/tcp_link.hpp \
	provider/soft/iwarp/tcp_report.cpp \
	provider/soft/iwarp/terminate.cpp provider/soft/iwarp/terminate.hpp \
	provider/soft/iwarp/transmitter.cpp provider/soft/iwarp/transmitter.hpp \
	provider/soft/iwarp/wire.cpp provider/soft/iwarp/wire.hpp

dist_man_MANS += man/man7/dapple-iwarp.7
