#include "tests/verbs/plain_peer.hpp"

#include <poll.h>

namespace dapple::test::lab {

PlainPeer::PlainPeer(const char* address)
    : address_(address), channel_(rdma_create_event_channel()) {
    CHECK(channel_ != nullptr);
}

PlainPeer::~PlainPeer() {
    if (id != nullptr && id->qp != nullptr) rdma_destroy_qp(id);
    if (mr_ != nullptr) ibv_dereg_mr(mr_);
    if (cq_ != nullptr) ibv_destroy_cq(cq_);
    if (id != nullptr) rdma_destroy_id(id);
    if (listener_ != nullptr) rdma_destroy_id(listener_);
    rdma_destroy_event_channel(channel_);
}

PlainPeer::Event PlainPeer::expect(rdma_cm_event_type type, Where where) {
    pollfd readable{.fd = channel_->fd, .events = POLLIN, .revents = 0};
    const auto timeout = std::chrono::duration_cast<std::chrono::milliseconds>(patience());
    check(poll(&readable, 1, static_cast<int>(timeout.count())) == 1, "an rdma_cm event", where);
    rdma_cm_event* event = nullptr;
    CHECK_EQUAL(0, rdma_get_cm_event(channel_, &event));
    const rdma_cm_event_type seen = event->event;
    Event result{.status = event->status, .parameters = event->param.conn, .private_data = {}};
    if (const auto* data = static_cast<const char*>(result.parameters.private_data)) {
        result.private_data.assign(data, result.parameters.private_data_len);
    }
    id = event->id;
    rdma_ack_cm_event(event);
    check_equal(rdma_event_str(type), rdma_event_str(seen), "the event", where);
    return result;
}

void PlainPeer::create_queue_pair() {
    constexpr uint32_t depth = 16;
    cq_ = ibv_create_cq(id->verbs, 2 * depth, nullptr, nullptr, 0);
    ibv_qp_init_attr attributes{};
    attributes.send_cq = attributes.recv_cq = cq_;
    attributes.cap = {depth, depth, 1, 1, 0};
    attributes.qp_type = IBV_QPT_RC;
    attributes.sq_sig_all = 1;
    CHECK_EQUAL(0, rdma_create_qp(id, nullptr, &attributes));
    constexpr unsigned access = IBV_ACCESS_LOCAL_WRITE;  // the macro mixes it with another enum
    mr_ = ibv_reg_mr(id->pd, memory.data(), memory.size(), access);
    CHECK(mr_ != nullptr);
}

void PlainPeer::request(uint16_t port, rdma_conn_param parameters) {
    constexpr int timeout_ms = 60'000;
    sockaddr_storage to = ipv4(address_, port);
    CHECK_EQUAL(0, rdma_create_id(channel_, &id, nullptr, RDMA_PS_TCP));
    CHECK_EQUAL(0, rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&to), timeout_ms));
    expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK_EQUAL(0, rdma_resolve_route(id, timeout_ms));
    expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
    create_queue_pair();
    parameters.retry_count = parameters.rnr_retry_count = 7;
    CHECK_EQUAL(0, rdma_connect(id, &parameters));
}

void PlainPeer::connect(const Adapter& adapter, const Endpoint& endpoint) {
    const Listener listener(adapter);
    request(static_cast<uint16_t>(listener.service.qualifier));
    CHECK_OK(dat_cr_accept(listener.next_request(), endpoint.handle, 0, nullptr));
    expect(RDMA_CM_EVENT_ESTABLISHED);
    endpoint.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

Service PlainPeer::listen(uint16_t port) {
    sockaddr_storage at = ipv4(address_, port);
    CHECK_EQUAL(0, rdma_create_id(channel_, &listener_, nullptr, RDMA_PS_TCP));
    CHECK_EQUAL(0, rdma_bind_addr(listener_, reinterpret_cast<sockaddr*>(&at)));
    CHECK_EQUAL(0, rdma_listen(listener_, 1));
    return {ipv4(address_), port};
}

void PlainPeer::reject(const std::string& data) {
    CHECK_EQUAL(0, rdma_reject(id, data.data(), static_cast<uint8_t>(data.size())));
}

void PlainPeer::post_receive() {
    ibv_sge segment{reinterpret_cast<uintptr_t>(memory.data()),
                    static_cast<uint32_t>(memory.size()), mr_->lkey};
    ibv_recv_wr request{.wr_id = 0, .next = nullptr, .sg_list = &segment, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    CHECK_EQUAL(0, ibv_post_recv(id->qp, &request, &refused));
}

void PlainPeer::perform(ibv_wr_opcode opcode, uint32_t length, uint32_t immediate,
                        const Buffer& target) {
    ibv_sge segment{reinterpret_cast<uintptr_t>(memory.data()), length, mr_->lkey};
    ibv_send_wr request{};
    request.sg_list = &segment;
    request.num_sge = 1;
    request.opcode = opcode;
    request.imm_data = immediate;
    request.wr.rdma.remote_addr = reinterpret_cast<uintptr_t>(target.data);
    request.wr.rdma.rkey = target.rmr_context;
    ibv_send_wr* refused = nullptr;
    CHECK_EQUAL(0, ibv_post_send(id->qp, &request, &refused));
    next_completion();
}

ibv_wc PlainPeer::next_completion() {
    ibv_wc completion{};
    spin_until([&] { return ibv_poll_cq(cq_, 1, &completion) == 1; }, "a work completion");
    CHECK_EQUAL(IBV_WC_SUCCESS, completion.status);
    return completion;
}

void PlainPeer::fall_silent() {
    ibv_qp_attr attributes{};
    attributes.qp_state = IBV_QPS_RESET;
    CHECK_EQUAL(0, ibv_modify_qp(id->qp, &attributes, IBV_QP_STATE));
}

}  // namespace dapple::test::lab
