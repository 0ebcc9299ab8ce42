// Carries an IA's setup messages, on the reactor, and gives each to the attempt that it concerns.
// Everything here runs under the control lock.
#pragma once

#include <list>
#include <unordered_map>

#include "provider/core/spi/transport.hpp"
#include "provider/soft/flow/setup.hpp"
#include "provider/soft/flow/udp_socket.hpp"

namespace dapple::soft::flow {

class ConnectionManager;

// A listener's socket, or the one from which an IA dials and answers at one of its addresses.
class SetupSocket final : private UdpSocket::Receiver, NonCopyable {
public:
    // Takes a request that is not a repeat.
    using RequestHandler = std::function<void(const SetupMessage& request, const Address& from)>;

    // Throws Failure.
    SetupSocket(ConnectionManager& manager, std::unique_ptr<UdpSocket> socket,
                RequestHandler on_request = {});

    const Address& address() const noexcept { return socket_->address(); }
    // Returns 0 or an errno.
    int send(const Address& to, Bytes message) noexcept { return socket_->send(to, message); }
    void send(const Address& to, const SetupMessage& message) noexcept;

private:
    void on_datagram(const UdpSocket::Datagram& datagram) noexcept override;
    void on_error(int error, Bytes sent, const Address& to) noexcept override;
    void dispatch(const SetupMessage& message, const Address& from);

    ConnectionManager& manager_;
    const std::unique_ptr<UdpSocket> socket_;
    const RequestHandler on_request_;
    Watch watch_;
};

class ConnectionManager : NonCopyable {
public:
    // One end of an attempt to connect.
    class Attempt {
    public:
        virtual void on_message(const SetupMessage& message, const Address& from) = 0;
        // A message of this attempt's, sent to `to`, has drawn an ICMP error.
        virtual void on_error(int error, const Address& to) noexcept = 0;

    protected:
        ~Attempt() = default;
    };

    explicit ConnectionManager(TransportOwner& owner) noexcept : owner_(owner) {}

    // Throws Failure.
    SetupSocket& socket_at(const Address& local);

    // Replaces any attempt that has this id.
    void add(ConnectionId id, Attempt& attempt) { attempts_[id] = &attempt; }
    // Returns false if `attempt` has been replaced.
    bool remove(ConnectionId id, const Attempt& attempt) noexcept;

    // Keeps the last answer of a passive attempt that is over, for repeats of its request.
    void remember(const SetupMessage& answer) noexcept;

private:
    friend class SetupSocket;

    struct Answer {
        ConnectionId to;
        SetupMessage::Kind kind;
        std::vector<std::byte> private_data;
    };

    TransportOwner& owner_;
    std::list<SetupSocket> sockets_;
    std::unordered_map<ConnectionId, Attempt*> attempts_;
    std::vector<Answer> answers_;  // a ring
    size_t next_answer_ = 0;
};

}  // namespace dapple::soft::flow
