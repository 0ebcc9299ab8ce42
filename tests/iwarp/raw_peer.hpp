// A plain socket that plays another iWARP implementation, or another protocol, to dapl-tcp.
#pragma once

#include "tests/iwarp/octets.hpp"
#include "tests/support/dat.hpp"

namespace dapple::test::iwarp {

class RawPeer {
public:
    explicit RawPeer(int socket = -1) : socket_(socket) {}
    explicit RawPeer(const Service& service, Where where = {});
    RawPeer(RawPeer&& other) noexcept : socket_(std::exchange(other.socket_, -1)) {}
    RawPeer& operator=(RawPeer&& other) noexcept {
        std::swap(socket_, other.socket_);
        return *this;
    }
    ~RawPeer();

    int socket() const { return socket_; }

    void put(const Octets& octets, Where where = {}) const;
    void put_segment(const Octets& segment, Where where = {}) const { put(fpdu(segment), where); }
    void reset();

    Octets get(size_t count, Where where = {}) const;
    Octets get_mpa_frame(Where where = {}) const;
    // The next FPDU's DDP segment, whose padding and CRC must be right.
    Octets get_segment(Where where = {}) const;
    // Reads an empty Read Request and answers it.
    void answer_probe(Where where = {}) const;
    // Reads a Terminate and then the end of the stream. Returns the Terminate's payload.
    Octets expect_terminate(uint16_t code, Where where = {}) const;
    void expect_end(Where where = {}) const;
    bool has_input() const;

private:
    int socket_ = -1;
};

// Listens on 127.0.0.1.
class RawListener {
public:
    // With a segment size, it advertises that MSS.
    explicit RawListener(int segment_size = 0);

    RawPeer accept(Where where = {}) const;

    Service service{};

private:
    Qualifier qualifier_;
    RawPeer listening_;
};

// An endpoint of dapl-tcp that has accepted a raw peer: enhanced MPA with CRCs and a Write RTR.
struct ForeignConnection {
    explicit ForeignConnection(Adapter& adapter, uint16_t peer_ird = 8, Where where = {});

    Endpoint endpoint;
    RawPeer peer;
};

// The two words of an enhanced MPA frame that asks for peer-to-peer mode with a Write RTR.
Octets write_rtr_words(uint16_t ird, uint16_t ord);
Octets contents(const Buffer& buffer);
uint64_t address_of(const Buffer& buffer);

}  // namespace dapple::test::iwarp
