// dtest: checks writes, reads and messages between two processes.
#include <unistd.h>

#include <cstdio>

#include "dtest/basic/transfers.hpp"
#include "dtest/common/command.hpp"

namespace dapple::tools::basic {
namespace {

constexpr DAT_CONN_QUAL qualifier = 45248;

void dtest(int argc, char** argv) {
    const std::optional<Options> options = parse_options(argc, argv);
    if (!options) return;
    auto lap_start = Clock::now();
    const auto lap = [&](const char* step) {
        const std::chrono::duration<double, std::micro> time = Clock::now() - lap_start;
        if (options->print_times) std::printf("time to %s: %.1f us\n", step, time.count());
        lap_start = Clock::now();
    };

    Bootstrap bootstrap(options->bootstrap, {.qualifier = qualifier});
    lap("open the IA and meet the peer");
    Link link(*options, bootstrap);
    lap("register memory and make dispatchers");
    link.open();
    lap("connect and trade keys");

    Transfers transfers(*options, bootstrap, link);
    options->mode == Mode::write_ping_pong ? transfers.ping_pong_writes()
                                           : transfers.stream_writes();
    if (options->mode == Mode::everything) transfers.read_and_exchange_messages();
    lap("transfer");

    bootstrap.disconnect(link.ep());
    lap("disconnect");
    std::printf("%d: DAPL Test Complete. PASSED%s\n", getpid(), bootstrap.skip_count().c_str());
}

}  // namespace
}  // namespace dapple::tools::basic

int main(int argc, char** argv) {
    return dapple::tools::run_command("dtest", dapple::tools::basic::dtest, argc, argv);
}
