// The calls that read counters: by uDAPL's numbers, and by Dapple's names.
#pragma once

#include <dat2/udat.h>

#include <cstdarg>

namespace dapple {
class Ia;
}

namespace dapple::ib {

DAT_RETURN query_counters(DAT_HANDLE handle, va_list arguments);
DAT_RETURN print_counters(DAT_HANDLE handle, va_list arguments);
DAT_RETURN start_counters(DAT_HANDLE handle, va_list arguments);
DAT_RETURN stop_counters(DAT_HANDLE handle, va_list arguments);

DAT_RETURN counter_by_name(DAT_HANDLE handle, va_list arguments);
DAT_RETURN counter_at(DAT_HANDLE handle, va_list arguments);

void log_counters_at_close(Ia& ia);

}  // namespace dapple::ib
