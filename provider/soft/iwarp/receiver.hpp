// Moves a socket's input into a parser, with as few system calls and copies as it can.
#pragma once

#include "provider/soft/iwarp/parser.hpp"

namespace dapple::soft::iwarp {

struct Intake {
    bool any = false;    // bytes arrived
    bool ended = false;  // the stream has
    int error = 0;       // why, unless in good order
};

// Takes a bounded amount, and leaves no complete FPDU undelivered.
Intake take_input(int socket, Parser& parser) noexcept;
// One read, of no byte beyond the current FPDU.
Intake take_within_fpdu(int socket, Parser& parser) noexcept;

}  // namespace dapple::soft::iwarp
