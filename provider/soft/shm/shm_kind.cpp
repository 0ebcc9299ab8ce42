// The handshake. The connecting end makes the segment and sends it with its request; the other
// answers with accept, reject or refuse. Closing without an answer means that it cannot use shared
// memory, and the connecting end may then try another link.
#include "provider/soft/shm/shm_kind.hpp"

#include <map>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "provider/soft/memory/memory_file.hpp"
#include "provider/soft/shm/short.hpp"

namespace dapple::soft::shm {
namespace {

constexpr const char* link_name = "shm";

Mapping map_segment(int file) noexcept {
    return Mapping::shared(file, sizeof(Segment), Mapping::Access::read_write);
}

class ShmKind final : public LinkKind {
public:
    Descriptor listen(const ServiceAddress& at) override;
    std::unique_ptr<RequestReader> greet(Descriptor accepted, const ServiceAddress& at) override;
    std::unique_ptr<Link> dial(LinkOwner& owner, const DialSpec& spec) override;
    void thread_started() noexcept override { pulse_.begin(); }
    void thread_stopping() noexcept override { pulse_.end(); }

    const Pulse& pulse() const noexcept { return pulse_; }
    const CopyPolicy& policy() const noexcept { return policy_; }
    std::shared_ptr<Peer> meet(const Identity& identity, pid_t process, int pulse_file);

private:
    Pulse pulse_;
    CopyPolicy policy_{settings::read_text(settings::shm_direct) == "on",
                       std::chrono::microseconds(settings::read_number(settings::shm_split_us))};
    std::map<std::pair<pid_t, uint64_t>, std::weak_ptr<Peer>> peers_;
};

class ConnectingLink final : public ShmLink {
public:
    ConnectingLink(ShmKind& kind, LinkOwner& link_owner, const DialSpec& spec, Descriptor& socket,
                   Descriptor file, Mapping& shared) noexcept
        : ShmLink(link_owner, socket, shared, End::connecting),
          kind_(kind),
          file_(std::move(file)),
          request_(Greeting::make(Message::request, kind.pulse().identity(), spec.local,
                                  spec.private_data)),
          local_(spec.local),
          remote_(spec.remote) {}

    void start() noexcept override {
        const Descriptor file = std::move(file_);
        const auto process =
            connect_to(descriptor(), remote_) ? trusted_process(descriptor()) : std::nullopt;
        if (!process || !send_message(descriptor(), request_, {file.get(), kind_.pulse().file()})) {
            return owner().on_absent();
        }
        process_ = *process;
    }

    void on_ready(uint32_t epoll_events) noexcept override {
        if (is_open()) return ShmLink::on_ready(epoll_events);
        Received received = receive_message(descriptor());
        if (received.outcome == Received::Outcome::nothing) return;
        const auto answer = received.as<Greeting>();
        if (!answer || !answer->is_compatible()) return owner().on_absent();
        if (answer->type == Message::reject) {
            return owner().on_ended(CloseReason::peer_rejected, answer->private_data());
        }
        if (answer->type != Message::accept) return owner().on_ended(CloseReason::refused, {});

        std::shared_ptr<Peer> peer;
        guarded("dat_ep_connect",
                [&] { peer = kind_.meet(answer->identity, process_, received.files[0].get()); });
        // Before the event, on which the consumer may use its last descriptor.
        received.files = {};
        if (!peer) return owner().on_ended(CloseReason::broken, {});
        open(std::move(peer), kind_.policy(), {local_, remote_.address, link_name},
             answer->private_data());
    }

private:
    ShmKind& kind_;
    Descriptor file_;
    Greeting request_;
    Address local_;
    ServiceAddress remote_;
    pid_t process_ = 0;
};

// A request that has been read, with all that it brought.
struct Caller {
    Descriptor socket;
    Mapping segment;
    std::shared_ptr<Peer> peer;
    Greeting request{};
    Path path;
};

class AcceptingLink final : public ShmLink {
public:
    AcceptingLink(ShmKind& kind, LinkOwner& link_owner, Caller& caller, Bytes private_data) noexcept
        : ShmLink(link_owner, caller.socket, caller.segment, End::accepting),
          kind_(kind),
          caller_(std::move(caller.peer)),
          path_(caller.path),
          answer_(Greeting::make(Message::accept, kind.pulse().identity(), path_.local,
                                 private_data)) {}

    void start() noexcept override {
        // The kernel limits how many files one user has in transit; the pulse is the one to spare.
        if (!send_message(descriptor(), answer_, {kind_.pulse().file(), -1}) &&
            !send_message(descriptor(), answer_)) {
            return owner().on_ended(CloseReason::accept_failed, {});
        }
        open(std::move(caller_), kind_.policy(), path_, {});
    }

private:
    ShmKind& kind_;
    std::shared_ptr<Peer> caller_;
    Path path_;
    Greeting answer_;
};

class ShmOffer final : public LinkRequest {
public:
    ShmOffer(ShmKind& kind, Caller&& caller) noexcept : kind_(kind), caller_(std::move(caller)) {}
    ~ShmOffer() override { turn_away(Message::refuse, {}); }

    const Address& remote() const noexcept override { return caller_.path.remote; }
    Bytes private_data() const noexcept override { return caller_.request.private_data(); }
    void reject(Bytes data) noexcept override { turn_away(Message::reject, data); }

    std::unique_ptr<Link> accept(LinkOwner& owner, Bytes data) override {
        return std::make_unique<AcceptingLink>(kind_, owner, caller_, data);
    }

private:
    void turn_away(Message answer, Bytes data) noexcept {
        const Descriptor socket = std::move(caller_.socket);
        if (socket)
            send_message(socket.get(), Greeting::make(answer, {}, caller_.path.local, data));
    }

    ShmKind& kind_;
    Caller caller_;
};

class ShmGreeter final : public RequestReader {
public:
    ShmGreeter(ShmKind& kind, Descriptor socket, const ServiceAddress& at) noexcept : kind_(kind) {
        caller_.socket = std::move(socket);
        caller_.path = {.local = at.address, .remote = {}, .link = link_name};
    }

    int descriptor() const noexcept override { return caller_.socket.get(); }

    State read() override {
        const std::optional<pid_t> process = trusted_process(descriptor());
        if (!process) return State::stray;
        const Received received = receive_message(descriptor());
        if (received.outcome == Received::Outcome::nothing) return State::incomplete;
        const auto request = received.as<Greeting>();
        if (!request || request->type != Message::request || !request->is_compatible()) {
            return State::stray;
        }
        const auto remote = Address::from(reinterpret_cast<const sockaddr*>(&request->address));
        const int file = received.files[0].get();
        if (file < 0)
            log::warning("a connection request came without its segment; raise ulimit -n");
        if (!remote || !is_sound_memory_file(file, sizeof(Segment))) return State::stray;

        caller_.segment = map_segment(file);
        if (!caller_.segment) fail_errno("map a shared segment");
        caller_.peer = kind_.meet(request->identity, *process, received.files[1].get());
        caller_.request = *request;
        caller_.path.remote = *remote;
        return State::complete;
    }

    std::unique_ptr<LinkRequest> offer() override {
        return std::make_unique<ShmOffer>(kind_, std::move(caller_));
    }

private:
    ShmKind& kind_;
    Caller caller_;
};

Descriptor ShmKind::listen(const ServiceAddress& at) {
    Descriptor socket = open_control_socket();
    if (bind_to(socket.get(), at) && ::listen(socket.get(), INT32_MAX) == 0) return socket;
    if (errno != EADDRINUSE) fail_errno("listen on a Unix socket");
    return {};
}

std::unique_ptr<RequestReader> ShmKind::greet(Descriptor accepted, const ServiceAddress& at) {
    return std::make_unique<ShmGreeter>(*this, std::move(accepted), at);
}

std::unique_ptr<Link> ShmKind::dial(LinkOwner& owner, const DialSpec& spec) {
    Descriptor socket = open_control_socket();
    Descriptor file =
        checked(create_memory_file("dapple-link", sizeof(Segment)), "create shared memory");
    Mapping segment = map_segment(file.get());
    if (!segment) fail_errno("map a shared segment");
    return std::make_unique<ConnectingLink>(*this, owner, spec, socket, std::move(file), segment);
}

std::shared_ptr<Peer> ShmKind::meet(const Identity& identity, pid_t process, int pulse_file) {
    const std::pair key(process, identity.token);
    if (const auto known = peers_.find(key); known != peers_.end()) return known->second.lock();
    std::shared_ptr<Peer> peer(new Peer(identity, process, pulse_file),
                               [this, key](const Peer* last) {
                                   peers_.erase(key);
                                   delete last;
                               });
    peers_.emplace(key, peer);
    return peer;
}

}  // namespace

std::unique_ptr<LinkKind> make_shm_kind() { return std::make_unique<ShmKind>(); }

}  // namespace dapple::soft::shm
