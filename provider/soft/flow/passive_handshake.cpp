// The side of a flow's handshake that listens.
#include "dat/common/status.hpp"
#include "provider/soft/flow/flow_link.hpp"
#include "provider/soft/flow/handshake.hpp"

namespace dapple::soft::flow {
namespace {

using Kind = SetupMessage::Kind;

// What a request has said, and how its rails pair with this IA's.
struct Proposal {
    ConnectionId id;
    Address local;  // the listener's
    Address peer;
    uint8_t type_of_service;
    NudgeAddress nudges;
    std::vector<RailPair> rails{};
    std::vector<SetupMessage::Offer> offers{};  // for the accept
};

class PassiveHandshake final : public Handshake, private ConnectionManager::Attempt {
public:
    PassiveHandshake(FlowShared& shared, LinkOwner& owner, SetupSocket& socket,
                     const Proposal& proposal, Bytes private_data)
        : shared_(shared),
          owner_(owner),
          socket_(socket),
          id_(proposal.id),
          local_(proposal.local),
          peer_(proposal.peer),
          nudges_(shared.nudges, proposal.local, owner.task()),
          accept_(SetupMessage{.kind = Kind::accept,
                               .to = other_end(id_),
                               .proof = proof_,
                               .nudges = nudges_.address(),
                               .offers = proposal.offers,
                               .private_data = private_data}
                      .encode()),
          timer_(shared.reactor, [this] { give_up(); }),
          link_(shared.stack, owner, {id_, peer_, proposal.rails, proposal.type_of_service},
                nudges_, proposal.nudges) {
        shared.manager.add(id_, *this);
    }
    ~PassiveHandshake() override {
        shared_.manager.remove(id_, *this);
        shared_.manager.remember({Kind::refuse, other_end(id_)});
    }

    void start() noexcept override {
        stage_ = Stage::accepted;
        socket_.send(peer_, accept_);
        timer_.start(shared_.handshake_timeout);
    }
    void abandon() noexcept override {
        stage_ = Stage::abandoned;
        timer_.cancel();
        link_.close({});
        socket_.send(peer_, {Kind::refuse, other_end(id_)});
    }

private:
    enum class Stage : uint8_t { unstarted, accepted, established, abandoned };

    // Answers go to where the request came from, since only that address has paid for them.
    void on_message(const SetupMessage& message, const Address& from) override {
        if (!from.same_host(peer_)) return;
        if (message.kind == Kind::refuse) return give_up();
        if (stage_ == Stage::abandoned) return socket_.send(peer_, {Kind::refuse, other_end(id_)});
        if (message.kind == Kind::request && stage_ == Stage::accepted)
            socket_.send(peer_, accept_);
        if (message.kind != Kind::ready || message.proof != proof_) return;

        // Data may follow `confirm` at once, and a flow that is not open would drop it.
        if (stage_ == Stage::accepted) link_.open();
        socket_.send(peer_, {Kind::confirm, other_end(id_)});
        if (stage_ != Stage::accepted) return;
        stage_ = Stage::established;
        timer_.cancel();
        accept_ = {};
        const std::lock_guard guard(owner_.endpoint().lock);
        link_.establish(local_, {});
    }

    void on_error(int /*error*/, const Address& /*to*/) noexcept override { give_up(); }

    void give_up() noexcept {
        if (stage_ != Stage::accepted) return;
        const std::lock_guard guard(owner_.endpoint().lock);
        owner_.on_ended(CloseReason::accept_failed, {});
    }

    FlowShared& shared_;
    LinkOwner& owner_;
    SetupSocket& socket_;
    const ConnectionId id_;
    const uint64_t proof_ = random_value<uint64_t>();
    const Address local_;
    const Address peer_;
    const NudgeSockets::Registration nudges_;
    Stage stage_ = Stage::unstarted;
    std::vector<std::byte> accept_;
    Timer timer_;
    FlowLink link_;
};

class FlowRequest final : public LinkRequest, private ConnectionManager::Attempt {
public:
    FlowRequest(FlowShared& shared, SetupSocket& socket, Proposal proposal, Bytes private_data)
        : shared_(shared),
          socket_(socket),
          proposal_(std::move(proposal)),
          private_data_(private_data.begin(), private_data.end()) {
        shared.manager.add(proposal_.id, *this);
        say_pending();
    }
    ~FlowRequest() override { answer(Kind::refuse, {}); }

    const Address& remote() const noexcept override { return proposal_.peer; }
    Bytes private_data() const noexcept override { return private_data_; }

    std::unique_ptr<Handshake> accept(LinkOwner& owner, Bytes private_data) override {
        return std::make_unique<PassiveHandshake>(shared_, owner, socket_, proposal_, private_data);
    }
    void reject(Bytes private_data) noexcept override { answer(Kind::reject, private_data); }

private:
    // An active side that has given up will refuse the accept, so there is nothing to note here.
    void on_message(const SetupMessage& message, const Address& /*from*/) override {
        if (message.kind == Kind::request) say_pending();
    }
    void on_error(int /*error*/, const Address& /*to*/) noexcept override {}

    void say_pending() noexcept {
        socket_.send(proposal_.peer, {Kind::pending, other_end(proposal_.id)});
    }

    void answer(Kind kind, Bytes private_data) noexcept {
        if (!shared_.manager.remove(proposal_.id, *this)) return;
        const SetupMessage message{
            .kind = kind, .to = other_end(proposal_.id), .private_data = private_data};
        shared_.manager.remember(message);
        socket_.send(proposal_.peer, message);
    }

    FlowShared& shared_;
    SetupSocket& socket_;
    const Proposal proposal_;
    const std::vector<std::byte> private_data_;
};

}  // namespace

std::unique_ptr<LinkRequest> make_request(FlowShared& shared, const SetupMessage& request,
                                          const Address& local, const Address& from) {
    SetupSocket& socket = shared.manager.socket_at(local);
    const std::vector<PortAddress> own = shared.port_addresses();
    std::vector<PortAddress> peers;
    peers.reserve(request.offers.size());
    for (const SetupMessage::Offer& offer : request.offers) peers.push_back(offer.port);

    Proposal proposal{request.to, local, from, request.type_of_service, request.nudges};
    for (const Pairing& pair : pair_ports(own, peers, from.same_host(local) || from.is_local())) {
        proposal.rails.push_back({shared.stack.rails()[pair.own], peers[pair.peers]});
        proposal.offers.push_back({own[pair.own], static_cast<uint8_t>(pair.peers)});
    }
    if (proposal.rails.empty()) {
        socket.send(from, {Kind::no_common_rail, other_end(request.to)});
        return nullptr;
    }
    return std::make_unique<FlowRequest>(shared, socket, std::move(proposal), request.private_data);
}

}  // namespace dapple::soft::flow
