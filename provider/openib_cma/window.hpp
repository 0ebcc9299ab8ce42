// Memory windows: type 1 for a zone's scope, type 2 for an endpoint's. Under the control lock.
#pragma once

#include "provider/openib_cma/memory.hpp"

namespace dapple::verbs {

class MemoryWindow final : public Window {
public:
    MemoryWindow(Domain& domain, WindowScope scope);
    ~MemoryWindow() override { release(); }

    static MemoryWindow& of(Window& window) noexcept { return static_cast<MemoryWindow&>(window); }

    void prepare(const Binding& binding, Channel& channel) override;
    DAT_RMR_CONTEXT key() const noexcept override { return key_; }
    bool bound() const noexcept override;

    // Posts what was prepared, under the endpoint's lock too.
    DAT_RETURN post(Cookie& cookie, RequestQueue& requests) noexcept;
    // Under any lock.
    void note_invalidated(uint32_t key) noexcept { invalidated_ = key; }
    // The queue pair of `requests` is about to be destroyed.
    void part_from(const RequestQueue& requests) noexcept;

private:
    static constexpr uint64_t no_key = UINT64_MAX;

    void allocate();
    void release() noexcept;
    bool bind_failed() const noexcept;
    DAT_RETURN post_type_1(Cookie& cookie, RequestQueue& requests) noexcept;
    DAT_RETURN post_type_2(Cookie& cookie, RequestQueue& requests) noexcept;

    Domain& domain_;
    const ibv_mw_type type_;
    MwHandle mw_;  // null from the end of the connection that bound it until the next bind
    uint32_t key_ = 0;
    std::atomic<uint64_t> invalidated_{no_key};
    ibv_mr* region_ = nullptr;  // null when unbound
    ibv_mw_bind_info prepared_{};

    // Where the last bind was posted, while that connection lasts.
    const RequestQueue* requests_ = nullptr;
    uint64_t position_ = 0;
};

}  // namespace dapple::verbs
