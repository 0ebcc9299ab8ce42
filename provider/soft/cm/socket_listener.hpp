// Listening, for the carriers that have one connected socket for each link.
#pragma once

#include "provider/soft/cm/pending_handshakes.hpp"

namespace dapple::soft {

class SocketListener final : public Listener {
public:
    using ReaderFactory = std::function<std::unique_ptr<RequestReader>(Descriptor accepted)>;

    // `socket` is listening, and does not block. Throws Failure.
    SocketListener(const CarrierContext& context, Descriptor socket, ReaderFactory make_reader,
                   LinkRequestHandler handler);
    ~SocketListener() override { pending_.evict_those_for(handler_); }

private:
    void accept_batch() noexcept;

    PendingHandshakes& pending_;
    const Descriptor socket_;
    const ReaderFactory make_reader_;
    const LinkRequestHandler handler_;
    Watch watch_;
    Timer resume_;
    bool shortage_logged_ = false;
};

}  // namespace dapple::soft
