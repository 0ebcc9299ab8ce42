// A UDP socket that sends and receives in batches, and hears of ICMP errors and congestion marks.
// None of its sends and receives is a cancellation point.
#pragma once

#include <atomic>

#include "provider/core/sys/descriptor.hpp"
#include "provider/core/sys/mapping.hpp"
#include "provider/core/sys/port_range.hpp"

namespace dapple::soft::flow {

class UdpSocket : NonCopyable {
public:
    struct Datagram {
        Bytes bytes;
        size_t segment_size;  // the kernel may have joined several datagrams of this size
        bool is_marked;       // with ECN's "congestion experienced"
        const Address& from;
    };

    class Receiver {
    public:
        virtual void on_datagram(const Datagram& datagram) noexcept = 0;
        // `sent` is the start of the datagram that drew the error, and `to` its destination.
        virtual void on_error(int error, Bytes sent, const Address& to) noexcept = 0;

    protected:
        ~Receiver() = default;
    };

    // These two throw Failure. The first binds the socket to a free port.
    UdpSocket(const PortRange& ports, const Address& local);
    explicit UdpSocket(sa_family_t family);
    // Returns false if the address is in use. Throws Failure.
    bool bind(const Address& local);

    // Asks for congestion marks and joined datagrams, and forbids fragmentation.
    void prepare_for_data() noexcept;

    int descriptor() const noexcept { return descriptor_.get(); }
    const Address& address() const noexcept { return address_; }
    uint32_t receive_buffer_size() const noexcept;

    // Any thread may call these. They return 0 or an errno. A `type_of_service` of 0 is the
    // socket's.
    int send(const Address& to, Bytes datagram, uint8_t type_of_service = 0) noexcept {
        return send_message(to, datagram, 0, type_of_service);
    }
    void send_segments(const Address& to, Bytes datagrams, size_t segment_size,
                       uint8_t type_of_service) noexcept;

    // Passes up a few datagrams, and returns true if more may be waiting. Errors are passed up only
    // after all the datagrams, which may be a peer's last words.
    bool receive(Receiver& receiver, uint32_t epoll_events) noexcept;

private:
    static constexpr size_t batch = 4;
    static constexpr size_t largest_datagram = 64 * 1024;

    struct Slot {
        Address from;
        iovec buffer;
        alignas(cmsghdr) std::array<std::byte, 128> control;
    };

    bool set_option(int ipv4_name, int ipv6_name, int value) noexcept;
    int send_message(const Address& to, Bytes bytes, uint16_t segment_size,
                     uint8_t type_of_service) noexcept;
    void reset_slot(size_t index) noexcept;
    bool receive_errors(Receiver& receiver) noexcept;

    const sa_family_t family_;
    const Descriptor descriptor_;
    Address address_;
    std::atomic<bool> can_segment_{false};
    std::atomic<bool> has_errors_{false};

    const Mapping buffers_ = Mapping::anonymous(batch * largest_datagram);
    std::array<Slot, batch> slots_{};
    std::array<mmsghdr, batch> messages_{};
};

// Returns false if this host reports at once that nothing listens at its own `address`.
bool may_have_udp_listener(const Address& address) noexcept;

}  // namespace dapple::soft::flow
