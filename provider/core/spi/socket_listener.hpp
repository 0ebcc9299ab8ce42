// Listening, for the transports whose requests each arrive on a connected socket.
#pragma once

#include "provider/core/spi/pending_handshakes.hpp"

namespace dapple {

class SocketListener final : public Listener {
public:
    using ReaderFactory = std::function<std::unique_ptr<RequestReader>(Descriptor accepted)>;

    // `socket` is listening, and does not block. No reader outlives `make_reader`. Throws Failure.
    SocketListener(Reactor& reactor, PendingHandshakes& pending, Descriptor socket,
                   ReaderFactory make_reader);
    ~SocketListener() override { pending_.evict_those_for(*this); }

private:
    void accept_batch() noexcept;

    PendingHandshakes& pending_;
    const Descriptor socket_;
    const ReaderFactory make_reader_;
    Watch watch_;
    Timer resume_;
    bool shortage_logged_ = false;
};

}  // namespace dapple
