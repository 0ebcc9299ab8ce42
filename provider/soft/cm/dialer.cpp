#include "provider/soft/cm/dialer.hpp"

#include <algorithm>

#include "dat/common/status.hpp"

namespace dapple::soft {

using namespace std::chrono_literals;

// A qualifier below 1024 is folded like one above 65535, as its port would need a privilege.
ServiceAddress service_address(const Address& address, DAT_CONN_QUAL qualifier,
                               const PortRange& ports) noexcept {
    const bool is_port = qualifier >= IPPORT_RESERVED && qualifier <= UINT16_MAX;
    return {address.with_port(is_port ? static_cast<uint16_t>(qualifier) : ports.fold(qualifier)),
            qualifier};
}

Dialer::Dialer(const Carriers& carriers, const LocalAddresses& local, const PortRange& ports,
               const ConnectSpec& to, Clock::duration grace)
    : carriers_(carriers),
      private_data_(to.private_data.begin(), to.private_data.end()),
      give_up_(Clock::now() + grace),
      pause_(500us) {
    const auto add_place = [&](const Address& remote) {
        const auto is_known = [&](const DialSpec& place) {
            return place.remote.address.same_host(remote);
        };
        if (std::ranges::any_of(places_, is_known)) return;
        places_.push_back({local.source_for(remote), service_address(remote, to.qualifier, ports),
                           remote.is_local(), private_data_, to.type_of_service,
                           !to.alternatives.empty()});
    };
    add_place(to.remote);
    std::ranges::for_each(to.alternatives, add_place);
    if (std::ranges::any_of(places_, &DialSpec::same_host)) add_place(Address::loopback(AF_INET));
}

void Dialer::plan_round() {
    last_round_ = Clock::now() >= give_up_;
    for (const DialSpec& place : places_) {
        bool is_fallback = false;
        for (const std::unique_ptr<Carrier>& carrier : carriers_) {
            if (!carrier->reaches(place)) continue;
            // A listener starts on its carriers in their order. Asking about a later one now,
            // before an earlier is tried, keeps a listener that is just starting from being reached
            // by it.
            if (!is_fallback || last_round_ || carrier->may_have_listener(place.remote.address)) {
                plan_.push_back({carrier.get(), &place});
            }
            is_fallback = true;
        }
    }
}

std::unique_ptr<Handshake> Dialer::next(LinkOwner& owner) {
    if (plan_.empty()) plan_round();
    while (tried_ < plan_.size() && !busy_) {
        const Candidate& candidate = plan_[tried_++];
        try {
            std::unique_ptr<Handshake> handshake = candidate.carrier->dial(owner, *candidate.spec);
            made_any_ = true;
            return handshake;
        } catch (const Failure& failure) {
            const bool shortage = DAT_GET_TYPE(failure.code()) == DAT_INSUFFICIENT_RESOURCES;
            const bool is_last_way =
                candidate.carrier == carriers_.back().get() && !candidate.spec->has_alternatives;
            if (!made_any_ && (shortage || is_last_way)) throw;
            log::trace(log::Topic::connection, "%s", failure.what());
            note_failure({shortage ? DialFailure::Kind::busy : DialFailure::Kind::unusable,
                          "this process cannot open the socket for it"});
        }
    }
    return nullptr;
}

void Dialer::note_failure(DialFailure failure) noexcept {
    busy_ = failure.kind == DialFailure::Kind::busy;
    if (failure.kind == DialFailure::Kind::unreachable) return;
    reached_any_ = true;
    const bool explains_more =
        !first_carrier_failure_ || first_carrier_failure_->kind == DialFailure::Kind::absent;
    if (!busy_ && explains_more && &carrier() == plan_.front().carrier)
        first_carrier_failure_ = failure;
}

const char* Dialer::fallback_cause() const noexcept {
    const bool fell_back = first_carrier_failure_ && plan_[tried_ - 1].spec->same_host &&
                           plan_.front().spec->same_host && &carrier() != plan_.front().carrier;
    return fell_back ? first_carrier_failure_->cause : nullptr;
}

std::optional<Clock::duration> Dialer::pause() noexcept {
    if (!busy_ && (last_round_ || !reached_any_)) return std::nullopt;
    plan_.clear();
    tried_ = 0;
    pause_ = std::min<Clock::duration>(pause_ * 2, 32ms);
    return std::exchange(busy_, false) ? pause_ : std::min(pause_, give_up_ - Clock::now());
}

CloseReason Dialer::give_up() const noexcept {
    if (first_carrier_failure_ && first_carrier_failure_->kind == DialFailure::Kind::unusable) {
        log::warning("cannot connect to %s: %s", places_.front().remote.address.numeric().data(),
                     first_carrier_failure_->cause);
    }
    return reached_any_ ? CloseReason::refused : CloseReason::unreachable;
}

}  // namespace dapple::soft
