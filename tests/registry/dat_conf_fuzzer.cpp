// libFuzzer target: any text is read without a fault, into entries that can be written and reread.
#include <cstdlib>

#include "dat/registry/dat_conf.hpp"

using namespace dapple::registry;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const DatConf conf = parse_dat_conf({reinterpret_cast<const char*>(data), size});
    for (Entry entry : conf.entries) {
        const bool fits_c =
            entry.name.size() < 256 &&
            (entry.name + entry.library + entry.parameters).find('\0') == std::string::npos;
        entry.line = 1;
        const DatConf again = parse_dat_conf(format_entry(entry));
        if (!fits_c || again.entries != std::vector{entry} || !again.diagnostics.empty())
            std::abort();
    }
    for (const Diagnostic& diagnostic : conf.diagnostics) {
        if (diagnostic.message.empty() || diagnostic.line > size) std::abort();
    }
    return 0;
}
