#include "provider/soft/udp/port_mapper.hpp"

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"

namespace dapple::soft::udp {
namespace {

// Lookups are limited because each uses a descriptor.
constexpr size_t max_lookups = 16;

}  // namespace

// One lookup. To the transport it looks like an endpoint with no queues, whose connect is rejected.
// It lives as long as a route depends on it.
class PortMapper::Lookup final : ChannelOwner, public std::enable_shared_from_this<Lookup> {
public:
    Lookup(PortMapper& mapper, Target target, const ConnectSpec& to, DatagramOwner& owner)
        : mapper_(mapper),
          target_(std::move(target)),
          to_{to.remote, to.qualifier, lookup_request(), to.type_of_service},
          owner_(owner),
          timer_(mapper.reactor_, [this] { report_outcome(); }),
          position_(mapper.queue_.insert(mapper.queue_.end(), this)) {}

    ~Lookup() {
        leave_queue();
        close_channel();
    }

    const Target& target() const noexcept { return target_; }
    const Address& remote() const noexcept { return to_.remote; }
    void add_waiter(uint64_t token) { tokens_.push_back(token); }

    void start() noexcept {
        leave_queue();
        timer_.start(mapper_.time_limit_);
        const DAT_RETURN outcome = guarded("dat_ep_connect", [&] {
            std::set<Target> mark{target_};
            channel_ = mapper_.transport_.connect({*this, zone_, nullptr, 0, 1, 0, 1, 0, 0}, to_);
            mapper_.running_.merge(mark);
            channel_->start();
        });
        if (outcome != DAT_SUCCESS) set_outcome(CloseReason::broken);
    }

    void send(Incarnation from, Bytes message) const noexcept {
        peer_.send_message(from, mapping_->qualifier, message);
    }

private:
    // A Dapple listener always rejects a lookup, so an accept means a foreign listener.
    void established(const Path&, Bytes) noexcept override { set_outcome(CloseReason::refused); }
    bool holds_shared_receives(uint32_t) noexcept override { return true; }
    void closed(CloseReason reason, Bytes reject_data) noexcept override {
        if (reason == CloseReason::peer_rejected) mapping_ = PortMapping::decode(reject_data);
        set_outcome(reason == CloseReason::unreachable ? reason : CloseReason::refused);
    }
    // Records the outcome for the timer to act on, since the transport holds `lock` here.
    void set_outcome(CloseReason reason) noexcept {
        if (std::exchange(has_outcome_, true)) return;
        failure_ = reason;
        timer_.start();
    }

    void leave_queue() noexcept {
        if (!std::exchange(queued_, false)) return;
        mapper_.queue_.erase(position_);
        mapper_.joinable_.erase(target_);
    }

    void close_channel() noexcept {
        has_outcome_ = true;
        if (!channel_) return;
        channel_->abort(CloseReason::disconnected);
        channel_.reset();
        mapper_.running_.erase(target_);
        mapper_.start_.start();
    }

    void report_outcome() noexcept {
        const std::shared_ptr<Lookup> alive = shared_from_this();
        close_channel();
        const bool found = mapping_ && guarded("dat_ep_connect", [&] { locate(); }) == DAT_SUCCESS;
        for (const uint64_t token : std::exchange(tokens_, {})) {
            if (found) {
                owner_.on_ready(token);
            } else {
                owner_.on_failed(token, mapping_ ? CloseReason::broken : failure_);
            }
        }
    }

    void locate() {
        const bool loopback = mapping_->on_loopback && to_.remote.is_local();
        const Address host = loopback ? Address::loopback(AF_INET) : to_.remote;
        peer_ = {&mapper_.choose_socket_(host), host.with_port(mapping_->port),
                 mapping_->incarnation};
    }

    PortMapper& mapper_;
    const Target target_;
    const ConnectSpec to_;
    DatagramOwner& owner_;
    std::vector<uint64_t> tokens_;
    Timer timer_;
    Zone zone_;
    std::unique_ptr<Channel> channel_;
    bool has_outcome_ = false;
    CloseReason failure_ = CloseReason::unreachable;
    std::optional<PortMapping> mapping_;
    Peer peer_;
    bool queued_ = true;
    const std::list<Lookup*>::iterator position_;
};

class PortMapper::DialledRoute final : public Route {
public:
    DialledRoute(std::shared_ptr<Lookup> lookup, Incarnation from) noexcept
        : lookup_(std::move(lookup)), from_(from) {}

    const Address& remote() const noexcept override { return lookup_->remote(); }
    bool ready() const noexcept override { return false; }
    void send(Bytes message) noexcept override { lookup_->send(from_, message); }

private:
    const std::shared_ptr<Lookup> lookup_;
    const Incarnation from_;
};

PortMapper::PortMapper(TransportOwner& owner, Transport& transport, SocketChooser choose_socket)
    : reactor_(owner.reactor),
      transport_(transport),
      choose_socket_(std::move(choose_socket)),
      time_limit_(settings::read_milliseconds(settings::peer_timeout_ms)),
      start_(owner.reactor, [this] { start_lookups(); }) {}

std::unique_ptr<Route> PortMapper::dial(const ConnectSpec& to, Incarnation from,
                                        DatagramOwner& owner, uint64_t token) {
    const Target target{to.remote.host(), to.qualifier};
    const auto known = joinable_.find(target);
    std::shared_ptr<Lookup> lookup = known != joinable_.end() ? known->second.lock() : nullptr;
    if (!lookup) {
        lookup = std::make_shared<Lookup>(*this, target, to, owner);
        joinable_.emplace(target, lookup);
        start_.start();
    }
    auto route = std::make_unique<DialledRoute>(lookup, from);
    lookup->add_waiter(token);
    return route;
}

// Runs one lookup at a time for each target, so that a host that is down does not delay the others.
void PortMapper::start_lookups() noexcept {
    for (auto next = queue_.begin(); next != queue_.end() && running_.size() < max_lookups;) {
        Lookup& lookup = **next++;
        if (!running_.contains(lookup.target())) lookup.start();
    }
}

}  // namespace dapple::soft::udp
