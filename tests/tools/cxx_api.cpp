// dat2/dat.hpp: ownership, errors, timeouts, segments and the type of each event.
#include <dat2/dat.hpp>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>
#include <vector>

#include "tests/support/dat.hpp"

namespace dapple::test {
namespace {

using namespace std::chrono_literals;

static_assert(!std::is_copy_constructible_v<dat::Ep> && !std::is_copy_assignable_v<dat::Lmr>);
static_assert(std::is_nothrow_move_constructible_v<dat::Evd>);
static_assert(sizeof(dat::Ep) == sizeof(DAT_HANDLE) && sizeof(dat::Evd) == sizeof(DAT_HANDLE));
static_assert(!std::is_constructible_v<dat::Lmr, dat::Pz&, std::vector<char>>,
              "a temporary cannot be registered");

static_assert(dat::forever.microseconds() == DAT_TIMEOUT_INFINITE);
static_assert(dat::Timeout(3ms).microseconds() == 3000);
static_assert(dat::Timeout(1ns).microseconds() == 1);
static_assert(dat::Timeout(0s).microseconds() == 0 && dat::Timeout(-5s).microseconds() == 0);
static_assert(dat::Timeout(std::chrono::hours::max()).microseconds() == DAT_TIMEOUT_INFINITE - 1);

template <typename Call>
std::error_code error_of(Call call) {
    try {
        call();
    } catch (const std::system_error& error) {
        return error.code();
    }
    return {};
}

struct Node {
    explicit Node(const dat::EpOptions& options = {}) : ep(pz, transfers, connections, options) {}

    template <typename T>
    T done() const {
        return transfers.expect<T>(patience());
    }

    struct {
        std::uint64_t word = 0;
        std::array<char, 64> text{};
    } memory;
    dat::Ia ia{ia_name()};
    dat::Pz pz{ia};
    dat::Lmr region{pz, memory, dat::Access::all};
    dat::Evd transfers{ia, dat::Streams::transfers | dat::Streams::binds};
    dat::Evd connections{ia, dat::Streams::connections};
    dat::Evd requests{ia, dat::Streams::requests};
    dat::Ep ep;
};

// Connects from `a` to `b`, which accepts with 7 as its private data.
void accept_call(const Node& a, const Node& b, bool datagram = false) {
    const dat::Psp listener(b.ia, b.requests);
    a.ep.connect(b.ia.address(), listener.qualifier(), std::string_view("hi"));
    const auto request = b.requests.expect<dat::ConnectionRequest>(patience());
    CHECK_EQUAL(listener.qualifier(), request.qualifier);
    CHECK_EQUAL(datagram, request.datagram);
    CHECK_EQUAL(a.ia.address().to_string(), request.peer().to_string());
    CHECK((request.private_data().as<std::array<char, 2>>() == std::array{'h', 'i'}));
    b.ep.accept(request, 7);
}

void join_nodes(const Node& a, const Node& b) {
    accept_call(a, b);
    CHECK_EQUAL(7, a.connections.expect<dat::Established>(patience()).private_data.as<int>());
    CHECK(b.connections.expect<dat::Established>(patience()).ep == b.ep.get());
}

DAT_RMR_PARAM query(const dat::Rmr& window) {
    DAT_RMR_PARAM parameters{};
    CHECK_OK(dat_rmr_query(window.get(), DAT_RMR_FIELD_ALL, &parameters));
    return parameters;
}

DAPPLE_TEST(error_codes_compare_by_type_and_explain_themselves) {
    const auto code = dat::return_error(DAT_CLASS_ERROR | 0x00060000U | DAT_INVALID_ARG2);
    CHECK(code == dat::errc::invalid_parameter);
    CHECK(code != dat::errc::invalid_state);
    CHECK(dat::return_error(DAT_QUEUE_EMPTY) == dat::errc::queue_empty);
    CHECK(!dat::return_error(DAT_SUCCESS));
    CHECK_EQUAL("DAT_INVALID_PARAMETER (DAT_INVALID_ARG2)", code.message());
    CHECK_CONTAINS(dat::return_error(0x12340000).message(), "unknown");
    CHECK(error_of([] { dat::Ia("no-such-ia"); }) == dat::errc::provider_not_found);
}

DAPPLE_TEST(a_failed_open_throws_its_reason) {
    std::string message;
    try {
        dat::Ia("dapl-soft:192.0.2.7");
    } catch (const std::system_error& failure) {
        message = failure.what();
    }
    CHECK_CONTAINS(message, "192.0.2.7 is not an address of this host");
}

DAPPLE_TEST(addresses_resolve_or_throw) {
    CHECK_EQUAL("192.0.2.7", dat::Address("192.0.2.7").to_string());
    CHECK_EQUAL("2001:db8::1", dat::Address("2001:db8::1").to_string());
    CHECK(error_of([] { dat::Address(""); }) == dat::errc::invalid_address);
}

DAPPLE_TEST(short_private_data_is_refused) {
    const std::uint16_t two_bytes = 1;
    CHECK(error_of([&] { dat::PrivateData(two_bytes).as<int>(); }) == dat::errc::length_error);
    CHECK(dat::PrivateData(nullptr, 8).bytes().empty());
}

DAPPLE_TEST(immediate_sends_and_unknown_events_decode) {
    DAT_EVENT raw{};
    raw.event_number = static_cast<DAT_EVENT_NUMBER>(DAT_IB_DTO_EVENT);
    DAT_IB_EXTENSION_EVENT_DATA extension{};
    extension.type = DAT_IB_RECV_IMMED_DATA;
    extension.val.immed.data = 9;
    std::memcpy(raw.event_extension_data, &extension, sizeof extension);
    CHECK_EQUAL(9, dat::expect<dat::SendImmediateReceived>(raw).immediate);
    CHECK(error_of([&] { dat::expect<dat::Completed>(raw); }) ==
          dat::event_error(DAT_IB_DTO_EVENT));
    raw.event_number = DAT_HA_DOWN_TO_1;
    CHECK_EQUAL(int{DAT_HA_DOWN_TO_1}, dat::expect<dat::OtherEvent>(raw).event_number);
}

DAPPLE_IA_TEST(handles_free_their_objects_once) {
    dat::Ia ia(ia_name());
    {
        dat::Pz pz(ia);
        int word = 0;
        dat::Lmr first(pz, word);
        CHECK(error_of([&] { pz.close(); }) == dat::errc::invalid_state);
        CHECK(pz);
        dat::Lmr second(pz, word);
        second = std::move(first);
        dat::Evd original(ia, dat::Streams::software);
        const dat::Evd moved(std::move(original));
    }
    // A graceful close fails if anything is left.
    CHECK_EQUAL(DAT_RETURN{DAT_SUCCESS}, dat_ia_close(ia.release(), DAT_CLOSE_GRACEFUL_FLAG));
}

DAPPLE_IA_TEST(segments_stay_inside_their_region) {
    const Node node;
    const dat::Local part = node.region.local(node.memory.text);
    CHECK_EQUAL(reinterpret_cast<DAT_VADDR>(node.memory.text.data()), part.virtual_address);
    CHECK_EQUAL(64, part.segment_length);
    CHECK_EQUAL(part.virtual_address + 60, dat::slice(part, 60, 4).virtual_address);
    const int outside = 0;
    CHECK(error_of([&] { node.region.local(outside); }) == dat::errc::length_error);
    CHECK(error_of([&] { dat::slice(part, 60, 5); }) == dat::errc::length_error);
    CHECK(error_of([&] { dat::slice(part, SIZE_MAX, 2); }) == dat::errc::length_error);
}

DAPPLE_IA_TEST(empty_dispatchers_give_nothing) {
    const dat::Ia ia(ia_name());
    const dat::Cno cno(ia);
    const dat::Evd evd(ia, dat::Streams::software, 4, cno);
    CHECK(!evd.poll() && !evd.wait_for(1ms) && !cno.wait(1ms));
    CHECK(!dat::EvdRef(ia.async_evd()).poll());
    CHECK(error_of([&] { evd.expect<dat::SoftwareEvent>(1ms); }) == dat::errc::timeout_expired);
    int token = 0;
    evd.post(&token);
    CHECK(dat::EvdRef(cno.wait(patience())).expect<dat::SoftwareEvent>().pointer == &token);
}

DAPPLE_IA_TEST(a_full_queue_throws_or_fills_in_the_error) {
    const Node node({.receives = 1});
    std::error_code error = dat::return_error(DAT_ABORT);
    node.ep.receive({}, {.error = &error});
    CHECK(!error);
    node.ep.receive({}, {.error = &error});
    CHECK(error == dat::errc::insufficient_resources);
    CHECK(error_of([&] { node.ep.receive({}); }) == dat::errc::insufficient_resources);
}

DAPPLE_IA_TEST(plain_transfers_gather_and_carry_their_cookie) {
    Node a;
    Node b;
    join_nodes(a, b);
    a.memory.text = {"abcdef"};
    const dat::Local text = a.region.local(a.memory.text);
    b.ep.receive(b.region.local(b.memory.text), {.cookie = 1});
    a.ep.send(std::array{dat::slice(text, 3, 3), dat::slice(text, 0, 3)}, {.flags = dat::suppress});
    const auto received = b.done<dat::Completed>();
    CHECK(received.cookie == 1 && received.length == 6 && received.ep == b.ep.get());
    CHECK_EQUAL("defabc", b.memory.text.data());

    a.ep.write(dat::slice(text, 0, 2), b.region.remote(b.memory.text), {.cookie = 2});
    CHECK_EQUAL(2, a.done<dat::Completed>().cookie);
    a.ep.read(text, b.region.remote(b.memory.text));
    CHECK_EQUAL(DAT_DTO_RDMA_READ, a.done<dat::Completed>().operation);
    CHECK_EQUAL("abfabc", a.memory.text.data());
}

DAPPLE_IA_TEST(each_extension_has_its_own_event_type, has_atomics) {
    Node a;
    Node b;
    join_nodes(a, b);
    const dat::Local old = a.region.local(a.memory.word);
    const dat::Remote word = b.region.remote(b.memory.word);
    a.memory.word = 40;
    b.ep.receive({});
    a.ep.write_immediate(old, word, 0xfeed);
    a.done<dat::WriteImmediateCompleted>();
    CHECK_EQUAL(0xfeed, b.done<dat::WriteImmediateReceived>().immediate);
    a.ep.fetch_add(old, word, 2);
    a.done<dat::FetchAddCompleted>();
    a.ep.compare_swap(old, word, 42, 5);
    a.done<dat::CompareSwapCompleted>();
    CHECK_EQUAL(42, a.memory.word);
    a.ep.fetch_add(old, word, 0);
    a.done<dat::FetchAddCompleted>();
    CHECK_EQUAL(5, a.memory.word);
    CHECK_EQUAL(2, dat::counter(a.ep, "fetch_adds"));
}

DAPPLE_IA_TEST(a_rejection_and_a_flush_become_errors) {
    const Node a;
    const Node b;
    const dat::Psp listener(b.ia, b.requests);
    a.ep.receive({});
    a.ep.connect(b.ia.address(), listener.qualifier());
    b.requests.expect<dat::ConnectionRequest>(patience()).reject(13);
    const auto failed = a.connections.expect<dat::ConnectionFailed>(patience());
    CHECK(failed.error() == dat::event_error(DAT_CONNECTION_EVENT_PEER_REJECTED));
    CHECK_EQUAL(13, failed.private_data.as<int>());
    CHECK(error_of([&] { a.done<dat::Completed>(); }) ==
          dat::completion_error(DAT_DTO_ERR_FLUSHED));
}

DAPPLE_IA_TEST(windows_allocations_and_shared_queues_work) {
    Node a;
    Node b;
    const dat::Allocation allocation(b.ia, 100);
    const dat::Lmr region(b.pz, allocation.bytes());
    const dat::Srq srq(b.pz, 4);
    const dat::Rmr window(b.pz);
    b.ep = dat::Ep(b.pz, b.transfers, b.connections, {.srq = &srq});
    join_nodes(a, b);
    const dat::Remote opened = b.ep.bind(window, region, dat::slice(region.local(), 8, 8),
                                         dat::Access::remote_write, {.cookie = 3});
    CHECK_EQUAL(3, b.done<dat::BindCompleted>().cookie);

    a.memory.word = UINT64_MAX;
    srq.receive({}, {.cookie = 4});
    a.ep.write(a.region.local(a.memory.word), opened);
    a.ep.send({});
    CHECK_EQUAL(4, b.done<dat::Completed>().cookie);
    CHECK(allocation.bytes()[8] == std::byte{0xff});
    b.ep.close();
}

DAPPLE_IA_TEST(a_send_invalidates_the_window_of_one_endpoint, has_ep_windows) {
    Node a;
    Node b;
    join_nodes(a, b);
    const dat::Rmr window = dat::Rmr::for_endpoint(b.pz);
    CHECK_EQUAL(DAT_RMR_SCOPE_EP, query(window).rmr_scope);
    const dat::Remote opened =
        b.ep.bind(window, b.region, b.region.local(b.memory.word), dat::Access::remote_write);
    b.done<dat::BindCompleted>();
    b.ep.receive(b.region.local(b.memory.text));
    a.ep.send_invalidate(a.region.local(a.memory.word), opened);
    const auto received = b.done<dat::Completed>();
    CHECK_EQUAL(DAT_DTO_RECEIVE_WITH_INVALIDATE, received.operation);
    CHECK_EQUAL(opened.rmr_context, received.invalidated);
    CHECK_EQUAL(0, query(window).lmr_triplet.segment_length);
}

DAPPLE_IA_TEST(a_slice_is_no_bound_and_an_unbound_window_is_closed, has_ep_windows,
               not_on_iwarp_device) {
    Node a;
    Node b;
    join_nodes(a, b);
    a.memory.text = {"beyond"};
    dat::Remote moved = dat::slice(b.region.remote(), 0, sizeof b.memory.word);
    moved.virtual_address += sizeof b.memory.word;
    a.ep.write(dat::slice(a.region.local(a.memory.text), 0, 8), moved);
    a.done<dat::Completed>();
    CHECK_EQUAL("beyond", b.memory.text.data());

    const dat::Rmr window = dat::Rmr::for_endpoint(b.pz);
    const dat::Remote opened =
        b.ep.bind(window, b.region, b.region.local(b.memory.word), dat::Access::remote_write);
    b.done<dat::BindCompleted>();
    b.ep.unbind(window, {.cookie = 5});
    CHECK_EQUAL(5, b.done<dat::BindCompleted>().cookie);
    a.ep.write(a.region.local(a.memory.word), opened);
    CHECK(error_of([&] { a.done<dat::Completed>(); }) ==
          dat::completion_error(DAT_DTO_ERR_REMOTE_ACCESS));
}

DAPPLE_IA_TEST(watermarks_become_async_events, on_soft) {
    const Node node;
    const dat::EvdRef async(node.ia.async_evd());
    const dat::Srq srq(node.pz, 4);
    srq.receive({});
    srq.set_low_watermark(2);
    CHECK_EQUAL(1, srq.parameters().available_dto_count);
    const auto low = async.expect<dat::AsyncEvent>(patience());
    CHECK(low.event_number == DAPPLE_ASYNC_WATERMARK && low.handle == srq.get());

    node.ep.set_high_watermarks(1);
    node.ep.receive({});
    CHECK(!async.poll());
    node.ep.receive({});
    CHECK(async.expect<dat::AsyncEvent>(patience()).handle == node.ep.get());
}

DAPPLE_IA_TEST(status_tells_the_state_and_which_queue_is_idle) {
    const Node a;
    const Node b;
    CHECK_EQUAL(DAT_EP_STATE_UNCONNECTED, a.ep.status().state);
    CHECK(a.ep.status().receives_idle);
    a.ep.receive({});
    join_nodes(a, b);
    const dat::EpStatus status = a.ep.status();
    CHECK_EQUAL(DAT_EP_STATE_CONNECTED, status.state);
    CHECK(!status.receives_idle && status.requests_idle);
}

DAPPLE_IA_TEST(a_dispatcher_moves_between_cnos) {
    const dat::Ia ia(ia_name());
    const dat::Cno first(ia);
    const dat::Cno second(ia);
    const dat::Evd evd(ia, dat::Streams::software, 4, first);
    evd.set_cno(second);
    evd.post(nullptr);
    evd.post(nullptr);
    CHECK(!first.wait(0s));
    CHECK(second.wait(patience()) == evd.get());
    CHECK(evd.poll());
    CHECK(second.wait(patience()) == evd.get());
    evd.set_cno({});
    evd.post(nullptr);
    CHECK(!second.wait(0s));
}

DAPPLE_IA_TEST(counters_are_listed_with_their_values) {
    const Node node;
    node.ep.receive({});
    uint64_t sum = 0;
    for (const dat::Counter& each : dat::counters(node.ep)) {
        CHECK_EQUAL(dat::counter(node.ep, each.name), each.value);
        CHECK(*each.help != '\0');
        sum += each.value;
    }
    CHECK(sum != 0);
    CHECK(error_of([&] { dat::counters(node.pz); }) == dat::errc::invalid_handle);
}

DAPPLE_IA_TEST(a_signal_ends_a_wait_with_an_exception) {
    const dat::Ia ia(ia_name());
    const dat::Cno cno(ia);
    const dat::Evd evd(ia, dat::Streams::software);
    std::signal(SIGUSR1, [](int) {});
    std::atomic<bool> returned{false};
    const Thread sender([&, waiter = pthread_self()] {
        for (; !returned; std::this_thread::sleep_for(1ms)) pthread_kill(waiter, SIGUSR1);
    });
    const std::array errors{error_of([&] { evd.wait(); }), error_of([&] { cno.wait(); })};
    returned = true;
    for (const std::error_code& error : errors) CHECK(error == dat::errc::interrupted_call);
}

DAPPLE_IA_TEST(datagrams_have_their_own_event_types, has_datagrams) {
    Node a({.datagram = true});
    Node b({.datagram = true});
    accept_call(a, b, true);
    const auto active = a.connections.expect<dat::AddressResolved>(patience());
    CHECK(!active.passive && active.private_data.as<int>() == 7);
    CHECK(b.connections.expect<dat::AddressResolved>(patience()).passive);
    a.ep.free_context(active.context);

    b.ep.receive(b.region.local(b.memory.text));
    a.memory.word = UINT64_MAX;
    a.ep.send_to(a.region.local(a.memory.word), active.address);
    a.done<dat::DatagramSent>();
    CHECK_EQUAL(48, b.done<dat::DatagramReceived>().length);
    CHECK_EQUAL('\xff', b.memory.text[dat::DatagramReceived::header_size]);
    a.ep.free_address(active.address);
}

DAPPLE_IA_TEST(a_destroyed_region_is_out_of_reach_of_its_window, has_pz_windows) {
    const Node a;
    const Node b;
    join_nodes(a, b);
    const dat::Rmr pooled(b.pz);
    const auto expose = [&](const dat::Lmr& region) {
        const dat::Remote key =
            b.ep.bind(pooled, region, region.local(), dat::Access::remote_write);
        DAT_EVENT bound{};
        CHECK(b.transfers.wait(bound, patience()));
        return key;
    };
    std::uint64_t word = 7;
    const dat::Lmr source(a.pz, word);
    std::uint64_t target = 0;
    dat::Remote key{};
    // The second round shows that the window can be bound again.
    for (int round = 0; round < 2; ++round) {
        dat::Lmr region(b.pz, target);
        key = expose(region);
        a.ep.write(source.local(), key);
        a.done<dat::Completed>();
        CHECK(error_of([&] { region.close(); }));
    }
    CHECK_EQUAL(7, std::exchange(target, 0));

    a.ep.write(source.local(), key);
    DAT_EVENT end{};
    CHECK(a.connections.wait(end, patience()));
    CHECK_EQUAL(0, target);
}

DAPPLE_IA_TEST(a_destroyed_region_is_out_of_reach_although_its_unbind_is_queued, has_pz_windows) {
    const Node a;
    const Node b;
    join_nodes(a, b);
    const dat::Rmr window(b.pz);
    std::uint64_t target = 0;
    dat::Remote key{};
    DAT_EVENT event{};
    {
        const dat::Lmr region(b.pz, target);
        key = b.ep.bind(window, region, region.local(), dat::Access::remote_write);
        CHECK(b.transfers.wait(event, patience()));
        // These Sends find no receive, and so hold up the unbind behind them.
        for (int i = 0; i < 4; ++i) b.ep.send(b.region.local());
        b.ep.bind(window, region, {}, dat::Access::remote_write, {.flags = dat::fence});
    }
    std::uint64_t word = 7;
    const dat::Lmr source(a.pz, word);
    a.ep.write(source.local(), key);
    CHECK(a.connections.wait(event, patience()));
    CHECK_EQUAL(0, target);
}

DAPPLE_IA_TEST(owners_that_go_before_their_users_leave_nothing_behind) {
    dat::Ia ia(ia_name());
    dat::Ep ep;
    dat::Lmr region;
    std::span<std::byte> bytes;
    {
        const dat::Pz pz(ia);
        const dat::Cno cno(ia);
        const dat::Evd evd(ia, dat::Streams::transfers | dat::Streams::connections, 8, cno);
        const dat::Srq srq(pz, 4);
        const dat::Allocation memory(ia, 4096);
        bytes = memory.bytes();
        ep = dat::Ep(pz, evd, evd, {.srq = &srq});
        region = dat::Lmr(pz, bytes);
    }
    bytes[0] = std::byte{1};
    region = {};
    CHECK(DAT_GET_TYPE(dapple_release(ia.get(), bytes.data())) == DAT_INVALID_PARAMETER);
    {
        const dat::Evd requests(ia, dat::Streams::requests);
        const Qualifier unused;
        DAT_RSP_HANDLE rsp = DAT_HANDLE_NULL;
        dat::check(dat_rsp_create(ia.get(), unused.value(), ep.get(), requests.get(), &rsp),
                   "reserving");
        ep = {};
        dat::check(dat_rsp_free(rsp), "dat_rsp_free");
    }
    CHECK_OK(dat_ia_close(ia.release(), DAT_CLOSE_GRACEFUL_FLAG));
}

}  // namespace
}  // namespace dapple::test
