#include "extensions/counters/named.hpp"

#include "provider/core/endpoint.hpp"

namespace dapple::ib {
namespace {

struct Label {
    const char* name;
    const char* help;
};

#define DAPPLE_LABEL(name, help) {#name, help},
constexpr Label traffic_labels[] = {DAPPLE_TRAFFIC_COUNTERS(DAPPLE_LABEL)};
constexpr Label adapter_labels[] = {DAPPLE_ADAPTER_COUNTERS(DAPPLE_LABEL)};
constexpr Label dispatcher_labels[] = {DAPPLE_DISPATCHER_COUNTERS(DAPPLE_LABEL)};
#undef DAPPLE_LABEL

struct WorkLabels {
    Opcode opcode;
    Label operations;
    Label bytes;  // has no name if the operation's size is fixed
};

// clang-format off
#define DAPPLE_COUNTED(opcode, name, what) {Opcode::opcode, {name "s", what " that succeeded"}, {}}
#define DAPPLE_MEASURED(opcode, name, what) \
    {Opcode::opcode, {name "s", what " that succeeded"}, {name "_bytes", "bytes of " what}}
// clang-format on
constexpr WorkLabels work_labels[] = {
    DAPPLE_MEASURED(send, "send", "plain Sends"),
    DAPPLE_MEASURED(send_invalidate, "invalidating_send", "Sends with Invalidate"),
    DAPPLE_MEASURED(write, "write", "plain Writes"),
    DAPPLE_MEASURED(read, "read", "Reads"),
    DAPPLE_COUNTED(bind, "bind", "RMR binds"),
    DAPPLE_MEASURED(receive, "receive", "receives of a plain Send"),
    DAPPLE_MEASURED(receive_invalidate, "invalidating_receive",
                    "receives of a Send with Invalidate"),
    DAPPLE_MEASURED(write_immediate, "immediate_write", "Writes with immediate data"),
    DAPPLE_COUNTED(fetch_add, "fetch_add", "fetch-and-adds"),
    DAPPLE_COUNTED(compare_swap, "compare_swap", "compare-and-swaps"),
    DAPPLE_MEASURED(send_datagram, "datagram_send", "sends of a datagram"),
    DAPPLE_MEASURED(receive_immediate, "immediate_receive",
                    "receives of a Send with immediate data"),
    DAPPLE_MEASURED(receive_write_immediate, "immediate_write_receive",
                    "receives of a Write with immediate data"),
    DAPPLE_MEASURED(receive_datagram, "datagram_receive", "receives of a datagram"),
};
#undef DAPPLE_COUNTED
#undef DAPPLE_MEASURED
static_assert(std::size(work_labels) == static_cast<size_t>(Opcode::count));

struct ObjectLabels {
    DAT_HANDLE_TYPE type;
    Label created;
    Label freed;
};

// clang-format off
#define DAPPLE_OBJECTS(TYPE, name) \
    {DAT_HANDLE_TYPE_##TYPE, {name "_created", #TYPE "s created"}, {name "_freed", #TYPE "s freed"}}
// clang-format on
constexpr ObjectLabels object_labels[] = {
    DAPPLE_OBJECTS(PZ, "pzs"),   DAPPLE_OBJECTS(LMR, "lmrs"), DAPPLE_OBJECTS(RMR, "rmrs"),
    DAPPLE_OBJECTS(PSP, "psps"), DAPPLE_OBJECTS(RSP, "rsps"), DAPPLE_OBJECTS(CSP, "csps"),
    DAPPLE_OBJECTS(EVD, "evds"), DAPPLE_OBJECTS(CNO, "cnos"), DAPPLE_OBJECTS(EP, "eps"),
    DAPPLE_OBJECTS(SRQ, "srqs"),
};
#undef DAPPLE_OBJECTS

void append(Readings& out, const Label& label, uint64_t value) {
    if (label.name != nullptr) out.push_back({label.name, label.help, value});
}

template <typename Id>
void append(Readings& out, std::span<const Label> labels, const Counters<Id>& counters) {
    for (size_t i = 0; i < labels.size(); ++i) append(out, labels[i], counters[static_cast<Id>(i)]);
}

void append(Readings& out, const WorkTotals& work) {
    for (const WorkLabels& labels : work_labels) {
        const WorkTotals::Sum& sum = work.completed[static_cast<size_t>(labels.opcode)];
        append(out, labels.operations, sum.operations);
        append(out, labels.bytes, sum.bytes);
    }
    append(out, {"posted_receives", "receives posted to an endpoint"},
           work.receives_posted.operations);
    append(out, {"posted_receive_bytes", "bytes of room in them"}, work.receives_posted.bytes);
    append(out, {"suppressed", "requests that succeeded with no event"}, work.suppressed);
    append(out, {"flushed", "requests and receives that were flushed"}, work.flushed);
    append(out, {"failed", "requests and receives that ended in any other error"}, work.failed);
}

void append(Readings& out, const Endpoint& endpoint) {
    WorkTotals work;
    endpoint.add_work_to(work);
    append(out, work);
    append(out, traffic_labels, endpoint.counters);
}

void append(Readings& out, const Ia& ia) {
    WorkTotals work = ia.retired_work;
    Counters<TrafficCounter> traffic;
    traffic.add(ia.traffic);
    for (const auto& object : ia.objects(Endpoint::handle_type)) {
        const auto& endpoint = static_cast<const Endpoint&>(*object);
        endpoint.add_work_to(work);
        traffic.add(endpoint.counters);
    }
    append(out, work);
    append(out, traffic_labels, traffic);
    append(out, adapter_labels, ia.counters);
    for (const ObjectLabels& labels : object_labels) {
        append(out, labels.created, ia.created(labels.type));
        append(out, labels.freed, ia.freed(labels.type));
    }
}

}  // namespace

Readings read_counters(Handle& object) {
    Readings out;
    switch (object.type) {
        case Ia::handle_type: append(out, static_cast<Ia&>(object)); break;
        case Endpoint::handle_type: append(out, static_cast<Endpoint&>(object)); break;
        default: append(out, dispatcher_labels, static_cast<Evd&>(object).counters); break;
    }
    return out;
}

std::optional<uint64_t> value_of(const Readings& readings, std::string_view name) noexcept {
    for (const Reading& reading : readings) {
        if (reading.name == name) return reading.value;
    }
    return std::nullopt;
}

}  // namespace dapple::ib
