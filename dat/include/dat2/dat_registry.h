/* How a provider library and the registry find each other. */
#ifndef DAT2_DAT_REGISTRY_H
#define DAT2_DAT_REGISTRY_H

#include <dat2/udat_redirection.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The registry calls a library's dat_provider_init once for each IA name that it is to serve,
 * passing the IA parameters of the dat.conf line, and dat_provider_fini after the last close. */
typedef void (*DAT_PROVIDER_INIT_FUNC)(const DAT_PROVIDER_INFO* info, const char* ia_parameters);
typedef void (*DAT_PROVIDER_FINI_FUNC)(const DAT_PROVIDER_INFO* info);
#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini
#define DAT_PROVIDER_INIT_FUNC_STR "dat_provider_init"
#define DAT_PROVIDER_FINI_FUNC_STR "dat_provider_fini"

/* Called from those two functions. The table must stay valid until it is removed. */
DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info);
DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER* table, const DAT_PROVIDER_INFO* info);

/* Turns the IA handle that a program holds into the provider's own, or the reverse. */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE* counterpart);

typedef enum dat_ha_relationship DAT_ENUM_BASE {
    DAT_HA_FALSE,
    DAT_HA_TRUE,
    DAT_HA_UNKNOWN,
    DAT_HA_CONFLICTING, /* the two providers disagree */
    DAT_HA_EXTENSION_BASE
} DAT_HA_RELATIONSHIP;

/* Asks whether two IAs are paths of one highly available adapter. */
DAT_RETURN dat_registry_providers_related(const char* first, const char* second,
                                          DAT_HA_RELATIONSHIP* relationship);

#ifdef __cplusplus
}
#endif

#endif
