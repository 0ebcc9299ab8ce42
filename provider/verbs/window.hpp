// Memory windows, which implement RMRs: type 1 for the scope of a protection zone, and type 2 for
// that of an endpoint. Methods run under the control lock unless their comment says otherwise.
#pragma once

#include "provider/verbs/memory.hpp"

namespace dapple::verbs {

class MemoryWindow final : public Window {
public:
    MemoryWindow(ProtectionDomain& domain, WindowScope scope);
    ~MemoryWindow() override { release(); }

    static MemoryWindow& of(Window& window) noexcept { return static_cast<MemoryWindow&>(window); }

    void prepare(const Binding& binding, Channel& channel) override;
    DAT_RMR_CONTEXT key() const noexcept override { return key_; }
    bool bound() const noexcept override;

    // Posts the binding given to prepare(). The caller holds the endpoint's lock as well.
    DAT_RETURN post(Cookie& cookie, RequestQueue& requests) noexcept;
    // This may be called under any lock.
    void note_invalidated(uint32_t key) noexcept { invalidated_ = key; }
    // Tells the window that the queue pair of `requests` is about to be destroyed.
    void detach_from(const RequestQueue& requests) noexcept;

private:
    static constexpr uint64_t no_key = UINT64_MAX;

    void allocate();
    void release() noexcept;
    bool bind_failed() const noexcept;
    DAT_RETURN post_type_1(Cookie& cookie, RequestQueue& requests) noexcept;
    DAT_RETURN post_type_2(Cookie& cookie, RequestQueue& requests) noexcept;

    ProtectionDomain& domain_;
    const ibv_mw_type type_;
    // This is null from the end of the connection that bound the window until the next bind.
    MwHandle mw_;
    uint32_t key_ = 0;
    std::atomic<uint64_t> invalidated_{no_key};
    // This is null while the window is unbound.
    ibv_mr* region_ = nullptr;
    ibv_mw_bind_info prepared_{};

    // These are the queue and position of the last bind, for as long as that connection lasts.
    const RequestQueue* requests_ = nullptr;
    uint64_t position_ = 0;
};

}  // namespace dapple::verbs
