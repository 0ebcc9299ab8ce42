// Regions and windows. Each is a key in the IA's table.
#pragma once

#include <unordered_set>

#include "provider/soft/memory/arena.hpp"
#include "provider/soft/memory/keys.hpp"

namespace dapple::soft {

class SoftWindow;

class SoftRegion final : public Region {
public:
    SoftRegion(KeyTable& keys, Reactor& control, Arena& arena, const Zone& zone,
               const RegionSpec& spec);
    ~SoftRegion() override { SoftRegion::revoke(); }

    DAT_LMR_CONTEXT local_key() const noexcept override { return key_; }
    DAT_RMR_CONTEXT remote_key() const noexcept override { return key_; }
    void revoke() noexcept override;

private:
    friend class SoftWindow;

    KeyTable& keys_;
    Reactor& control_;
    Extent extent_;
    uint32_t key_;
    bool revoked_ = false;
    std::unordered_set<SoftWindow*> windows_;
};

// A bind takes effect at once, and only its completion waits for the requests before it.
class SoftWindow final : public Window {
public:
    SoftWindow(KeyTable& keys, WindowScope scope) noexcept : keys_(keys), scope_(scope) {}
    ~SoftWindow() override { unbind(); }

    void prepare(const Binding& binding, Channel& channel) override;
    DAT_RMR_CONTEXT key() const noexcept override { return key_; }
    bool bound() const noexcept override { return keys_.is_valid(key_); }
    void unbind() noexcept;

private:
    KeyTable& keys_;
    WindowScope scope_;
    SoftRegion* region_ = nullptr;
    uint32_t key_ = 0;
};

}  // namespace dapple::soft
