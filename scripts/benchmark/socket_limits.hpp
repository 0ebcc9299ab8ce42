// What bare sockets and sleeping threads can do. limits.cpp describes each kind.
#pragma once

#include "scripts/benchmark/timing.hpp"

namespace dapple::tools {

Times tcp_ping_pong(const Settings& settings);
Times udp_ping_pong(const Settings& settings);
Times tcp_rendezvous(const Settings& settings, bool acknowledge);
Times wake_up(const Settings& settings);
Times woken_socket(const Settings& settings, bool acknowledge);

Times tcp_stream(const Settings& settings);
Times spliced_stream(const Settings& settings);
Times segmented_stream(const Settings& settings);

}  // namespace dapple::tools
