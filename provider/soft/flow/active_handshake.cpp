// The side of a flow's handshake that dials.
#include <cerrno>

#include "dat/common/status.hpp"
#include "provider/soft/flow/flow_link.hpp"
#include "provider/soft/flow/handshake.hpp"

namespace dapple::soft::flow {
namespace {

using namespace std::chrono_literals;
using Kind = SetupMessage::Kind;

class ActiveHandshake final : public Handshake, private ConnectionManager::Attempt {
public:
    ActiveHandshake(FlowShared& shared, LinkOwner& owner, const DialSpec& spec)
        : shared_(shared),
          owner_(owner),
          socket_(shared.manager.socket_at(spec.local)),
          nudges_(shared.nudges, spec.local, owner.task()),
          type_of_service_(spec.type_of_service),
          has_alternatives_(spec.has_alternatives),
          peer_(spec.remote.address),
          timer_(shared.reactor, [this] { on_timer(); }) {
        SetupMessage request{.kind = Kind::request,
                             .to = other_end(id_),
                             .type_of_service = spec.type_of_service,
                             .nudges = nudges_.address(),
                             .private_data = spec.private_data};
        for (const PortAddress& port : shared.port_addresses()) request.offers.push_back({port, 0});
        message_ = request.encode();
        shared.manager.add(id_, *this);
    }
    ~ActiveHandshake() override { shared_.manager.remove(id_, *this); }

    // A send that fails may end the attempt, which start() must not do, so the reactor sends.
    void start() noexcept override {
        last_heard_ = Clock::now();
        timer_.start();
    }
    void abandon() noexcept override {
        timer_.cancel();
        if (stage_ != Stage::requesting) socket_.send(peer_, {Kind::refuse, other_end(id_)});
        if (link_) link_->close({});
        stage_ = Stage::over;
    }

private:
    enum class Stage : uint8_t { requesting, pending, accepted, over };

    void on_message(const SetupMessage& message, const Address& from) override {
        if (stage_ == Stage::over) {
            if (!link_ && message.kind == Kind::accept)
                socket_.send(from, {Kind::refuse, other_end(id_)});
            return;
        }
        last_heard_ = Clock::now();
        unanswered_ = 0;
        // A page fault may hold the endpoint's lock, so an attempt that only waits does without it.
        if (message.kind == Kind::pending) return on_pending(from);
        const std::lock_guard guard(owner_.endpoint().lock);
        switch (message.kind) {
            case Kind::accept: return on_accept(message, from);
            case Kind::confirm: return on_confirm();
            case Kind::reject:
                return owner_.on_ended(CloseReason::peer_rejected, message.private_data);
            case Kind::no_common_rail:
                log::warning(
                    "cannot connect to %s: none of its rails can be paired with one of this IA's; "
                    "name rails of the same kind at both ends, as in dapl-flow:eth0",
                    peer_.numeric().data());
                return owner_.on_ended(CloseReason::unreachable, {});
            case Kind::refuse: return owner_.on_ended(CloseReason::refused, {});
            case Kind::request:
            case Kind::pending:
            case Kind::ready: return;
        }
    }

    // The listener may be freed from now on, so repeats go to the socket that has answered.
    void on_pending(const Address& from) noexcept {
        if (stage_ != Stage::requesting) return;
        stage_ = Stage::pending;
        peer_ = from;
    }

    void on_accept(const SetupMessage& accept, const Address& from) noexcept {
        if (stage_ == Stage::accepted) return;
        stage_ = Stage::accepted;
        peer_ = from;
        if (guarded("dat_ep_connect", [&] { create_link(accept); }) != DAT_SUCCESS) {
            return owner_.on_ended(CloseReason::refused, {});
        }
        // The peer may send as soon as it has `ready`, and its `confirm` may be lost.
        link_->open();
        repeats_ = 0;
        if (const int error = send()) fail_with(error);
    }

    void create_link(const SetupMessage& accept) {
        std::deque<Rail>& rails = shared_.stack.rails();
        std::vector<RailPair> pairs;
        for (const auto& [port, position] : accept.offers) {
            if (position >= rails.size() || rails[position].port->address().kind != port.kind)
                break;
            pairs.push_back({rails[position], port});
        }
        if (pairs.empty() || pairs.size() != accept.offers.size()) {
            owner_.endpoint().counters.add(TrafficCounter::malformed_frames);
            fail(error(DAT_INVALID_ADDRESS), "%s has accepted with rails that were not offered",
                 peer_.numeric().data());
        }
        peers_data_.assign(accept.private_data.begin(), accept.private_data.end());
        message_ = SetupMessage{Kind::ready, other_end(id_), accept.proof}.encode();
        link_.emplace(shared_.stack, owner_, SocketSpec{id_, peer_, pairs, type_of_service_},
                      nudges_, accept.nudges);
    }

    void on_confirm() noexcept {
        if (stage_ != Stage::accepted) return;
        stage_ = Stage::over;
        timer_.cancel();
        message_ = {};
        link_->establish(socket_.address(), std::exchange(peers_data_, {}));
    }

    // A repeat may have reached a listener that was freed after it had taken the request.
    void on_error(int error, const Address& to) noexcept override {
        if (stage_ == Stage::over || to.port() != peer_.port()) return;
        const std::lock_guard guard(owner_.endpoint().lock);
        fail_with(error);
    }

    void on_timer() noexcept {
        if (stage_ == Stage::over) return;
        // This process may itself have been stopped, so the peer must also have ignored repeats.
        constexpr uint32_t least_repeats = 3;
        const bool may_move_on = has_alternatives_ && stage_ == Stage::requesting;
        const Duration patience = may_move_on ? 2s : shared_.stack.timeouts.peer;
        const bool is_silent =
            ++unanswered_ > least_repeats && Clock::now() - last_heard_ > patience;
        if (const int error = is_silent ? ETIMEDOUT : send()) on_error(error, peer_);
    }

    // Returns 0, or an errno that no repeat would mend.
    int send() noexcept {
        const int error = socket_.send(peer_, message_);
        if (error == ENETUNREACH || error == EINVAL || error == EAFNOSUPPORT || error == EACCES) {
            return error;
        }
        timer_.start(backed_off(5ms, repeats_++));
        return 0;
    }

    // Needs the endpoint's lock.
    void fail_with(int error) noexcept {
        log::trace(log::Topic::connection, "cannot connect to %s: errno %d", peer_.numeric().data(),
                   error);
        const bool is_refusal = error == ECONNREFUSED;
        if (stage_ == Stage::requesting && is_refusal) {
            owner_.on_dial_failed({DialFailure::Kind::absent, "nothing listens on the port"});
        } else if (stage_ == Stage::requesting && has_alternatives_) {
            owner_.on_dial_failed({DialFailure::Kind::unreachable, "the address leads nowhere"});
        } else {
            owner_.on_ended(is_refusal ? CloseReason::refused : CloseReason::unreachable, {});
        }
    }

    FlowShared& shared_;
    LinkOwner& owner_;
    SetupSocket& socket_;
    const ConnectionId id_ = new_active_id();
    const NudgeSockets::Registration nudges_;
    const uint8_t type_of_service_;
    const bool has_alternatives_;

    // Until it is `over`, the stage changes only under the control lock.
    Stage stage_ = Stage::requesting;
    uint32_t repeats_ = 0;
    uint32_t unanswered_ = 0;
    Address peer_;
    TimePoint last_heard_;
    std::vector<std::byte> message_;  // the one that is being repeated
    std::vector<std::byte> peers_data_;
    Timer timer_;
    std::optional<FlowLink> link_;
};

}  // namespace

std::unique_ptr<Handshake> make_active_handshake(FlowShared& shared, LinkOwner& owner,
                                                 const DialSpec& spec) {
    // A socket on the loopback address can send nothing to another host.
    if (spec.local.is_loopback() && !spec.same_host) {
        fail(error(DAT_INVALID_ADDRESS, DAT_INVALID_ADDRESS_UNREACHABLE),
             "this IA's rails are on loopback and cannot reach %s; name an interface, as in "
             "dapl-flow:eth0",
             spec.remote.address.numeric().data());
    }
    return std::make_unique<ActiveHandshake>(shared, owner, spec);
}

}  // namespace dapple::soft::flow
