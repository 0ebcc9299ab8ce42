/* Kept for programs that include it. Dapple's own additions are in <dat2/dapple.h>. */
#ifndef DAT2_DAT_VENDOR_SPECIFIC_H
#define DAT2_DAT_VENDOR_SPECIFIC_H

#endif
