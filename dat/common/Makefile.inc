noinst_LTLIBRARIES += dat/libcommon.la
dat_libcommon_la_SOURCES = \
	dat/common/log.cpp dat/common/log.hpp \
	dat/common/log_repeats.cpp dat/common/log_repeats.hpp \
	dat/common/sanitizers.hpp \
	dat/common/settings.cpp dat/common/settings.hpp \
	dat/common/signals_blocked.hpp \
	dat/common/status.cpp dat/common/status.hpp \
	dat/common/tsan.cpp dat/common/tsan.hpp \
	dat/common/uncancellable.hpp
