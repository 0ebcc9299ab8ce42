// Many busy connections to one server, which receives on one SRQ and waits on one CNO.
#pragma once

#include "dtest/datperf/traffic.hpp"

namespace dapple::tools::perf {

// Each connection has one request in flight, which the server answers with a message of the same
// size. Both sides construct it, and then call run() with the same plans.
class BusyConnections {
public:
    BusyConnections(const Session& session, std::uint64_t count);

    // An iteration is one request, on any connection. Only the client's result counts.
    Timing run(const Plan& plan) const;

private:
    Timing ask(const Plan& plan) const;
    void answer(const Plan& plan) const;

    const Session& session_;
    const dat::Local into_;
    const dat::Cno cno_;  // only the server has this and the SRQ
    const dat::Srq srq_;
    const dat::Evd transfers_;
    const dat::Evd connections_;
    std::vector<dat::Ep> endpoints_;
};

}  // namespace dapple::tools::perf
