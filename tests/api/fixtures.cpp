// What the API tests share beyond tests/support.
#include "tests/api/fixtures.hpp"

#include <netinet/in.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/os/usage.hpp"

namespace dapple::test {

DAT_TIMEOUT long_enough() {
    return static_cast<DAT_TIMEOUT>(
        std::min<int64_t>(patience().count(), DAT_TIMEOUT_INFINITE - 1));
}

BlockedCall::BlockedCall(std::function<DAT_RETURN()> call, Where where)
    : thread_([this, body = std::move(call)] {
          id_ = thread_id();
          code_ = body();
          returned_ = true;
      }) {
    // The state is read several times, since the thread may first sleep briefly on a lock.
    int looks_asleep = 0;
    sleep_until(
        [&] {
            const bool asleep = id_ != 0 && thread_status(id_, "State").starts_with('S');
            looks_asleep = asleep ? looks_asleep + 1 : 0;
            return looks_asleep == 5 || returned_;
        },
        "the call to block", where);
    if (returned_) fail(text("the call returned ", Code{code_}, " instead of blocking"), where);
}

void BlockedCall::expect_still_blocked(Where where) const {
    settle();
    if (returned_) fail(text("the call was woken, and returned ", Code{code_}), where);
}

void BlockedCall::interrupt(Where where) {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    action.sa_flags = SA_RESTART;
    check(sigaction(SIGUSR1, &action, nullptr) == 0, "sigaction", where);
    sleep_until(
        [&] {
            tgkill(getpid(), id_, SIGUSR1);
            return returned_.load();
        },
        "the signal to end the call", where);
}

DAT_RETURN BlockedCall::result() {
    thread_.join();
    return code_;
}

EvdWaiter::EvdWaiter(Evd evd, DAT_COUNT threshold, Where where)
    : call([=, this] { return dat_evd_wait(evd.handle, long_enough(), threshold, &event, &more); },
           where) {}

CnoWaiter::CnoWaiter(DAT_CNO_HANDLE cno, Where where)
    : call([=, this] { return dat_cno_wait(cno, long_enough(), &evd); }, where) {}

DAT_RETURN try_post_software(Evd evd, uintptr_t value) {
    DAT_EVENT event{};
    event.event_number = DAT_SOFTWARE_EVENT;
    event.event_data.software_event_data.pointer = cookie(value).as_ptr;
    return dat_evd_post_se(evd.handle, &event);
}

void post_software(Evd evd, uintptr_t value, Where where) {
    check_returns(DAT_SUCCESS, try_post_software(evd, value), "dat_evd_post_se", where);
}

uintptr_t software_value(const DAT_EVENT& event) {
    CHECK_EQUAL(DAT_SOFTWARE_EVENT, event.event_number);
    return reinterpret_cast<uintptr_t>(event.event_data.software_event_data.pointer);
}

void await_queued(Evd evd, DAT_COUNT count, Where where) {
    sleep_until(
        [&] {
            DAT_EVENT event;
            DAT_COUNT queued = 0;
            const DAT_RETURN code =
                dat_evd_wait(evd.handle, 0, query(evd).evd_qlen, &event, &queued);
            check_returns(DAT_TIMEOUT_EXPIRED, code, "a wait for a full EVD", where);
            return queued >= count;
        },
        "events to be queued", where);
}

DAT_EP_PARAM query(const Endpoint& endpoint, Where where) {
    DAT_EP_PARAM found{};
    check_returns(DAT_SUCCESS, dat_ep_query(endpoint.handle, DAT_EP_FIELD_ALL, &found),
                  "dat_ep_query", where);
    return found;
}

DAT_EVD_PARAM query(Evd evd, Where where) {
    DAT_EVD_PARAM found{};
    check_returns(DAT_SUCCESS, dat_evd_query(evd.handle, DAT_EVD_FIELD_ALL, &found),
                  "dat_evd_query", where);
    return found;
}

DAT_PZ_HANDLE make_pz(const Adapter& adapter, Where where) {
    DAT_PZ_HANDLE made = DAT_HANDLE_NULL;
    check_returns(DAT_SUCCESS, dat_pz_create(adapter.ia, &made), "dat_pz_create", where);
    return made;
}

DAT_CNO_HANDLE make_cno(const Adapter& adapter, Where where) {
    DAT_CNO_HANDLE made = DAT_HANDLE_NULL;
    check_returns(DAT_SUCCESS, dat_cno_create(adapter.ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &made),
                  "dat_cno_create", where);
    return made;
}

Endpoint make_endpoint(const Adapter& adapter, const DAT_EP_ATTR* attributes, Where where) {
    Endpoint made{.receives = adapter.evd(DAT_EVD_DTO_FLAG),
                  .requests = adapter.evd(DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG),
                  .connection = adapter.evd(DAT_EVD_CONNECTION_FLAG)};
    const DAT_RETURN code =
        dat_ep_create(adapter.ia, adapter.pz, made.receives.handle, made.requests.handle,
                      made.connection.handle, attributes, &made.handle);
    check_returns(DAT_SUCCESS, code, "dat_ep_create", where);
    return made;
}

DAT_IA_ADDRESS_PTR as_address(sockaddr_storage& address) {
    return reinterpret_cast<DAT_IA_ADDRESS_PTR>(&address);
}

sockaddr_storage with_port(sockaddr_storage address, uint64_t port) {
    // Both families keep the port in the same place.
    reinterpret_cast<sockaddr_in*>(&address)->sin_port = htons(static_cast<uint16_t>(port));
    return address;
}

DAT_RETURN try_connect(const Endpoint& endpoint, Service service, std::string data, DAT_QOS qos) {
    return dat_ep_connect(endpoint.handle, as_address(service.address), service.qualifier,
                          DAT_TIMEOUT_INFINITE, static_cast<DAT_COUNT>(data.size()), data.data(),
                          qos, DAT_CONNECT_DEFAULT_FLAG);
}

DAT_CR_ARRIVAL_EVENT_DATA next_arrival(Evd requests, Where where) {
    return requests.expect(DAT_CONNECTION_REQUEST_EVENT, where).event_data.cr_arrival_event_data;
}

DAT_CR_PARAM query_request(DAT_CR_HANDLE request, Where where) {
    DAT_CR_PARAM found{};
    check_returns(DAT_SUCCESS, dat_cr_query(request, DAT_CR_FIELD_ALL, &found), "dat_cr_query",
                  where);
    return found;
}

void expect_established(const Endpoint& one, const Endpoint& other, Where where) {
    one.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
    other.connection.expect(DAT_CONNECTION_EVENT_ESTABLISHED, where);
}

void hang_up(const Endpoint& one, const Endpoint& other, Where where) {
    one.disconnect(DAT_CLOSE_ABRUPT_FLAG, where);
    one.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED, where);
    other.connection.expect(DAT_CONNECTION_EVENT_DISCONNECTED, where);
}

void expect_private_data(const Adapter& adapter, std::string_view sent, const void* data,
                         DAT_COUNT size, Where where) {
    std::string_view arrived(static_cast<const char*>(data), static_cast<size_t>(size));
    if (!adapter.is_soft()) arrived = arrived.substr(0, sent.size());
    check_equal(sent, arrived, "the private data", where);
}

void expect_message_passes(Adapter& from, const Endpoint& sender, Adapter& to,
                           const Endpoint& receiver, Where where) {
    constexpr uint64_t id = 0x600d;
    const Buffer in = to.buffer(100);
    receiver.receive(in, id, where);
    sender.perform({.local = from.buffer(100).fill(id), .cookie = id}, where);
    receiver.receives.expect_completion(id, DAT_DTO_SUCCESS, where);
    in.expect_pattern(id, 0, where);
}

void expect_message_passes(Pair& pair, Where where) {
    expect_message_passes(pair.a, pair.client, pair.b, pair.server, where);
}

void expect_access_refused(Pair& pair, Request request, Where where) {
    const uint64_t id = request.cookie;
    pair.client.post(std::move(request), where);
    // An iWARP device completes a Write before the target has seen it.
    const DAT_DTO_COMPLETION_STATUS status = pair.client.requests.next_status(id, where);
    if (pair.a.is_soft()) check_equal(DAT_DTO_ERR_REMOTE_ACCESS, status, "the status", where);
    pair.client.connection.expect_end(where);
}

}  // namespace dapple::test
