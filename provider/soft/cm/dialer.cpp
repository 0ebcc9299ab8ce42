#include "provider/soft/cm/dialer.hpp"

#include <cerrno>

#include "dat/common/status.hpp"

namespace dapple::soft {
namespace {

using namespace std::chrono_literals;

// With SO_REUSEADDR a bind is refused only by a listener, and hinders none that is starting.
bool may_have_tcp_listener(const Address& address) {
    const Descriptor probe =
        Descriptor::open([&] { return socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0); });
    const int on = 1;
    return !probe || setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
           bind(probe.get(), address.get(), address.size()) != 0;
}

}  // namespace

// Low qualifiers fold too, as their ports need privileges.
ServiceAddress service_address(const Address& address, DAT_CONN_QUAL qualifier) noexcept {
    const bool is_port = qualifier >= IPPORT_RESERVED && qualifier <= UINT16_MAX;
    return {address.with_port(is_port ? static_cast<uint16_t>(qualifier) : folded_port(qualifier)),
            qualifier};
}

Dialer::Dialer(LinkKinds kinds, const Address& local, const ConnectSpec& to, Clock::duration grace)
    : kinds_(kinds),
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
    const bool shm = kinds_.shm != nullptr && spec_.same_host;
    for (const Address& place : places) {
        if (shm) plan_.push_back({kinds_.shm, place});
        // A listener opens its shared-memory name before its port. Looking at the port now, before
        // the name is tried, keeps one that is just starting from being reached over TCP.
        if (kinds_.tcp != nullptr && (!shm || last_round_ || may_have_tcp_listener(place))) {
            plan_.push_back({kinds_.tcp, place});
        }
    }
}

std::unique_ptr<Link> Dialer::next(LinkOwner& owner) {
    if (plan_.empty()) plan_round();
    while (tried_ < plan_.size()) {
        const Candidate& candidate = plan_[tried_++];
        spec_.remote.address = candidate.address;
        try {
            std::unique_ptr<Link> link = candidate.kind->dial(owner, spec_);
            made_any_ = true;
            return link;
        } catch (const Failure& failure) {
            const bool falls_back = candidate.kind == kinds_.shm && kinds_.tcp != nullptr;
            if (!falls_back && !made_any_) throw;
            log::trace(log::Topic::connection, "%s; trying another way", failure.what());
        }
    }
    return nullptr;
}

std::optional<Clock::duration> Dialer::pause() noexcept {
    if (last_round_ || plan_.empty()) return std::nullopt;
    plan_.clear();
    tried_ = 0;
    pause_ = std::min<Clock::duration>(pause_ * 2, 32ms);
    return std::min(pause_, give_up_ - Clock::now());
}

CloseReason Dialer::failure() const noexcept {
    return kinds_.tcp == nullptr && !spec_.same_host ? CloseReason::unreachable
                                                     : CloseReason::refused;
}

}  // namespace dapple::soft
