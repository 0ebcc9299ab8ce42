// Prints "OBJECT NAME" for each counter of an IA, an endpoint and an EVD of dapl-soft.
#include <dat2/dat.hpp>

#include <cstdio>

namespace {

void print_names(const char* object, DAT_HANDLE handle) {
    const char* name = nullptr;
    const char* help = nullptr;
    DAT_UINT64 value = 0;
    for (int i = 0; dapple_counter_at(handle, i, &name, &help, &value) == DAT_SUCCESS; ++i) {
        std::printf("%s %s\n", object, name);
    }
}

}  // namespace

int main() try {
    const dat::Ia ia("dapl-soft");
    const dat::Pz pz(ia);
    const dat::Evd transfers(ia, dat::Streams::transfers);
    const dat::Evd connections(ia, dat::Streams::connections);
    const dat::Ep ep(pz, transfers, connections);
    print_names("ia", ia.get());
    print_names("ep", ep.get());
    print_names("evd", transfers.get());
} catch (const std::exception& error) {
    std::fprintf(stderr, "counter-names: %s\n", error.what());
    return 1;
}
