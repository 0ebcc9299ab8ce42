#include "provider/soft/cm/dialer.hpp"

#include "dat/common/status.hpp"

namespace dapple::soft {

using namespace std::chrono_literals;

// A qualifier below 1024 is folded like one above 65535, as its port would need a privilege.
ServiceAddress service_address(const Address& address, DAT_CONN_QUAL qualifier) noexcept {
    const bool is_port = qualifier >= IPPORT_RESERVED && qualifier <= UINT16_MAX;
    return {address.with_port(is_port ? static_cast<uint16_t>(qualifier) : folded_port(qualifier)),
            qualifier};
}

Dialer::Dialer(const Carriers& carriers, const Address& local, const ConnectSpec& to,
               Clock::duration grace)
    : carriers_(carriers),
      private_data_(to.private_data.begin(), to.private_data.end()),
      spec_{local, service_address(to.remote, to.qualifier), to.remote.is_local(), private_data_,
            to.type_of_service},
      remote_(spec_.remote.address),
      give_up_(Clock::now() + grace),
      pause_(500us) {}

void Dialer::plan_round() {
    last_round_ = Clock::now() >= give_up_;
    std::vector<Address> places{remote_};
    if (spec_.same_host) {
        const Address loopback = Address::loopback(AF_INET).with_port(remote_.port());
        if (!remote_.same_host(loopback)) places.push_back(loopback);
    }
    for (const Address& place : places) {
        bool is_fallback = false;
        for (const std::unique_ptr<Carrier>& carrier : carriers_) {
            if (!carrier->reaches(spec_)) continue;
            // A listener starts on its carriers in their order. Asking about a later one now,
            // before an earlier is tried, keeps a listener that is just starting from being reached
            // by it.
            if (!is_fallback || last_round_ || carrier->may_have_listener(place)) {
                plan_.push_back({carrier.get(), place});
            }
            is_fallback = true;
        }
    }
}

std::unique_ptr<Handshake> Dialer::next(LinkOwner& owner) {
    if (plan_.empty()) plan_round();
    while (tried_ < plan_.size() && !busy_) {
        const Candidate& candidate = plan_[tried_++];
        spec_.remote.address = candidate.address;
        try {
            std::unique_ptr<Handshake> handshake = candidate.carrier->dial(owner, spec_);
            made_any_ = true;
            return handshake;
        } catch (const Failure& failure) {
            const bool shortage = DAT_GET_TYPE(failure.code()) == DAT_INSUFFICIENT_RESOURCES;
            if (!made_any_ && (shortage || candidate.carrier == carriers_.back().get())) throw;
            log::trace(log::Topic::connection, "%s", failure.what());
            note_failure({shortage ? DialFailure::Kind::busy : DialFailure::Kind::unusable,
                          "this process cannot open the socket for it"});
        }
    }
    return nullptr;
}

void Dialer::note_failure(DialFailure failure) noexcept {
    busy_ = failure.kind == DialFailure::Kind::busy;
    const bool explains_more =
        !first_carrier_failure_ || first_carrier_failure_->kind == DialFailure::Kind::absent;
    if (!busy_ && explains_more && &carrier() == plan_.front().carrier)
        first_carrier_failure_ = failure;
}

const char* Dialer::fallback_cause() const noexcept {
    const bool fell_back = first_carrier_failure_ && &carrier() != plan_.front().carrier;
    return fell_back ? first_carrier_failure_->cause : nullptr;
}

std::optional<Clock::duration> Dialer::pause() noexcept {
    if (!busy_ && (last_round_ || plan_.empty())) return std::nullopt;
    plan_.clear();
    tried_ = 0;
    pause_ = std::min<Clock::duration>(pause_ * 2, 32ms);
    return std::exchange(busy_, false) ? pause_ : std::min(pause_, give_up_ - Clock::now());
}

CloseReason Dialer::give_up() const noexcept {
    if (first_carrier_failure_ && first_carrier_failure_->kind == DialFailure::Kind::unusable) {
        log::warning("cannot connect to %s: %s", remote_.numeric().data(),
                     first_carrier_failure_->cause);
    }
    return plan_.empty() ? CloseReason::unreachable : CloseReason::refused;
}

}  // namespace dapple::soft
