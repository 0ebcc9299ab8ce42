// libdaplflowud: a rail on one UD queue pair, for InfiniBand and RoCE.
#include <pthread.h>

#include <cerrno>
#include <cstdio>
#include <mutex>
#include <new>

#include "dat/common/status.hpp"
#include "dat/common/uncancellable.hpp"
#include "provider/soft/flow/ud/receive_ring.hpp"
#include "provider/soft/flow/ud/send_ring.hpp"
#include "provider/soft/flow/ud_module.hpp"
#include "provider/verbs/device_list.hpp"
#include "provider/verbs/status_map.hpp"

namespace dapple::soft::flow::ud {
namespace {

class CompletionChannel
    : public verbs::ForkSafeHandle<ibv_comp_channel, verbs::close_completion_channel> {
public:
    explicit CompletionChannel(const verbs::Device& device) {
        if (!open([&] { return ibv_create_comp_channel(device.context()); })) {
            fail_errno("create a completion channel");
        }
    }
};

verbs::PdHandle allocate_pd(const verbs::Device& device) {
    verbs::PdHandle pd(ibv_alloc_pd(device.context()));
    if (!pd) verbs::fail_to_create("allocate a protection domain", errno, DAT_RESOURCE_DEVICE);
    return pd;
}

class UdPort final : public Port {
public:
    explicit UdPort(const verbs::DeviceSpec& spec)
        : device_(spec),
          pd_(allocate_pd(device_)),
          channel_(device_),
          handles_(device_, *pd_),
          qp_(QueuePair::create(device_, *pd_, *channel_.get())),
          address_(describe()),
          self_(target_at(address_, 0)),
          sends_(device_, *qp_),
          receives_(*qp_) {
        if (!self_.handle) fail_errno("create an address handle");
        if (const int problem = start()) {
            verbs::fail_to_create("start a UD queue pair", problem, DAT_RESOURCE_DEVICE);
        }
    }

    // The last packets are the resets that tell the peers of the close. The queue pair goes before
    // the address handles that its sends may still name.
    ~UdPort() override {
        sends_.drain(self_);
        qp_.reset();
    }

    const PortAddress& address() const noexcept override { return address_; }
    // The device's invariant CRC covers each packet from end to end.
    Checksum checksum() const noexcept override { return Checksum::none; }

    std::unique_ptr<Destination> resolve(const PortAddress& remote,
                                         uint8_t type_of_service) override {
        Target target = target_at(remote, type_of_service);
        return target.handle ? std::make_unique<Peer>(std::move(target)) : nullptr;
    }
    void send(const Destination& to, Bytes packets, size_t packet_size) noexcept override {
        const std::lock_guard guard(send_lock_);
        sends_.send(static_cast<const Peer&>(to).target, packets, packet_size);
    }

    bool receive(Receiver& receiver, uint32_t /*epoll_events*/) noexcept override {
        const ReceiveRing::Outcome outcome =
            receives_.poll([&](const ibv_wc& completion, const ibv_grh& header, Bytes packet) {
                sender_ = handles_.origin_of(completion, header);
                sender_queue_pair_ = completion.src_qp;
                receiver.on_packets(packet, packet.size(), sender_.is_marked);
            });
        // Soft-RoCE fails the whole queue pair when one send finds no route. If it cannot start
        // again, the device is gone, and the flows notice the silence.
        if (outcome == ReceiveRing::Outcome::flushed) start();
        return outcome == ReceiveRing::Outcome::more;
    }

    // A new address handle would allocate, and may wait for ARP, so only known ports are answered.
    void reply(Bytes packet) noexcept override {
        const Peer sender({handles_.find(sender_), sender_queue_pair_, queue_key});
        if (sender.target.handle) send(sender, packet, packet.size());
    }

    int descriptor() const noexcept override { return channel_.events_descriptor(); }

    // Each request raises one event at most, so taking one here keeps them from piling up. A CQ
    // cannot be examined without emptying it, so there may always be input.
    bool arm() noexcept override {
        const Uncancellable uncancellable;
        ibv_cq* cq = nullptr;
        void* context = nullptr;
        if (ibv_get_cq_event(channel_.get(), &cq, &context) == 0) ibv_ack_cq_events(cq, 1);
        ibv_req_notify_cq(&qp_->receive_cq(), 0);
        return false;
    }

private:
    struct Peer final : Destination {
        explicit Peer(Target where) noexcept : target(std::move(where)) {}
        const Target target;
    };

    PortAddress describe() const noexcept {
        return {.kind = device_.is_roce() ? PortAddress::Kind::roce : PortAddress::Kind::infiniband,
                .host = handles_.own_gid(),
                .port = handles_.own_lid(),
                .queue_pair = qp_->get().qp_num,
                .queue_key = queue_key,
                .packet_size = static_cast<uint16_t>(device_.mtu()),
                .buffer = qp_->send_depth() * device_.mtu()};
    }

    Target target_at(const PortAddress& remote, uint8_t type_of_service) {
        return {handles_.resolve(remote, type_of_service), remote.queue_pair, remote.queue_key};
    }

    // Returns an errno. The CQ is armed before any receive is posted, since a flush that is
    // discarded here may have used up the caller's request.
    int start() noexcept {
        const Uncancellable uncancellable;
        const std::lock_guard guard(send_lock_);
        if (const int problem = qp_->start()) return problem;
        sends_.forget_sends();
        arm();
        return receives_.fill();
    }

    const verbs::Device device_;
    const verbs::PdHandle pd_;
    const CompletionChannel channel_;
    AddressHandles handles_;
    std::unique_ptr<QueuePair> qp_;
    const PortAddress address_;
    const Target self_;

    alignas(cache_line) SpinLock send_lock_{LockRank::buffer_pool};
    SendRing sends_;

    alignas(cache_line) ReceiveRing receives_;
    Origin sender_{};
    uint32_t sender_queue_pair_ = 0;
};

// This module has its own table of descriptors for a child to close. It does not hold up a fork, as
// libdaplsoft's handler may then wait for a thread that is opening a rail. A child that is forked
// at that moment may thus keep the new descriptors until it execs.
void watch_for_forks() {
    static const int outcome = pthread_atfork(nullptr, nullptr, descriptors::after_fork_in_child);
    if (outcome != 0) throw std::bad_alloc();
}

std::unique_ptr<Port> open_port(const char* name, uint8_t port_number) {
    watch_for_forks();
    const verbs::DeviceList devices;
    ibv_device* const device = devices.find(name);
    if (device == nullptr) {
        fail(bare(DAT_INVALID_ADDRESS),
             "libibverbs does not list it; install its driver (ibverbs-providers), and check that "
             "/dev/infiniband is there");
    }
    if (device->transport_type != IBV_TRANSPORT_IB) {
        fail(error(DAT_MODEL_NOT_SUPPORTED),
             "only InfiniBand and RoCE have UD queue pairs; name its network interface instead");
    }
    return std::make_unique<UdPort>(verbs::DeviceSpec{*device, port_number, {}, "flow", {}, 0});
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OpenUdPort dapple_flow_open_ud_port;

Port* dapple_flow_open_ud_port(const char* device, uint8_t port_number,
                               UdProblem& problem) noexcept {
    try {
        return open_port(device, port_number).release();
    } catch (const std::exception& failure) {
        std::snprintf(problem.data(), problem.size(), "%s", failure.what());
        return nullptr;
    }
}

}  // namespace dapple::soft::flow::ud
