#include "provider/soft/udp/directory.hpp"

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"

namespace dapple::soft::udp {
namespace {

// Each takes a descriptor.
constexpr size_t most_lookups = 16;

}  // namespace

// To the transport, this is an endpoint with no queues whose connect is rejected. It lives as long
// as a route depends on it.
class Directory::Lookup final : ChannelOwner, public std::enable_shared_from_this<Lookup> {
public:
    Lookup(Directory& directory, Target target, const ConnectSpec& to, DatagramOwner& owner)
        : directory_(directory),
          target_(std::move(target)),
          to_{to.remote, to.qualifier, lookup_request(), to.type_of_service},
          owner_(owner),
          timer_(directory.reactor_, [this] { conclude(); }),
          place_(directory.queue_.insert(directory.queue_.end(), this)) {}

    ~Lookup() {
        leave_queue();
        hang_up();
    }

    const Target& target() const noexcept { return target_; }
    const Address& remote() const noexcept { return to_.remote; }
    void add_waiter(uint64_t token) { tokens_.push_back(token); }

    void start() noexcept {
        leave_queue();
        timer_.start(directory_.time_limit_);
        const DAT_RETURN outcome = guarded("dat_ep_connect", [&] {
            std::set<Target> mark{target_};
            channel_ =
                directory_.transport_.connect({*this, zone_, nullptr, 0, 1, 0, 1, 0, 0}, to_);
            directory_.under_way_.merge(mark);
            channel_->start();
        });
        if (outcome != DAT_SUCCESS) note(CloseReason::broken);
    }

    void send(Incarnation from, Bytes message) const noexcept {
        peer_.send_message(from, listing_->qualifier, message);
    }

private:
    // Only a listener that is not ours accepts.
    void established(const Path&, Bytes) noexcept override { note(CloseReason::refused); }
    bool holds_shared_receives(uint32_t) noexcept override { return true; }
    void closed(CloseReason reason, Bytes reject_data) noexcept override {
        if (reason == CloseReason::peer_rejected) listing_ = Listing::decode(reject_data);
        note(reason == CloseReason::unreachable ? reason : CloseReason::refused);
    }
    // The transport holds `lock`, so acting on it must wait.
    void note(CloseReason reason) noexcept {
        if (std::exchange(noted_, true)) return;
        failure_ = reason;
        timer_.start();
    }

    void leave_queue() noexcept {
        if (!std::exchange(queued_, false)) return;
        directory_.queue_.erase(place_);
        directory_.joinable_.erase(target_);
    }

    void hang_up() noexcept {
        noted_ = true;
        if (!channel_) return;
        channel_->abort(CloseReason::disconnected);
        channel_.reset();
        directory_.under_way_.erase(target_);
        directory_.start_.start();
    }

    void conclude() noexcept {
        const std::shared_ptr<Lookup> alive = shared_from_this();
        hang_up();
        const bool found = listing_ && guarded("dat_ep_connect", [&] { locate(); }) == DAT_SUCCESS;
        for (const uint64_t token : std::exchange(tokens_, {})) {
            if (found) {
                owner_.on_ready(token);
            } else {
                owner_.on_failed(token, listing_ ? CloseReason::broken : failure_);
            }
        }
    }

    void locate() {
        const bool loopback = listing_->on_loopback && to_.remote.is_local();
        const Address host = loopback ? Address::loopback(AF_INET) : to_.remote;
        peer_ = {&directory_.choose_socket_(host), host.with_port(listing_->port),
                 listing_->incarnation};
    }

    Directory& directory_;
    const Target target_;
    const ConnectSpec to_;
    DatagramOwner& owner_;
    std::vector<uint64_t> tokens_;
    Timer timer_;
    Zone zone_;
    std::unique_ptr<Channel> channel_;
    bool noted_ = false;
    CloseReason failure_ = CloseReason::unreachable;
    std::optional<Listing> listing_;
    Peer peer_;
    bool queued_ = true;
    const std::list<Lookup*>::iterator place_;
};

class Directory::Dialled final : public Route {
public:
    Dialled(std::shared_ptr<Lookup> lookup, Incarnation from) noexcept
        : lookup_(std::move(lookup)), from_(from) {}

    const Address& remote() const noexcept override { return lookup_->remote(); }
    bool ready() const noexcept override { return false; }
    void send(Bytes message) noexcept override { lookup_->send(from_, message); }

private:
    const std::shared_ptr<Lookup> lookup_;
    const Incarnation from_;
};

Directory::Directory(TransportOwner& owner, Transport& transport, SocketChooser choose_socket)
    : reactor_(owner.reactor),
      transport_(transport),
      choose_socket_(std::move(choose_socket)),
      time_limit_(settings::read_milliseconds(settings::peer_timeout_ms)),
      start_(owner.reactor, [this] { start_lookups(); }) {}

std::unique_ptr<Route> Directory::dial(const ConnectSpec& to, Incarnation from,
                                       DatagramOwner& owner, uint64_t token) {
    const Target target{to.remote.host(), to.qualifier};
    const auto known = joinable_.find(target);
    std::shared_ptr<Lookup> lookup = known != joinable_.end() ? known->second.lock() : nullptr;
    if (!lookup) {
        lookup = std::make_shared<Lookup>(*this, target, to, owner);
        joinable_.emplace(target, lookup);
        start_.start();
    }
    auto route = std::make_unique<Dialled>(lookup, from);
    lookup->add_waiter(token);
    return route;
}

// One at a time for each target, so that a host that is down holds up no other.
void Directory::start_lookups() noexcept {
    for (auto next = queue_.begin(); next != queue_.end() && under_way_.size() < most_lookups;) {
        Lookup& lookup = **next++;
        if (!under_way_.contains(lookup.target())) lookup.start();
    }
}

}  // namespace dapple::soft::udp
