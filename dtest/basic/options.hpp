// dtest's command line.
#pragma once

#include "dtest/common/bootstrap.hpp"

namespace dapple::tools::basic {

enum class Mode { everything, write_stream, write_ping_pong };

struct Options {
    BootstrapOptions bootstrap;
    Mode mode = Mode::everything;
    std::size_t size = 4 << 20;
    std::uint64_t count = 1000;
    std::uint64_t count_with_stock = 1000;  // in the stock dtest, -W and -D undo an earlier -B
    std::uint64_t signal_every = 10;
    bool one_way = false;
    bool check_data = false;
    bool sweep = false;
    std::size_t sweep_step = 0;  // 0: powers of two
    bool poll = false;
    bool use_cno = false;
    bool print_times = false;
    std::chrono::seconds accept_delay{0};

    // Spells out the options that affect the traffic, which both sides must share.
    std::string shared_options() const;
};

// Returns nothing if the command line only asked for help.
std::optional<Options> parse_options(int argc, char** argv);

}  // namespace dapple::tools::basic
