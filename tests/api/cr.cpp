// Connection requests: private data, accept, reject and handoff.
#include "tests/api/fixtures.hpp"

namespace dapple::test {
namespace {

// A request that has arrived and is not yet decided.
struct Pending {
    explicit Pending(const std::string& data = {}) {
        CHECK_OK(try_connect(client, listener.service, data));
        request = listener.next_request();
    }
    void accept() const {
        CHECK_OK(dat_cr_accept(request, server.handle, 0, nullptr));
        expect_established(client, server);
    }

    Adapter near;
    Adapter far;
    Endpoint client = near.endpoint();
    Endpoint server = far.endpoint();
    Listener listener{far};
    DAT_CR_HANDLE request = DAT_HANDLE_NULL;
};

// As much as the provider advertises, with every kind of byte.
std::string fullest_private_data(uint64_t seed) {
    std::string data(static_cast<size_t>(Adapter().provider.max_private_data_size), '\0');
    for (size_t i = 1; i < data.size(); ++i) data[i] = static_cast<char>(pattern_byte(seed, i));
    return data;
}

}  // namespace

DAPPLE_IA_TEST(the_advertised_private_data_travels_each_way) {
    const std::string question = fullest_private_data(1);
    std::string answer = fullest_private_data(2);
    const Pending pending(question);
    const DAT_CR_PARAM found = query_request(pending.request);
    expect_private_data(pending.far, question, found.private_data, found.private_data_size);
    CHECK_EQUAL(pending.near.address().ss_family, found.remote_ia_address_ptr->sa_family);

    CHECK_OK(dat_cr_accept(pending.request, pending.server.handle,
                           static_cast<DAT_COUNT>(answer.size()), answer.data()));
    const auto established = pending.client.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED)
                                 .event_data.connect_event_data;
    CHECK_EQUAL(pending.client.handle, established.ep_handle);
    pending.server.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
    hang_up(pending.server, pending.client);  // the data lasts until a reset
    expect_private_data(pending.near, answer, established.private_data,
                        established.private_data_size);
}

DAPPLE_IA_TEST(a_reject_carries_its_reason_and_flushes_receives) {
    for (std::string reason : {std::string(), fullest_private_data(3)}) {
        const Pending pending;
        pending.client.receive({}, 1);
        CHECK_OK(
            dat_cr_reject(pending.request, static_cast<DAT_COUNT>(reason.size()), reason.data()));
        const auto rejected = pending.client.connection.expect(DAT_CONNECTION_EVENT_PEER_REJECTED)
                                  .event_data.connect_event_data;
        expect_private_data(pending.near, reason, rejected.private_data,
                            rejected.private_data_size);
        CHECK_EQUAL(DAT_EP_STATE_DISCONNECTED, pending.client.state());
        pending.client.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    }
}

DAPPLE_IA_TEST(a_refused_accept_or_reject_leaves_the_request) {
    const Pending pending;
    const DAT_CR_HANDLE request = pending.request;
    const DAT_EP_HANDLE ep = pending.server.handle;
    char data[1024] = {};
    for (DAT_HANDLE wrong : {DAT_HANDLE_NULL, pending.far.pz, pending.near.endpoint().handle}) {
        CHECK_CODE(error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP),
                   dat_cr_accept(request, wrong, 0, nullptr));
    }
    CHECK_CODE(bad_argument(3), dat_cr_accept(request, ep, sizeof data, data));
    CHECK_CODE(bad_argument(3), dat_cr_accept(request, ep, -1, data));
    CHECK_CODE(bad_argument(4), dat_cr_accept(request, ep, 8, nullptr));
    CHECK_CODE(bad_argument(2), dat_cr_reject(request, sizeof data, data));
    CHECK_CODE(bad_argument(2), dat_cr_reject(request, -1, data));
    CHECK_CODE(bad_argument(3), dat_cr_reject(request, 8, nullptr));
    pending.accept();
}

DAPPLE_IA_TEST(accepting_a_request_that_was_given_up_ends_in_one_event) {
    const Pending pending;
    CHECK_OK(dat_ep_free(pending.client.handle));
    pending.server.receive({}, 1);
    CHECK_OK(dat_cr_accept(pending.request, pending.server.handle, 0, nullptr));
    const DAT_EVENT_NUMBER outcome = pending.server.connection.next().event_number;
    if (outcome == DAT_CONNECTION_EVENT_ESTABLISHED) {  // the accept came before the disconnect
        pending.server.connection.expect_end();
    } else {
        CHECK_EQUAL(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR, outcome);
    }
    pending.server.receives.expect_completion(1, DAT_DTO_ERR_FLUSHED);
    CHECK_EQUAL(DAT_EP_STATE_DISCONNECTED, pending.server.state());
    pending.server.connection.expect_empty();
}

DAPPLE_IA_TEST(handoff_moves_a_request_to_another_service_point) {
    Pending pending("for the other");
    const Listener other(pending.far);
    CHECK_OK(dat_cr_handoff(pending.request, other.qualifier.value()));
    const DAT_CR_ARRIVAL_EVENT_DATA arrival = next_arrival(other.requests);
    CHECK_EQUAL(other.handle, arrival.sp_handle.psp_handle);
    CHECK_EQUAL(other.qualifier.value(), arrival.conn_qual);
    pending.request = arrival.cr_handle;
    const DAT_CR_PARAM found = query_request(pending.request);
    expect_private_data(pending.far, "for the other", found.private_data, found.private_data_size);

    pending.listener.close();
    pending.accept();
    expect_message_passes(pending.near, pending.client, pending.far, pending.server);
}

DAPPLE_IA_TEST(handoff_to_an_rsp_takes_its_endpoint) {
    const Pending pending;
    const Qualifier reserved;
    DAT_RSP_HANDLE rsp = DAT_HANDLE_NULL;
    CHECK_OK(dat_rsp_create(pending.far.ia, reserved.value(), pending.server.handle,
                            pending.listener.requests.handle, &rsp));
    CHECK_OK(dat_cr_handoff(pending.request, reserved.value()));
    CHECK_OK(dat_cr_accept(pending.listener.next_request(), DAT_HANDLE_NULL, 0, nullptr));
    expect_established(pending.client, pending.server);
}

DAPPLE_IA_TEST(handoff_to_no_service_point_of_this_ia_leaves_the_request) {
    const Pending pending;
    const Listener on_another_ia(pending.near);
    CHECK_CODE(bad_argument(2), dat_cr_handoff(pending.request, Qualifier().value()));
    CHECK_CODE(bad_argument(2), dat_cr_handoff(pending.request, on_another_ia.qualifier.value()));
    pending.accept();
}

}  // namespace dapple::test
