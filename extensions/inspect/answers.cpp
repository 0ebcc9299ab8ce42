#include "extensions/inspect/answers.hpp"

#include <dat2/dapple.h>

#include <nlohmann/json.hpp>

#include <cinttypes>

#include "extensions/counters/named.hpp"
#include "provider/core/service_point.hpp"
#include "provider/core/spi/report.hpp"

namespace dapple::inspect {
namespace {

using Json = nlohmann::ordered_json;

// ---- Values

// An IA's name may hold any bytes.
std::string text_of(const Json& value) {
    return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Many readers of JSON would round a number of 64 bits.
std::string hex(uint64_t value) {
    std::array<char, sizeof "0x" + 16> text{};
    std::snprintf(text.data(), text.size(), "0x%" PRIx64, value);
    return text.data();
}

Json handle_or_null(DAT_HANDLE handle) {
    return handle != nullptr ? Json(hex(reinterpret_cast<uintptr_t>(handle))) : Json();
}

Json address_or_null(const Address& address) {
    if (address.family() == AF_UNSPEC) return {};
    return address.port() != 0 ? address.text() : address.host();
}

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

const char* name_of(DAT_EP_STATE state) {
    switch (state) {
        case DAT_EP_STATE_RESERVED: return "reserved";
        case DAT_EP_STATE_PASSIVE_CONNECTION_PENDING:
        case DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING: return "requested";
        case DAT_EP_STATE_ACTIVE_CONNECTION_PENDING: return "connecting";
        case DAT_EP_STATE_COMPLETION_PENDING: return "accepting";
        case DAT_EP_STATE_CONNECTED: return "connected";
        case DAT_EP_STATE_DISCONNECT_PENDING: return "disconnecting";
        case DAT_EP_STATE_DISCONNECTED: return "disconnected";
        default: return "unconnected";
    }
}

// Adds the counters that are not zero, and the time from which datinfo works out their rates.
void add_counters(Json& out, Handle& object) {
    Json counters = Json::object();
    for (const ib::Reading& reading : ib::read_counters(object)) {
        if (reading.value != 0) counters[reading.name] = reading.value;
    }
    out["time"] = seconds(Clock::now().time_since_epoch());
    out["counters"] = std::move(counters);
}

// ---- Objects

Json json(const std::optional<WaitCause>& cause, Clock::duration age) {
#define DAPPLE_LABEL(name, text) {#name, text},
    constexpr std::pair<const char*, const char*> labels[] = {DAPPLE_WAIT_CAUSES(DAPPLE_LABEL)};
#undef DAPPLE_LABEL
    if (!cause) return {};
    const auto [name, text] = labels[static_cast<size_t>(*cause)];
    return {{"cause", name}, {"text", text}, {"seconds", seconds(age)}};
}

Json json(const std::optional<RequestReport>& request) {
    if (!request) return {};
    const auto& target = request->target;
    return {
        {"opcode", dapple::name_of(request->opcode)},
        {"length", request->length},
        {"cookie", hex(request->context)},
        {"key", target ? Json(hex(target->key)) : Json()},
        {"address", target ? Json(hex(target->address)) : Json()},
    };
}

Json json(const QueueReport& queue) {
    return {
        {"depth", queue.depth},
        {"outstanding", queue.outstanding},
        {"undequeued", queue.undequeued ? Json(*queue.undequeued) : Json()},
        {"finished", queue.finished},
    };
}

Json json(const std::vector<RailReport>& rails) {
    Json all = Json::array();
    for (const RailReport& rail : rails) {
        Json counters = Json::object();
        for (const auto& [name, value] : rail.counters) counters[name] = value;
        all.push_back({{"name", rail.name}, {"state", rail.state}, {"counters", counters}});
    }
    return all;
}

Json json(Endpoint& endpoint) {
    const EndpointReport report = endpoint.report();
    const ChannelReport& channel = report.channel;
    Json out = {
        {"number", endpoint.number()},
        {"handle", handle_or_null(endpoint.handle())},
        {"service", endpoint.config().connectionless() ? "ud" : "rc"},
        {"state", name_of(report.state)},
        {"active", report.active},
        {"qualifier", report.qualifier},
        {"local", address_or_null(report.path.local)},
        {"peer", address_or_null(report.path.remote)},
        {"peer_pid", channel.peer_process != 0 ? Json(channel.peer_process) : Json()},
        {"link", *report.path.link != '\0' ? Json(report.path.link) : Json()},
        {"rails", json(channel.rails)},
        {"srq", handle_or_null(endpoint.config().srq.handle())},
        {"requests", json(report.requests)},
        {"receives", json(report.receives)},
        {"oldest_request", json(channel.oldest)},
        {"request_wait", json(channel.request_wait, report.request_age)},
        {"arrival_wait", json(channel.arrival_wait, report.arrival_age)},
        {"progress", hex(channel.progress)},
    };
    add_counters(out, endpoint);
    return out;
}

Json json(ServicePoint& listener) {
    const char* const kind = listener.type == Psp::handle_type   ? "psp"
                             : listener.type == Rsp::handle_type ? "rsp"
                                                                 : "csp";
    return {
        {"handle", handle_or_null(listener.handle())},
        {"kind", kind},
        {"qualifier", listener.qualifier()},
        {"pending", listener.pending()},
    };
}

// Not every transport can count an SRQ's receives, and those that can need its lock.
Json json(Srq& srq) {
    uint64_t completed = 0;
    size_t endpoints = 0;
    for (const auto& object : srq.ia().objects(Endpoint::handle_type)) {
        const auto& endpoint = static_cast<const Endpoint&>(*object);
        if (endpoint.config().srq.get() != &srq) continue;
        completed += endpoint.receives.finished();
        ++endpoints;
    }
    return {
        {"handle", handle_or_null(srq.handle())},
        {"depth", srq.depth()},
        {"outstanding", std::max(srq.unaccounted(), completed) - completed},
        {"endpoints", endpoints},
    };
}

std::string listening_addresses(Ia& ia) {
    for (const auto& [name, value] : ia.capabilities().attributes) {
        if (name == DAPPLE_ATTR_ADDRESSES) return value;
    }
    return ia.transport().address().host();
}

Json json(Ia& ia) {
    Json out = {
        {"handle", handle_or_null(ia.handle())},
        {"name", ia.name()},
        {"transport", ia.capabilities().transport},
        {"device", ia.capabilities().device},
        {"address", ia.transport().address().host()},
        {"listens_on", listening_addresses(ia)},
        {"log_mask", log::current_mask()},
    };
    add_counters(out, ia);
    return out;
}

// ---- Lists

// An endpoint's place in its list is its number, which stays the same while others come and go.
uint64_t place_of(const Endpoint& endpoint, uint64_t /*index*/) { return endpoint.number(); }
uint64_t place_of(const Object& /*object*/, uint64_t index) { return index; }

// Describes objects from the place `cursor` on, until the page is full or has taken long enough.
template <typename T>
std::string page(const Ia& ia, std::initializer_list<DAT_HANDLE_TYPE> types, uint64_t cursor) {
    constexpr size_t full_size = max_reply_size / 4;
    constexpr auto long_enough = std::chrono::microseconds(500);
    std::string items;
    Clock::time_point deadline;
    uint64_t index = 0;
    for (const DAT_HANDLE_TYPE type : types) {
        for (const auto& each : ia.objects(type)) {
            T& object = static_cast<T&>(*each);
            const uint64_t place = place_of(object, index++);
            if (place < cursor) continue;
            if (items.empty()) {
                deadline = Clock::now() + long_enough;
            } else if (items.size() >= full_size || Clock::now() >= deadline) {
                return R"({"items":[)" + items + R"(],"next":)" + std::to_string(place) + '}';
            } else {
                items += ',';
            }
            items += text_of(json(object));
        }
    }
    return R"({"items":[)" + items + "]}";
}

}  // namespace

std::string answer(Ia& ia, const Request& request) {
    switch (request.question) {
        case Question::set_log_mask:
            log::override_mask(static_cast<uint32_t>(request.argument));
            [[fallthrough]];
        case Question::adapter: return text_of(json(ia));
        case Question::listeners:
            return page<ServicePoint>(ia, {Psp::handle_type, Rsp::handle_type, Csp::handle_type},
                                      request.argument);
        case Question::shared_queues: return page<Srq>(ia, {Srq::handle_type}, request.argument);
        case Question::endpoints:
            return page<Endpoint>(ia, {Endpoint::handle_type}, request.argument);
    }
    return R"({"error":"its library does not know the question"})";
}

}  // namespace dapple::inspect
