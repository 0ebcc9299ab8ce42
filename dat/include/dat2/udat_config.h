/* The API version and options that a program is compiled for. */
#ifndef DAT2_UDAT_CONFIG_H
#define DAT2_UDAT_CONFIG_H

#define DAT_VERSION_MAJOR 2
#define DAT_VERSION_MINOR 0

/* Which kind of dat.conf line dat_ia_open prefers. Dapple accepts either kind; other registries
 * insist on a match, and their files say "nonthreadsafe". */
#ifndef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE
#endif

/* Some calls are macros or inline functions over dat_ia_openv and dat_extension_op, so that a C
 * program needs no symbol that uDAPL's libdat2 lacks. Dapple's libdat2 also exports each of them,
 * for other languages. It, or a generator of bindings, defines this as empty. */
#ifndef DAPPLE_INLINE
#define DAPPLE_INLINE static __inline__
#endif

/* The extension interface is always declared. */
#ifndef DAT_EXTENSIONS
#define DAT_EXTENSIONS 1
#endif

#endif
