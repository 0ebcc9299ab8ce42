// dtestx: checks the IB extensions between two processes. Its flags are uDAPL 2.1.10's.
#include <getopt.h>

#include <algorithm>
#include <cstdio>

#include "dtest/common/command.hpp"
#include "dtest/extended/tests.hpp"

namespace dapple::tools::extended {
namespace {

constexpr const char* help = R"(Usage: dtestx [-s] [options]    wait for one client
       dtestx [options] HOST    be that client (also -c -h HOST)

Checks write with immediate data, compare-swap and fetch-add, or else datagrams.
Give both sides the same test options.

Test options:
  -b BYTES   size of the write, from 64 to 256M (256)
  -u         test datagrams, with 4 connects each way
  -U COUNT   the same with COUNT connects, up to 1000
  -m         with -u or -U: use an endpoint for each connect
Options for this side:
  -P NAME    the IA (dapl-soft; a client follows its server)
  -p         print the counters that are not zero
  -q         only print the IA's attributes, through an open query
  -v         print them before the test
  --help     print this
)";

constexpr int help_option = 256;
constexpr option long_options[] = {{"help", no_argument, nullptr, help_option}, {}};

std::optional<Options> parse_options(int argc, char** argv) {
    Options o;
    int role = 0;
    for (int flag = 0;
         (flag = getopt_long(argc, argv, ":qcsvumpU:h:b:P:", long_options, nullptr)) != -1;) {
        switch (flag) {
            case 's':
            case 'c': role = flag; break;
            case 'h': o.bootstrap.host = optarg; break;
            case 'P': o.bootstrap.ia = optarg; break;
            case 'v': o.bootstrap.verbose = true; break;
            case 'b': o.size = parse_number("-b", optarg, 64, 256 << 20); break;
            case 'u': o.datagram_connects = 4; break;
            case 'U': o.datagram_connects = parse_number("-U", optarg, 1, 1000); break;
            case 'm': o.endpoint_per_connect = true; break;
            case 'p': o.print_counters = true; break;
            case 'q': o.query_only = true; break;
            case help_option: std::fputs(help, stdout); return std::nullopt;
            default: fail_option(flag, argv);
        }
    }
    if (optind < argc && role != 's' && o.bootstrap.host.empty()) {
        o.bootstrap.host = argv[optind++];
        role = 'c';
    }
    if (optind < argc) fail_usage("unexpected argument \"%s\"", argv[optind]);
    if (role == 'c' && o.bootstrap.host.empty()) fail_usage("a client needs the server's host");
    if (role == 's') o.bootstrap.host.clear();  // the stock UD server takes -h, and ignores it
    if (o.endpoint_per_connect && o.datagram_connects == 0) fail_usage("-m needs -u or -U");
    return o;
}

void query(std::string name) {
    DAT_IA_HANDLE ia = nullptr;
    DAT_IA_ATTR adapter{};
    DAT_PROVIDER_ATTR provider{};
    dat::check(dat_ib_open_query(name.data(), &ia, DAT_IA_FIELD_ALL, &adapter,
                                 DAT_PROVIDER_FIELD_ALL, &provider),
               ("querying IA " + name).c_str());
    std::printf("IA %s at %s\n", printable(name).c_str(),
                dat::Address(*adapter.ia_address_ptr).to_string().c_str());
    print_attributes(provider);
    dat::check(dat_ib_close_query(ia), "dat_ib_close_query");
}

void dtestx(int argc, char** argv) {
    const std::optional<Options> options = parse_options(argc, argv);
    if (!options) return;
    if (options->query_only) {
        return query(options->bootstrap.ia.empty() ? default_ia : options->bootstrap.ia);
    }
    const bool datagrams = options->datagram_connects != 0;
    Bootstrap bootstrap(options->bootstrap,
                        {.qualifier = server_qualifier,
                         .mutual = true,
                         .connects = std::max<DAT_COUNT>(options->datagram_connects, 1),
                         .needs = datagrams ? DAT_IB_ATTR_UD : DAT_IB_ATTR_IMMED_DATA});
    datagrams ? test_datagrams(*options, bootstrap)
              : test_immediate_and_atomics(*options, bootstrap);
    std::printf("IB extension test - %s test PASSED%s\n", datagrams ? "UD" : "immed/atomic",
                bootstrap.skip_count().c_str());
}

}  // namespace
}  // namespace dapple::tools::extended

int main(int argc, char** argv) {
    return dapple::tools::run_command("dtestx", dapple::tools::extended::dtestx, argc, argv);
}
