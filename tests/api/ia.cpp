// Opening and closing an IA, and its async EVD.
#include <dat2/dat_registry.h>

#include "tests/api/fixtures.hpp"
#include "tests/support/os/usage.hpp"

namespace dapple::test {
namespace {

struct BareIa {
    explicit BareIa(DAT_EVD_HANDLE shared = DAT_HANDLE_NULL) : async{shared} {
        CHECK_OK(dat_ia_open(ia_name().c_str(), 8, &async.handle, &ia));
    }
    DAT_RETURN close_gracefully() const { return dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG); }

    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    Evd async;
};

// An empty SRQ is below any low watermark, which is the simplest way to an async event.
DAT_SRQ_HANDLE raise_async_event(DAT_IA_HANDLE ia) {
    DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
    CHECK_OK(dat_pz_create(ia, &pz));
    DAT_SRQ_ATTR attributes{.max_recv_dtos = 8, .max_recv_iov = 1, .low_watermark = 0};
    DAT_SRQ_HANDLE srq = DAT_HANDLE_NULL;
    CHECK_OK(dat_srq_create(ia, pz, &attributes, &srq));
    CHECK_OK(dat_srq_set_lw(srq, 4));
    return srq;
}

}  // namespace

DAPPLE_IA_TEST(open_makes_an_async_evd_that_close_takes_away) {
    const BareIa opened;
    DAT_EVD_HANDLE reported = DAT_HANDLE_NULL;
    CHECK_OK(dat_ia_query(opened.ia, &reported, 0, nullptr, 0, nullptr));
    CHECK_EQUAL(opened.async.handle, reported);
    const DAT_EVD_PARAM evd = query(opened.async);
    CHECK_EQUAL(opened.ia, evd.ia_handle);
    CHECK(evd.evd_qlen >= 8);
    CHECK(evd.evd_flags & DAT_EVD_ASYNC_FLAG);
    opened.async.expect_empty();

    CHECK_OK(opened.close_gracefully());
    CHECK_CODE(error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA), opened.close_gracefully());
}

DAPPLE_IA_TEST(open_checks_its_arguments) {
    const char* name = ia_name().c_str();
    DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    CHECK_CODE(bad_argument(1), dat_ia_open(nullptr, 8, &async, &ia));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_ia_open(name, -1, &async, &ia));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_ia_open(name, 8, nullptr, &ia));
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_ia_open(name, 8, &async, nullptr));
    CHECK_RETURNS(DAT_PROVIDER_NOT_FOUND, dat_ia_openv(name, 8, &async, &ia, 3, 0, DAT_FALSE));
    CHECK_CODE(error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED),
               dat_ia_open("no-such-ia", 8, &async, &ia));
    CHECK_CONTAINS(dapple_open_failure(), "no-such-ia");

    CHECK_OK(BareIa().close_gracefully());
    CHECK_EQUAL("", dapple_open_failure());
}

DAPPLE_IA_TEST(query_and_close_check_their_arguments) {
    const Adapter adapter;
    DAT_IA_ATTR limits;
    DAT_PROVIDER_ATTR provider;
    CHECK_CODE(bad_argument(3),
               dat_ia_query(adapter.ia, nullptr, DAT_IA_FIELD_ALL + 1, &limits, 0, &provider));
    CHECK_CODE(bad_argument(4),
               dat_ia_query(adapter.ia, nullptr, DAT_IA_FIELD_ALL, nullptr, 0, &provider));
    CHECK_CODE(bad_argument(6),
               dat_ia_query(adapter.ia, nullptr, 0, &limits, DAT_PROVIDER_FIELD_ALL, nullptr));
    CHECK_CODE(bad_argument(2), dat_ia_close(adapter.ia, static_cast<DAT_CLOSE_FLAGS>(2)));
    make_pz(adapter);
}

DAPPLE_IA_TEST(graceful_close_is_refused_while_an_object_remains) {
    const BareIa opened;
    const auto refused_until_freed = [&](DAT_RETURN (*free_object)(DAT_HANDLE), DAT_HANDLE made) {
        CHECK_RETURNS(DAT_INVALID_STATE, opened.close_gracefully());
        CHECK_OK(free_object(made));
    };
    DAT_HANDLE made = DAT_HANDLE_NULL;
    CHECK_OK(dat_pz_create(opened.ia, &made));
    refused_until_freed(dat_pz_free, made);
    CHECK_OK(dat_evd_create(opened.ia, 8, DAT_HANDLE_NULL, DAT_EVD_DTO_FLAG, &made));
    refused_until_freed(dat_evd_free, made);
    CHECK_OK(dat_cno_create(opened.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &made));
    refused_until_freed(dat_cno_free, made);
    CHECK_OK(dat_ep_create(opened.ia, nullptr, nullptr, nullptr, nullptr, nullptr, &made));
    refused_until_freed(dat_ep_free, made);
    CHECK_OK(opened.close_gracefully());
}

DAPPLE_IA_TEST(graceful_close_releases_a_waiter_on_the_async_evd) {
    const BareIa opened;
    EvdWaiter waiter(opened.async);
    CHECK_OK(opened.close_gracefully());
    CHECK_RETURNS(DAT_ABORT, waiter.call.result());
}

DAPPLE_IA_TEST(graceful_close_is_not_held_up_by_an_unseen_request) {
    const Adapter near;
    const BareIa far;
    const Qualifier qualifier;
    Evd requests;
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    CHECK_OK(dat_evd_create(far.ia, 8, DAT_HANDLE_NULL, DAT_EVD_CR_FLAG, &requests.handle));
    CHECK_OK(
        dat_psp_create(far.ia, qualifier.value(), requests.handle, DAT_PSP_PROVIDER_FLAG, &psp));
    const Endpoint client = near.endpoint();
    DAT_IA_ATTR attributes{};
    CHECK_OK(dat_ia_query(far.ia, nullptr, DAT_IA_FIELD_ALL, &attributes, 0, nullptr));
    start_connect(client, {copy_of(*attributes.ia_address_ptr), qualifier.value()});
    await_queued(requests, 1);

    CHECK_OK(dat_psp_free(psp));
    CHECK_OK(dat_evd_free(requests.handle));
    CHECK_OK(far.close_gracefully());
    client.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

DAPPLE_IA_TEST(abrupt_close_releases_every_waiter) {
    Pair pair;
    const DAT_CNO_HANDLE cno = make_cno(pair.a);
    CHECK_OK(dat_evd_modify_cno(pair.client.requests.handle, cno));
    EvdWaiter on_receives(pair.client.receives);
    EvdWaiter on_software(pair.a.evd(DAT_EVD_SOFTWARE_FLAG));
    EvdWaiter on_async(pair.a.async);
    EvdWaiter on_connection(pair.client.connection);
    CnoWaiter first_on_cno(cno);
    CnoWaiter second_on_cno(cno);

    pair.a.close();
    for (EvdWaiter* waiter : {&on_receives, &on_software, &on_async, &on_connection}) {
        CHECK_RETURNS(DAT_ABORT, waiter->call.result());
    }
    for (CnoWaiter* waiter : {&first_on_cno, &second_on_cno}) {
        CHECK_OK(waiter->call.result());
        CHECK(waiter->evd == DAT_HANDLE_NULL);
    }
    pair.server.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED);
}

DAPPLE_IA_TEST(abrupt_close_destroys_objects_in_every_state) {
    Adapter outside;
    const Listener outer_listener(outside);
    const Endpoint undecided = outside.endpoint();
    const size_t threads = list_threads().size();
    Adapter closing;
    const Listener listener(closing);
    const Endpoint connected = closing.endpoint({.srq = closing.srq(8)});
    const Endpoint peer = outside.endpoint();
    connect(peer, listener, connected);
    connected.send(closing.buffer(64));  // waits for a receive that never comes
    start_connect(undecided, listener.service);
    listener.next_request();
    start_connect(closing.endpoint(), outer_listener.service);
    closing.endpoint().receive(closing.buffer(64));
    const Qualifier reserved;
    DAT_RSP_HANDLE rsp = DAT_HANDLE_NULL;
    CHECK_OK(dat_rsp_create(closing.ia, reserved.value(), closing.endpoint().handle,
                            listener.requests.handle, &rsp));

    closing.close();
    peer.connection.expect_end();
    undecided.connection.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
    sleep_until([&] { return list_threads().size() == threads; }, "the IA's thread to go");
    DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
    CHECK_OK(dat_psp_create(outside.ia, reserved.value(), outer_listener.requests.handle,
                            DAT_PSP_CONSUMER_FLAG, &psp));
}

DAPPLE_IA_TEST(an_async_evd_is_shared_by_its_handle) {
    const BareIa owner;
    const BareIa guest(owner.async.handle);
    CHECK_EQUAL(owner.async.handle, guest.async.handle);
    const DAT_SRQ_HANDLE srq = raise_async_event(guest.ia);
    const DAT_EVENT event = owner.async.expect(DAPPLE_ASYNC_WATERMARK);
    CHECK_EQUAL(srq, event.event_data.asynch_error_event_data.dat_handle);

    CHECK_RETURNS(DAT_INVALID_STATE, owner.close_gracefully());
    CHECK_OK(dat_ia_close(guest.ia, DAT_CLOSE_ABRUPT_FLAG));
    owner.async.expect_empty();
    CHECK_OK(owner.close_gracefully());
}

DAPPLE_IA_TEST(an_async_evd_is_shared_by_saying_that_it_exists) {
    const BareIa owner;
    const BareIa guest(DAT_EVD_ASYNC_EXISTS);
    raise_async_event(guest.ia);
    owner.async.expect(DAPPLE_ASYNC_WATERMARK);
    CHECK_OK(dat_ia_close(guest.ia, DAT_CLOSE_ABRUPT_FLAG));
    CHECK_OK(owner.close_gracefully());
}

DAPPLE_IA_TEST(a_guest_outlives_the_owner_of_its_async_evd) {
    const BareIa owner;
    const BareIa guest(owner.async.handle);
    CHECK_OK(dat_ia_close(owner.ia, DAT_CLOSE_ABRUPT_FLAG));
    raise_async_event(guest.ia);
    CHECK_OK(dat_ia_close(guest.ia, DAT_CLOSE_ABRUPT_FLAG));
}

DAPPLE_IA_TEST(only_an_async_evd_can_be_shared) {
    DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
    DAT_EVD_HANDLE async = DAT_EVD_ASYNC_EXISTS;
    CHECK_RETURNS(DAT_INVALID_HANDLE, dat_ia_open(ia_name().c_str(), 8, &async, &ia));
    const Adapter adapter;
    for (DAT_HANDLE wrong : {adapter.pz, adapter.evd(DAT_EVD_DTO_FLAG).handle}) {
        CHECK_RETURNS(DAT_INVALID_HANDLE, dat_ia_open(ia_name().c_str(), 8, &wrong, &ia));
    }
}

DAPPLE_IA_TEST(the_registry_translates_an_ia_handle_both_ways) {
    const Adapter adapter;
    DAT_IA_HANDLE providers = DAT_HANDLE_NULL;
    DAT_IA_HANDLE programs = DAT_HANDLE_NULL;
    CHECK_OK(dats_get_ia_handle(adapter.ia, &providers));
    CHECK(providers != adapter.ia);
    CHECK_OK(dats_get_ia_handle(providers, &programs));
    CHECK_EQUAL(adapter.ia, programs);
    CHECK_RETURNS(DAT_INVALID_HANDLE, dats_get_ia_handle(DAT_HANDLE_NULL, &programs));
    CHECK_RETURNS(DAT_INVALID_HANDLE, dats_get_ia_handle(adapter.pz, &programs));
}

DAPPLE_IA_TEST(no_ia_is_a_path_of_a_highly_available_adapter) {
    const char* name = ia_name().c_str();
    DAT_HA_RELATIONSHIP relationship = DAT_HA_UNKNOWN;
    CHECK_OK(dat_registry_providers_related(name, "dapl-soft", &relationship));
    CHECK_EQUAL(DAT_HA_FALSE, relationship);
    CHECK_RETURNS(DAT_PROVIDER_NOT_FOUND,
                  dat_registry_providers_related(name, "no-such-ia", &relationship));
    CHECK_RETURNS(DAT_INVALID_PARAMETER,
                  dat_registry_providers_related(nullptr, name, &relationship));
    CHECK_RETURNS(DAT_INVALID_PARAMETER, dat_registry_providers_related(name, name, nullptr));
}

}  // namespace dapple::test
