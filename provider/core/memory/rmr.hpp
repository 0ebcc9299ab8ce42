// A remote memory region: a window on part of an LMR, with a key and privileges of its own.
#pragma once

#include <optional>

#include "provider/core/memory/lmr.hpp"

namespace dapple {

class Endpoint;

class Rmr final : public Object {
public:
    static constexpr auto handle_type = DAT_HANDLE_TYPE_RMR;
    static constexpr auto handle_subtype = DAT_INVALID_HANDLE_RMR;

    Rmr(Ia& owner, Pz& pz, WindowScope scope);
    ~Rmr() override { take_window(); }

    Pz& pz() const noexcept { return *pz_; }
    bool bound() const noexcept { return lmr_ != nullptr && window_->bound(); }
    DAT_RMR_PARAM parameters() const noexcept;

    // `lmr` is null to unbind. Returns the new key.
    DAT_RMR_CONTEXT bind(Lmr* lmr, const Binding& binding, Endpoint& endpoint,
                         DAT_RMR_COOKIE context, DAT_COMPLETION_FLAGS flags);
    void forget_binding() noexcept;

    // Destroying a window may release the control lock, and its LMR must not be freed meanwhile.
    struct TakenWindow {
        Use<Lmr> lmr;
        std::unique_ptr<Window> window;
    };
    // Leaves the RMR unbound. The peer's access ends when the result is destroyed.
    TakenWindow take_window() noexcept;

    // Returns the same bytes addressed by their LMR's key. Fails unless a peer could write them
    // through this window.
    DAT_LMR_TRIPLET local_sink(const DAT_RMR_TRIPLET& sink) const;

private:
    Use<Pz> pz_;
    WindowScope scope_;
    std::unique_ptr<Window> window_;  // null from take_window() until the next bind
    Lmr* lmr_ = nullptr;
    Binding binding_{};
    std::optional<RemoteKeyEntry> by_remote_key_;
};

// The local memory that an RMR context of this IA names. The context may be an RMR's or an LMR's.
DAT_LMR_TRIPLET resolve_read_sink(const Ia& ia, const DAT_RMR_TRIPLET& sink);

}  // namespace dapple
