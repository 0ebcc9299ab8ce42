// One of an IA's rails: its port, its counters, and what the user has been told of it.
#pragma once

#include <dat2/dapple.h>

#include "dat/common/log.hpp"
#include "provider/core/spi/transport.hpp"
#include "provider/soft/flow/rail_names.hpp"

namespace dapple::soft::flow {

class Rail : NonCopyable {
public:
    Rail(TransportOwner& owner, size_t position, NamedPort named) noexcept
        : name(std::move(named.name)),
          port(std::move(named.port)),
          owner_(owner),
          index_(static_cast<DAT_COUNT>(position)) {}

    // Each connection notices a failure for itself. The user hears of the first, and then of the
    // first packet to arrive once none is left. These two need the input lock.
    void note_failure(const Address& peer) noexcept {
        ++failures_;
        if (std::exchange(is_reported_down_, true)) return;
        log::warning("rail %s no longer reaches %s; the other rails carry its traffic",
                     name.c_str(), peer.numeric().data());
        owner_.report(DAPPLE_ASYNC_RAIL_DOWN, nullptr, index_);
    }
    void note_packet(const Address& peer) noexcept {
        if (!is_reported_down_ || failures_ != 0) return;
        is_reported_down_ = false;
        log::warning("rail %s reaches %s again", name.c_str(), peer.numeric().data());
        owner_.report(DAPPLE_ASYNC_RAIL_UP, nullptr, index_);
    }
    // A connection on which the rail had failed uses it again, or has ended. This needs no lock.
    void forget_failure() noexcept { --failures_; }

    const std::string name;
    const std::unique_ptr<Port> port;

    // These count packets that belong to no connection. They are written under the input lock.
    Relaxed<uint64_t> strays{0};
    Relaxed<uint64_t> checksum_errors{0};
    Relaxed<uint64_t> malformed{0};

private:
    TransportOwner& owner_;
    const DAT_COUNT index_;
    std::atomic<uint32_t> failures_{0};
    bool is_reported_down_ = false;
};

}  // namespace dapple::soft::flow
