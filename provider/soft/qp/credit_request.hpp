// A requester asks for credits by naming the count that it wants. Every status repeats the last
// such count, so the responder takes only a changed one as a request.
// Its counts are totals since the connection began.
#pragma once

#include "provider/soft/frame.hpp"

namespace dapple::soft {

class CreditRequest {
public:
    uint32_t wanted() const noexcept { return wanted_; }

    // The next request needs the count `next`, and all that are waiting need `all`. Returns false
    // if an earlier request for credits already covers the next one.
    bool ask(uint32_t next, uint32_t all) noexcept {
        if (pending_ && !is_ahead(next, wanted_)) return false;
        // A count from one wrap ago would look like a repeat. One credit too many does no harm.
        wanted_ = all == wanted_ ? all + 1 : all;
        pending_ = true;
        return true;
    }
    // No waiting request needs that count any more. It is now free to fall any distance behind.
    void finish() noexcept { pending_ = false; }

private:
    uint32_t wanted_ = first_count;
    bool pending_ = false;
};

}  // namespace dapple::soft
