// Thin views of an EVD and an endpoint, whose calls fail the test when they do not succeed.
#include "tests/support/endpoint.hpp"

#include <algorithm>

#include "tests/support/process.hpp"

namespace dapple::test {

std::optional<DAT_EVENT> Evd::try_dequeue(Where where) const {
    DAT_EVENT event;
    const DAT_RETURN code = dat_evd_dequeue(handle, &event);
    if (DAT_GET_TYPE(code) == DAT_QUEUE_EMPTY) return std::nullopt;
    check_returns(DAT_SUCCESS, code, "dat_evd_dequeue", where);
    return event;
}

DAT_EVENT Evd::next(Where where) const {
    if (polled) {
        std::optional<DAT_EVENT> event;
        spin_until([&] { return (event = try_dequeue(where)).has_value(); }, "an event", where);
        return event.value_or(DAT_EVENT{});
    }
    const auto timeout = std::min<int64_t>(patience().count(), DAT_TIMEOUT_INFINITE - 1);
    DAT_EVENT event;
    DAT_COUNT more = 0;
    DAT_RETURN code = DAT_SUCCESS;
    do {  // a process that is stopped and continued sees an interruption
        code = dat_evd_wait(handle, static_cast<DAT_TIMEOUT>(timeout), 1, &event, &more);
    } while (DAT_GET_TYPE(code) == DAT_INTERRUPTED_CALL);
    check_returns(DAT_SUCCESS, code, "dat_evd_wait", where);
    return event;
}

DAT_EVENT Evd::expect(int event_number, Where where) const {
    const auto expected = static_cast<DAT_EVENT_NUMBER>(event_number);
    const DAT_EVENT event = next(where);
    if (event.event_number != expected) fail(text("got ", event, ", expected ", expected), where);
    return event;
}

namespace {

bool completes(const DAT_EVENT& event, uint64_t cookie) {
    const int number = event.event_number;
    return (number == DAT_DTO_COMPLETION_EVENT || number == DAT_IB_DTO_EVENT) &&
           dto(event).user_cookie.as_64 == cookie;
}

}  // namespace

DAT_EVENT Evd::expect_completion(uint64_t cookie, DAT_DTO_COMPLETION_STATUS status,
                                 Where where) const {
    const DAT_EVENT event = next(where);
    if (!completes(event, cookie) || dto(event).status != status) {
        fail(text("got ", event, ", expected ", status, " for cookie ", cookie), where);
    }
    return event;
}

DAT_DTO_COMPLETION_STATUS Evd::next_status(uint64_t cookie, Where where) const {
    const DAT_EVENT event = next(where);
    if (!completes(event, cookie)) fail(text("got ", event, ", expected cookie ", cookie), where);
    return dto(event).status;
}

DAT_EVENT Evd::expect_end(Where where) const {
    const DAT_EVENT event = next(where);
    if (event.event_number != DAT_CONNECTION_EVENT_DISCONNECTED &&
        event.event_number != DAT_CONNECTION_EVENT_BROKEN) {
        fail(text("got ", event, ", expected the end of the connection"), where);
    }
    return event;
}

void Evd::expect_empty(Where where) const {
    if (const auto event = try_dequeue(where)) fail(text("got ", *event, ", expected none"), where);
}

void print(Text& out, Op op) {
    switch (op) {
        case Op::send: return print(out, "send");
        case Op::write: return print(out, "write");
        case Op::write_immediate: return print(out, "write_immediate");
        case Op::read: return print(out, "read");
        case Op::fetch_add: return print(out, "fetch_add");
        case Op::compare_swap: return print(out, "compare_swap");
    }
}

DAT_RETURN Endpoint::try_post(Request request) const {
    const DAT_COUNT count = request.local.count();
    DAT_LMR_TRIPLET* local = request.local.data();
    DAT_RMR_TRIPLET* remote = &request.remote;
    const DAT_DTO_COOKIE context = cookie(request.cookie);
    const auto flags = static_cast<DAT_COMPLETION_FLAGS>(request.flags);
    switch (request.op) {
        case Op::send: return dat_ep_post_send(handle, count, local, context, flags);
        case Op::write: return dat_ep_post_rdma_write(handle, count, local, context, remote, flags);
        case Op::read: return dat_ep_post_rdma_read(handle, count, local, context, remote, flags);
        case Op::write_immediate:
            return dat_ib_post_rdma_write_immed(handle, count, local, context, remote,
                                                request.operand, flags);
        case Op::fetch_add:
            return dat_ib_post_fetch_and_add(handle, request.operand, local, context, remote,
                                             flags);
        case Op::compare_swap:
            return dat_ib_post_cmp_and_swap(handle, request.operand, request.swap, local, context,
                                            remote, flags);
    }
    fail("no such operation");
}

DAT_RETURN Endpoint::try_receive(Segments into, uint64_t id) const {
    return dat_ep_post_recv(handle, into.count(), into.data(), cookie(id),
                            DAT_COMPLETION_DEFAULT_FLAG);
}

void Endpoint::post(Request request, Where where) const {
    const Op op = request.op;
    const DAT_RETURN code = try_post(std::move(request));
    if (code != DAT_SUCCESS) fail(text("posting a ", op, " returned ", Code{code}), where);
}

void Endpoint::receive(Segments into, uint64_t cookie, Where where) const {
    check_returns(DAT_SUCCESS, try_receive(std::move(into), cookie), "dat_ep_post_recv", where);
}

void Endpoint::send(Segments from, uint64_t cookie, int flags, Where where) const {
    post({Op::send, std::move(from), {}, cookie, flags}, where);
}

void Endpoint::write(Segments from, const Buffer& to, uint64_t cookie, int flags,
                     Where where) const {
    post({Op::write, std::move(from), to.remote(), cookie, flags}, where);
}

void Endpoint::read(Segments into, const Buffer& from, uint64_t cookie, int flags,
                    Where where) const {
    post({Op::read, std::move(into), from.remote(), cookie, flags}, where);
}

DAT_EVENT Endpoint::perform(Request request, Where where) const {
    const uint64_t id = request.cookie;
    post(std::move(request), where);
    return requests.expect_completion(id, DAT_DTO_SUCCESS, where);
}

void Endpoint::disconnect(DAT_CLOSE_FLAGS flags, Where where) const {
    check_returns(DAT_SUCCESS, dat_ep_disconnect(handle, flags), "dat_ep_disconnect", where);
}

DAT_EP_STATE Endpoint::state(Where where) const {
    DAT_EP_STATE state{};
    DAT_BOOLEAN idle{};
    check_returns(DAT_SUCCESS, dat_ep_get_status(handle, &state, &idle, &idle), "dat_ep_get_status",
                  where);
    return state;
}

std::string Endpoint::link(Where where) const {
    DAT_EP_PARAM parameters{};
    check_returns(DAT_SUCCESS, dat_ep_query(handle, DAT_EP_FIELD_ALL, &parameters), "dat_ep_query",
                  where);
    const DAT_EP_ATTR& attributes = parameters.ep_attr;
    for (DAT_COUNT i = 0; i < attributes.ep_transport_specific_count; ++i) {
        const DAT_NAMED_ATTR& each = attributes.ep_transport_specific[i];
        if (std::string_view(each.name) == DAPPLE_ATTR_LINK) return each.value;
    }
    return "";
}

uint64_t counter(DAT_HANDLE object, const char* name, Where where) {
    DAT_UINT64 value = 0;
    check_returns(DAT_SUCCESS, dapple_counter(object, name, &value), name, where);
    return value;
}

}  // namespace dapple::test
