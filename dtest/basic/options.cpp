// Parsing dtest's command line, whose flags are those of uDAPL 2.1.10's dtest.
#include "dtest/basic/options.hpp"

#include <getopt.h>

#include <cstdio>

#include "dtest/common/command.hpp"

namespace dapple::tools::basic {
namespace {

constexpr const char* help = R"(Usage: dtest [-s] [options]       wait for one client
       dtest -h HOST [options]    be that client

Checks RDMA writes, RDMA reads and messages. Give both sides the same test options.

Test options:
  -b BYTES   size of a transfer, up to 256M (4M; 1 with plain -W)
  -B COUNT   writes to make (1000)
  -u         only the client writes
  -w         only stream writes, the last with immediate data
  -W         only bounce a write back and forth, spinning on its last byte
  -D         as -W, checking every byte of every round
  -a         with -W or -D: each power of two up to BYTES, and the sizes beside it
  -i STEP    as -a, for the multiples of STEP
Options for this side:
  -P NAME    the IA (dapl-soft; a client follows its server)
  -S N       ask for a completion for every Nth streamed write (10)
  -p         poll for completions
  -c         wait for them on a CNO
  -d SECS    delay the accept
  -t         print how long each step took
  -v         print the provider's attributes
  -U         print this
)";

constexpr std::uint64_t max_size = 256 << 20;
constexpr option long_options[] = {{"help", no_argument, nullptr, 'U'}, {}};

}  // namespace

std::string Options::shared_options() const {
    std::string text = "-b " + std::to_string(size) + " -B " + std::to_string(count);
    if (mode == Mode::write_stream) text += " -w";
    if (mode == Mode::write_ping_pong) text += check_data ? " -D" : " -W";
    if (mode != Mode::write_ping_pong && one_way) text += " -u";
    if (sweep) text += sweep_step == 0 ? " -a" : " -i " + std::to_string(sweep_step);
    return text;
}

std::optional<Options> parse_options(int argc, char** argv) {
    Options o;
    bool size_given = false;
    for (int flag = 0; (flag = getopt_long(argc, argv, ":UDauwWtscvpb:d:B:h:P:S:i:", long_options,
                                           nullptr)) != -1;) {
        switch (flag) {
            case 's': o.bootstrap.host.clear(); break;
            case 'h':
                if (*optarg == '\0') fail_usage("-h needs a host");
                o.bootstrap.host = optarg;
                break;
            case 'P': o.bootstrap.ia = optarg; break;
            case 'v': o.bootstrap.verbose = true; break;
            case 'b':
                o.size = parse_number("-b", optarg, 1, max_size);
                size_given = true;
                break;
            case 'B':
                o.count = o.count_with_stock = parse_number("-B", optarg, 1, INT32_MAX);
                break;
            case 'S': o.signal_every = parse_number("-S", optarg, 1, 1 << 16); break;
            case 'u': o.one_way = true; break;
            case 'w':
                if (o.mode == Mode::everything) o.mode = Mode::write_stream;
                break;
            case 'D': o.check_data = true; [[fallthrough]];
            case 'W':
                o.mode = Mode::write_ping_pong;
                o.count_with_stock = Options().count;
                break;
            case 'i': o.sweep_step = parse_number("-i", optarg, 1, max_size); [[fallthrough]];
            case 'a': o.sweep = true; break;
            case 'p': o.poll = true; break;
            case 'c': o.use_cno = true; break;
            case 't': o.print_times = true; break;
            case 'd':
                o.accept_delay = std::chrono::seconds(parse_number("-d", optarg, 0, 3600));
                break;
            case 'U': std::fputs(help, stdout); return std::nullopt;
            default: fail_option(flag, argv);
        }
    }
    if (optind < argc) fail_usage("unexpected argument \"%s\": name a host with -h", argv[optind]);
    if (o.sweep && o.mode != Mode::write_ping_pong) fail_usage("-a and -i need -W or -D");
    if (o.sweep_step > o.size) fail_usage("the step of -i is larger than the size of -b");
    if (o.mode == Mode::write_ping_pong && !size_given && !o.check_data && !o.sweep) o.size = 1;
    return o;
}

}  // namespace dapple::tools::basic
