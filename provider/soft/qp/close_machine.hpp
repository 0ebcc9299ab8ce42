// Graceful disconnect (guarantee 6), as a pure state machine.
//
// Each side says `closing` when it asks for the disconnect or learns of it, and takes no new
// request from then on. It says `drained` when its earlier requests are complete. The first side
// to know that both are drained closes the link, which then has nothing in flight to lose.
#pragma once

#include <cstdint>

namespace dapple::soft {

class CloseMachine {
public:
    enum class State : uint8_t { active, local_close, remote_close, acknowledged, closed };

    State state() const noexcept { return state_; }
    // What this side has to say. Once it is closing, it takes no new request.
    bool closing() const noexcept { return state_ != State::active; }
    bool drained() const noexcept { return drained_; }

    void on_request() noexcept {
        if (state_ == State::active) state_ = State::local_close;
    }

    void on_peer(bool peer_closing, bool peer_drained) noexcept {
        if (!peer_closing) return;
        peer_drained_ |= peer_drained;
        if (state_ == State::active) state_ = State::remote_close;
        if (state_ == State::local_close) state_ = State::acknowledged;
        finish_if_due();
    }

    // The peer has been sent this side's `closing`.
    void on_told() noexcept {
        if (state_ == State::remote_close) state_ = State::acknowledged;
        finish_if_due();
    }

    // No request that this side took is outstanding.
    void on_idle() noexcept {
        drained_ = closing();
        finish_if_due();
    }

private:
    void finish_if_due() noexcept {
        if (state_ == State::acknowledged && drained_ && peer_drained_) state_ = State::closed;
    }

    State state_ = State::active;
    bool drained_ = false;
    bool peer_drained_ = false;
};

}  // namespace dapple::soft
