#include "provider/core/claim.hpp"

#include "provider/core/ia.hpp"

namespace dapple {

Claim::Claim(Ia& ia, const Handle* subject) noexcept : ia_(ia), subject_(subject) {
    wait_until(ia.reactor, [&] { return subject == nullptr || !exists(ia, *subject); });
    next_ = std::exchange(ia.claims_, this);
}

// The call that is ending may have freed the last user of something that was abandoned.
Claim::~Claim() {
    subject_ = nullptr;
    ia_.abandoned.free_unused(ia_);
    ia_.allocations.release_abandoned();

    Claim** link = &ia_.claims_;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
}

bool Claim::exists(const Ia& ia, const Handle& subject) noexcept {
    for (const Claim* claim = ia.claims_; claim != nullptr; claim = claim->next_) {
        if (claim->subject_ == &subject) return true;
    }
    return false;
}

void Claim::wait_for_all(Ia& ia) noexcept {
    wait_until(ia.reactor, [&] { return ia.claims_ == nullptr; });
}

}  // namespace dapple
