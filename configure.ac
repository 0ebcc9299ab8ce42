AC_PREREQ([2.69])
AC_INIT([Dapple], [1.1.0], [], [dapple])
AC_CONFIG_SRCDIR([provider/core/Makefile.inc])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
AC_LANG([C++])

AC_MSG_CHECKING([whether $CXX compiles C++20])
saved_CXXFLAGS=$CXXFLAGS
CXXFLAGS="$CXXFLAGS -std=c++20"
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <span>]], [[return std::span<int>().size();]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([a C++20 compiler is needed: g++ 11, clang 14 or later])])
CXXFLAGS=$saved_CXXFLAGS

# A program may put an older libstdc++ on its library path, so each library carries the parts that
# it needs, and its version script hides them. libtool names the C++ runtime itself, which defeats
# -static-libstdc++. A sanitizer has to intercept the shared runtime.
AC_ARG_ENABLE([static-libstdcxx],
    [AS_HELP_STRING([--disable-static-libstdcxx], [link the libraries with the shared libstdc++])],
    [], [AS_CASE([$CXXFLAGS], [*-fsanitize=*], [enable_static_libstdcxx=no],
        [enable_static_libstdcxx=yes])])
AS_IF([test "$enable_static_libstdcxx" = yes],
    [AS_IF([test ! -f "$($CXX $CXXFLAGS $LDFLAGS -print-file-name=libstdc++.a)"],
        [AC_MSG_ERROR([libstdc++.a was not found: install libstdc++-static, or give --disable-static-libstdcxx])])
     postdeps_CXX=$(echo "$postdeps_CXX" | sed 's/-lstdc++/-l:libstdc++.a/g')])

WARNING_FLAGS="-Wall -Wextra -Wshadow -Wformat=2"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
AC_SUBST([WARNING_FLAGS])

AC_ARG_WITH([verbs],
    [AS_HELP_STRING([--without-verbs], [leave out the RDMA device providers])], [], [with_verbs=check])
have_verbs=no
AS_IF([test "$with_verbs" != no],
    [PKG_CHECK_MODULES([VERBS], [libibverbs >= 1.11 librdmacm], [have_verbs=yes],
        [AS_IF([test "$with_verbs" = yes],
            [AC_MSG_ERROR([rdma-core 32 or later was not found: install libibverbs-dev and librdmacm-dev])],
            [AC_MSG_WARN([rdma-core was not found: building without the RDMA device providers])])])])
AM_CONDITIONAL([HAVE_VERBS], [test "$have_verbs" = yes])

PKG_CHECK_MODULES([ISAL], [libisal], [],
    [AC_MSG_ERROR([ISA-L was not found: install libisal-dev])])

PKG_CHECK_MODULES([JSON], [nlohmann_json], [],
    [AC_MSG_ERROR([nlohmann-json was not found: install nlohmann-json3-dev])])

PKG_CHECK_MODULES([CPPUNIT], [cppunit], [have_cppunit=yes], [have_cppunit=no])
AM_CONDITIONAL([HAVE_CPPUNIT], [test "$have_cppunit" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([cma, scm and ucm providers (need rdma-core 32 or later): $have_verbs])
AC_MSG_NOTICE([make check (needs CppUnit): $have_cppunit])
