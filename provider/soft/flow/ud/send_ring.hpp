// The sending half of a UD queue pair. The caller serialises all calls.
#pragma once

#include <vector>

#include "provider/soft/flow/ud/address_handles.hpp"
#include "provider/soft/flow/ud/queue_pair.hpp"

namespace dapple::soft::flow::ud {

// Another rail's queue pair.
struct Target {
    AddressHandle handle;
    uint32_t queue_pair;
    uint32_t queue_key;
};

class SendRing : NonCopyable {
public:
    SendRing(const verbs::Device& device, const QueuePair& qp);

    // As Port::send(). The packets that find the ring full are dropped.
    void send(const Target& to, Bytes packets, size_t packet_size) noexcept;

    // Waits a short while for the sends to leave. It learns of that from an empty one to `self`.
    void drain(const Target& self) noexcept;

    // The queue pair has been started again, and has discarded its sends.
    void forget_sends() noexcept { retire(posted_); }

private:
    static constexpr size_t max_chain = 16;

    size_t room() const noexcept { return qp_.send_depth() - (posted_ - retired_); }
    size_t index_of(uint64_t number) const noexcept { return number & (qp_.send_depth() - 1); }

    void prepare(size_t position, const Target& to, Bytes packet) noexcept;
    bool post(size_t count, const Target& to) noexcept;
    void reap() noexcept;
    void retire(uint64_t end) noexcept;

    const QueuePair& qp_;
    const verbs::PostFunction<ibv_send_wr> post_send_;
    const uint32_t signal_interval_;

    // Sends are numbered from zero. Those from `retired_` up to `posted_` may still be in use.
    uint64_t posted_ = 0;
    uint64_t retired_ = 0;
    // The last send of each chain holds the chain's address handle.
    std::vector<AddressHandle> handles_;

    std::array<ibv_send_wr, max_chain> chain_{};
    std::array<ibv_sge, max_chain> segments_{};
};

}  // namespace dapple::soft::flow::ud
