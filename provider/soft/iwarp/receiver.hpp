// Moves a socket's input into a parser, with as few system calls and copies as it can.
#pragma once

#include "provider/soft/iwarp/parser.hpp"

namespace dapple::soft::iwarp {

struct InputResult {
    bool any = false;    // bytes arrived
    bool more = false;   // reading stopped at its bound
    bool ended = false;  // the stream has ended
    int error = 0;       // the errno that ended it, or 0 for an orderly close
};

// Reads a bounded amount, or until `sink` wants no more, and leaves no complete FPDU undelivered.
// `block` is a BlockPool's, to read ahead into.
InputResult take_input(int socket, Parser& parser, std::byte* block,
                       const FrameSink& sink) noexcept;
// Reads once, and never beyond the current FPDU.
InputResult take_within_fpdu(int socket, Parser& parser) noexcept;

}  // namespace dapple::soft::iwarp
