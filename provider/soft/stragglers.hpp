// Links of destroyed connections whose peer was still in the middle of a direct access. They are
// kept so that freeing that region still waits for it (guarantee 8). Under the control lock.
#pragma once

#include <algorithm>
#include <list>

#include "provider/soft/memory/keys.hpp"

namespace dapple::soft {

class Stragglers final : private KeyUser, NonCopyable {
public:
    Stragglers(Reactor& reactor, KeyTable& keys) : sweeper_(reactor, [this] { sweep(); }) {
        keys.set_former_users(*this);
    }

    // Destroys the link now, or when its peer has let go.
    void dispose(std::unique_ptr<Link> link) noexcept {
        if (link->revoke(every_key)) return;
        try {
            links_.push_back(std::move(link));
            sweeper_.start(sweep_interval);
        } catch (const std::bad_alloc&) {
            log::error("out of memory while a stopped peer holds a direct access");
        }
    }

private:
    static constexpr auto sweep_interval = std::chrono::milliseconds(200);

    void sweep() noexcept {
        links_.remove_if([](const auto& link) { return link->revoke(every_key); });
        if (!links_.empty()) sweeper_.start(sweep_interval);
    }

    bool release_key(uint32_t key) noexcept override {
        return std::ranges::all_of(links_, [&](const auto& link) { return link->revoke(key); });
    }

    std::list<std::unique_ptr<Link>> links_;
    Timer sweeper_;
};

}  // namespace dapple::soft
