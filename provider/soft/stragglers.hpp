// Links of destroyed connections whose peer was still in the middle of a direct access. They are
// kept so that freeing that region still waits for it (guarantee 8). Under the control lock.
#pragma once

#include <algorithm>
#include <list>

#include "provider/soft/keys.hpp"

namespace dapple::soft {

class Stragglers final : private KeyUser, Pinned {
public:
    explicit Stragglers(KeyTable& keys) { keys.set_former_users(*this); }

    // Destroys the link now, or when its peer has let go.
    void dispose(std::unique_ptr<Link> link) noexcept {
        if (link->revoke(every_key)) return;
        try {
            links_.push_back(std::move(link));
        } catch (const std::bad_alloc&) {
            log::error("out of memory while a stopped peer holds a direct access");
        }
    }

private:
    bool release_key(uint32_t key) noexcept override {
        links_.remove_if([](const auto& link) { return link->revoke(every_key); });
        return std::ranges::all_of(links_, [&](const auto& link) { return link->revoke(key); });
    }

    std::list<std::unique_ptr<Link>> links_;
};

}  // namespace dapple::soft
