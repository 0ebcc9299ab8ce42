// The handshake. The connecting end sends a request, and the other answers. An accept brings the
// segment, and the connecting end then sends its liveness lock if the other does not have it yet.
//
// The kernel limits the files that one user has in transit to `ulimit -n`. So a file is sent only
// to a process that has just spoken, and never waits in the backlog of one that is stopped.
#include "provider/soft/shm/shm_carrier.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <map>

#include "dat/common/settings.hpp"
#include "dat/common/status.hpp"
#include "provider/core/spi/socket_listener.hpp"
#include "provider/soft/memory/memory_file.hpp"
#include "provider/soft/shm/records.hpp"

namespace dapple::soft::shm {
namespace {

using namespace std::chrono_literals;
using End = Attachment::End;

constexpr const char* link_name = "shm";

bool is_shortage(int error) noexcept {
    return error == EAGAIN || error == ETOOMANYREFS || error == EMFILE || error == ENFILE ||
           error == ENOMEM || error == ENOBUFS;
}

Mapping map_segment(int file) noexcept {
    return Mapping::shared(file, sizeof(Segment), Mapping::Access::read_write);
}

class ShmCarrier final : public Carrier {
public:
    explicit ShmCarrier(const CarrierContext& its_context) : context(its_context) {}

    std::unique_ptr<Listener> listen(const ServiceAddress& at, LinkRequestHandler handler) override;
    bool reaches(const DialSpec& spec) const noexcept override { return spec.same_host; }
    std::unique_ptr<Handshake> dial(LinkOwner& owner, const DialSpec& spec) override;
    void poll(std::span<Link* const> links, std::span<bool> ready) noexcept override {
        for (size_t i = 0; i < links.size(); ++i)
            ready[i] = static_cast<ShmLink*>(links[i])->has_input();
    }
    void thread_started() noexcept override { liveness.acquire(); }
    void thread_stopping() noexcept override { liveness.release(); }

    std::shared_ptr<Peer> find_peer(const Identity& identity, pid_t process);
    HandshakeMessage message(Message type, const Address& address, Bytes data = {}) const noexcept {
        return HandshakeMessage::make(type, liveness.identity(), address, data);
    }
    uint32_t next_connection() noexcept {
        return static_cast<uint32_t>(liveness.identity().token) + ++accepted_;
    }
    // A shortage that lasts is worth one line.
    void note_lasting_shortage() noexcept {
        if (std::exchange(shortage_logged_, true)) return;
        log::warning("connections over shared memory are waiting for descriptors; raise ulimit -n");
    }

    const CarrierContext context;
    LivenessLock liveness;
    Relaxed<uint32_t> peer_count{0};
    const CopyPolicy policy{
        settings::read_text(settings::shm_direct) == "on",
        std::chrono::microseconds(settings::read_number(settings::shm_split_us))};

private:
    std::map<std::pair<pid_t, uint64_t>, std::weak_ptr<Peer>> peers_;
    uint32_t accepted_ = 0;
    bool shortage_logged_ = false;
};

// What the two ends' handshakes share: a step that is repeated after a shortage, and the link.
class ShmHandshake : public Handshake {
public:
    void abandon() noexcept override {
        retry_.cancel();
        attachment_.socket.reset();
    }

protected:
    ShmHandshake(ShmCarrier& carrier, LinkOwner& owner, End end)
        : carrier_(carrier),
          owner_(owner),
          attachment_{.socket = {},
                      .segment = {},
                      .peer = {},
                      .end = end,
                      .policy = carrier.policy,
                      .identity = 0,
                      .peer_count = carrier.peer_count},
          retry_(carrier.context.owner.reactor, [this] { step_under_lock(); }) {}

    virtual void step() noexcept = 0;
    void step_under_lock() noexcept {
        const std::lock_guard guard(owner_.endpoint().lock);
        if (attachment_.socket) step();
    }
    void retry_later() noexcept {
        constexpr Clock::duration longest_pause = 128ms;
        if (pause_ == longest_pause) carrier_.note_lasting_shortage();
        pause_ = std::min(2 * pause_, longest_pause);
        retry_.start(pause_);
    }
    void establish(Bytes private_data) noexcept {
        ShmLink& link = link_.emplace(owner_, std::move(attachment_));
        owner_.on_established(link, path_, link.traits(), private_data);
    }
    int socket() const noexcept { return attachment_.socket.get(); }

    ShmCarrier& carrier_;
    LinkOwner& owner_;
    Attachment attachment_;
    Path path_;

private:
    Timer retry_;
    Clock::duration pause_ = 500us;
    std::optional<ShmLink> link_;
};

class ConnectingEnd final : public ShmHandshake {
public:
    ConnectingEnd(ShmCarrier& carrier, LinkOwner& owner, const DialSpec& spec)
        : ShmHandshake(carrier, owner, End::connecting),
          qualifier_(spec.remote.qualifier),
          message_(std::make_unique<HandshakeMessage>(
              carrier.message(Message::request, spec.local, spec.private_data))),
          watch_(carrier.context.owner.reactor, [this](uint32_t) { step_under_lock(); }) {
        path_ = {spec.local, spec.remote.address, link_name};
        attachment_.socket = open_control_socket();
        // The answer brings two files. If pending connects took every descriptor, none could
        // finish.
        const std::array spare{duplicate(socket()), duplicate(socket())};
    }

    void start() noexcept override {
        if (!connect_to(socket(), {path_.remote, qualifier_})) {
            return fail(is_shortage(errno) ? listener_is_busy : no_listener);
        }
        const std::optional<pid_t> process = trusted_process(socket());
        if (!process) return fail({DialFailure::Kind::unusable, "the listener is another user's"});
        process_ = *process;
        if (!send_message(socket(), *message_) || !watch_.set(socket(), EPOLLIN))
            fail(listener_is_busy);
    }
    void abandon() noexcept override {
        watch_.clear();
        ShmHandshake::abandon();
    }

private:
    static constexpr DialFailure no_listener{
        DialFailure::Kind::absent,
        "the listener offers no shared memory to this user in this network namespace"};
    static constexpr DialFailure listener_is_busy{DialFailure::Kind::busy, ""};
    static constexpr DialFailure no_answer{
        DialFailure::Kind::unusable,
        "the listener hung up: it has exited, or is an older version of Dapple, which lays out "
        "shared memory differently"};
    static constexpr DialFailure other_version{
        DialFailure::Kind::unusable,
        "the listener's version of Dapple lays out shared memory differently"};

    static Descriptor duplicate(int socket) {
        return checked(Descriptor::open([&] { return fcntl(socket, F_DUPFD_CLOEXEC, 0); }),
                       "receive shared memory");
    }
    void fail(DialFailure failure) noexcept { owner_.on_dial_failed(failure); }

    void step() noexcept override {
        if (!attachment_.segment && !read_answer()) return;
        const int lock = carrier_.liveness.file();
        if (message_->wants_liveness_lock != 0 && lock >= 0 &&
            !send_message(socket(), Message::liveness_lock, {lock, -1}) && is_shortage(errno)) {
            return retry_later();
        }
        const std::unique_ptr<HandshakeMessage> answer = std::move(message_);
        establish(answer->private_data());
    }

    // The answer stays in the socket until there are descriptors for its files.
    bool read_answer() noexcept {
        const Received received = receive_message(socket(), MSG_PEEK);
        if (received.outcome == Received::Outcome::nothing) return false;
        watch_.clear();
        const auto answer = received.as<HandshakeMessage>();
        if (received.outcome == Received::Outcome::reset) {
            fail(no_listener);
        } else if (received.outcome == Received::Outcome::end) {
            fail(no_answer);
        } else if (!answer || !answer->is_compatible()) {
            fail(other_version);
        } else if (answer->type != Message::accept) {
            take_refusal(*answer);
        } else if (received.files_lost) {
            retry_later();
        } else {
            discard_message(socket());
            *message_ = *answer;
            if (guarded("dat_ep_connect", [&] { attach(received); }) == DAT_SUCCESS) return true;
            owner_.on_ended(CloseReason::broken, {});
        }
        return false;
    }

    void take_refusal(const HandshakeMessage& answer) noexcept {
        switch (answer.type) {
            case Message::reject:
                return owner_.on_ended(CloseReason::peer_rejected, answer.private_data());
            case Message::busy: return fail(listener_is_busy);
            case Message::unusable:
                return fail(
                    {DialFailure::Kind::unusable, "the listener cannot create shared memory"});
            default: return owner_.on_ended(CloseReason::refused, {});
        }
    }

    void attach(const Received& accept) {
        const int file = accept.files[0].get();
        if (file < 0 || !is_sound_memory_file(file, sizeof(Segment))) {
            dapple::fail(error(DAT_INTERNAL_ERROR), "the peer accepted without a sound segment");
        }
        attachment_.peer = carrier_.find_peer(message_->identity, process_);
        attachment_.peer->attach_liveness_lock(accept.files[1].get());
        attachment_.identity = message_->connection;
        attachment_.segment = map_segment(file);
        if (!attachment_.segment) fail_errno("map a shared segment");
    }

    const DAT_CONN_QUAL qualifier_;
    pid_t process_ = 0;
    std::unique_ptr<HandshakeMessage> message_;  // the request, and then the accept
    Watch watch_;
};

// A connection to the listener, from its accept4 to the consumer's decision.
struct Caller {
    // Answers with anything but an accept, and hangs up.
    void turn_away(Message answer, Bytes data = {}) noexcept {
        const Descriptor closing = std::move(socket);
        if (closing) send_message(closing.get(), carrier.message(answer, path.local, data));
    }

    ShmCarrier& carrier;
    Descriptor socket;
    Path path;
    pid_t process = 0;
    HandshakeMessage request{};
};

class AcceptingEnd final : public ShmHandshake {
public:
    // Takes the caller's socket only if it succeeds.
    AcceptingEnd(LinkOwner& owner, Caller& caller, Bytes private_data)
        : ShmHandshake(caller.carrier, owner, End::accepting),
          answer_(std::make_unique<HandshakeMessage>(
              carrier_.message(Message::accept, caller.path.local, private_data))) {
        do {
            file_ = create_memory_file("dapple-link", sizeof(Segment));
        } while (!file_ && errno == EMFILE && carrier_.context.handshakes.evict_oldest());
        if (file_) attachment_.segment = map_segment(file_.get());
        if (!attachment_.segment) fail_errno("create shared memory");
        initialise_segment(attachment_.segment.data());
        attachment_.peer = carrier_.find_peer(caller.request.identity, caller.process);
        attachment_.identity = answer_->connection = carrier_.next_connection();
        answer_->wants_liveness_lock = attachment_.peer->has_liveness_lock() ? 0 : 1;
        path_ = caller.path;
        attachment_.socket = std::move(caller.socket);
    }

    void start() noexcept override { step(); }

private:
    void step() noexcept override {
        if (!send_message(socket(), *answer_, {file_.get(), carrier_.liveness.file()})) {
            if (is_shortage(errno)) return retry_later();
            return owner_.on_ended(CloseReason::accept_failed, {});
        }
        file_.reset();
        answer_.reset();
        establish({});
    }

    std::unique_ptr<HandshakeMessage> answer_;
    Descriptor file_;
};

class ShmRequest final : public LinkRequest {
public:
    explicit ShmRequest(Caller&& caller) noexcept : caller_(std::move(caller)) {}
    ~ShmRequest() override { caller_.turn_away(Message::refuse); }

    const Address& remote() const noexcept override { return caller_.path.remote; }
    Bytes private_data() const noexcept override { return caller_.request.private_data(); }
    void reject(Bytes data) noexcept override { caller_.turn_away(Message::reject, data); }
    std::unique_ptr<Handshake> accept(LinkOwner& owner, Bytes data) override {
        return std::make_unique<AcceptingEnd>(owner, caller_, data);
    }

private:
    Caller caller_;
};

class ShmRequestReader final : public RequestReader {
public:
    ShmRequestReader(Caller&& caller, const LinkRequestHandler& handler) noexcept
        : caller_(std::move(caller)), handler_(handler) {}
    // A caller that was too slow, or was evicted, may try again.
    ~ShmRequestReader() override { caller_.turn_away(answer_if_stray_); }

    int descriptor() const noexcept override { return caller_.socket.get(); }

    State read() override {
        const std::optional<pid_t> process = trusted_process(descriptor());
        if (!process) return State::stray;
        const Received received = receive_message(descriptor());
        if (received.outcome == Received::Outcome::nothing) return State::incomplete;
        // A caller of another version tells that from the version in the answer.
        const auto request = received.as<HandshakeMessage>();
        if (!request || request->type != Message::request || !request->is_compatible()) {
            return State::stray;
        }
        const auto remote = Address::from(reinterpret_cast<const sockaddr*>(&request->address));
        if (!remote) return State::stray;
        if (!can_create_segments()) answer_if_stray_ = Message::unusable;
        if (answer_if_stray_ == Message::unusable) return State::stray;
        caller_.process = *process;
        caller_.request = *request;
        caller_.path.remote = *remote;
        return State::complete;
    }

    void deliver() override { handler_(std::make_unique<ShmRequest>(std::move(caller_))); }

private:
    // The liveness lock is a memory file too, so its existence shows that those are allowed.
    bool can_create_segments() const noexcept {
        rlimit limit{};
        return caller_.carrier.liveness.file() >= 0 &&
               (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= sizeof(Segment));
    }

    Caller caller_;
    const LinkRequestHandler& handler_;
    Message answer_if_stray_ = Message::busy;
};

std::unique_ptr<Listener> ShmCarrier::listen(const ServiceAddress& at, LinkRequestHandler handler) {
    Descriptor socket = open_control_socket();
    // A wildcard's name excludes no other. It holds that of 127.0.0.1 too, without listening there,
    // so that an IA with the default address cannot take the same qualifier and its connections.
    const auto reservation = std::make_shared<Descriptor>();
    const Address loopback = Address::loopback(AF_INET);
    if (at.address.is_wildcard() && at.address.covers(loopback))
        *reservation = open_control_socket();
    if ((*reservation && !bind_to(reservation->get(), {loopback, at.qualifier})) ||
        !bind_to(socket.get(), at) || ::listen(socket.get(), INT32_MAX) != 0) {
        if (errno == EADDRINUSE) return nullptr;
        fail_errno("listen on a Unix socket");
    }
    const auto make_reader = [this, local = at.address, reservation,
                              handler = std::move(handler)](Descriptor accepted) {
        return std::make_unique<ShmRequestReader>(
            Caller{*this, std::move(accepted), {local, {}, link_name}}, handler);
    };
    return std::make_unique<SocketListener>(context.owner.reactor, context.handshakes,
                                            std::move(socket), make_reader);
}

std::unique_ptr<Handshake> ShmCarrier::dial(LinkOwner& owner, const DialSpec& spec) {
    return std::make_unique<ConnectingEnd>(*this, owner, spec);
}

std::shared_ptr<Peer> ShmCarrier::find_peer(const Identity& identity, pid_t process) {
    const std::pair key(process, identity.token);
    if (const auto known = peers_.find(key); known != peers_.end()) return known->second.lock();
    std::shared_ptr<Peer> peer(new Peer(identity, process), [this, key](const Peer* last) {
        peers_.erase(key);
        peer_count = peers_.size();
        delete last;
    });
    peers_.emplace(key, peer);
    peer_count = peers_.size();
    return peer;
}

}  // namespace

std::unique_ptr<Carrier> make_carrier(const CarrierContext& context) {
    return std::make_unique<ShmCarrier>(context);
}

}  // namespace dapple::soft::shm
