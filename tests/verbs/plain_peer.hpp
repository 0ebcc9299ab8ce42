// The other end of a connection, written on librdmacm and libibverbs alone. It sees the wire as it
// is, with none of the provider's code in between.
#pragma once

#include <rdma/rdma_cma.h>

#include <array>
#include <string>

#include "tests/verbs/lab.hpp"

namespace dapple::test::lab {

class PlainPeer {
public:
    struct Event {
        int status;
        rdma_conn_param parameters;
        std::string private_data;
    };

    explicit PlainPeer(const char* address = roce_address);
    PlainPeer(const PlainPeer&) = delete;
    PlainPeer& operator=(const PlainPeer&) = delete;
    ~PlainPeer();

    // The next rdma_cm event, which must be of this type.
    Event expect(rdma_cm_event_type type, Where where = {});

    // Sends a request. Its outcome is the next event.
    void request(uint16_t port, rdma_conn_param parameters = {});
    // Connects to `endpoint`.
    void connect(const Adapter& adapter, const Endpoint& endpoint);

    Service listen(uint16_t port);
    void reject(const std::string& data);

    void post_receive();
    // Posts the first `length` bytes of `memory`, and waits for success.
    void perform(ibv_wr_opcode opcode, uint32_t length, uint32_t immediate,
                 const Buffer& target = {});
    ibv_wc next_completion();
    // Stops answering, as a host that has lost its power. rdma_cm is not told.
    void fall_silent();

    rdma_cm_id* id = nullptr;
    std::array<uint8_t, 256> memory{};

private:
    void create_queue_pair();

    const char* address_;
    rdma_event_channel* channel_;
    rdma_cm_id* listener_ = nullptr;
    ibv_cq* cq_ = nullptr;
    ibv_mr* mr_ = nullptr;
};

}  // namespace dapple::test::lab
