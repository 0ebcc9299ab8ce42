#include "extensions/counters/calls.hpp"

#include <algorithm>
#include <cinttypes>

#include "extensions/counters/named.hpp"
#include "extensions/counters/numbered.hpp"
#include "provider/core/calls/entry.hpp"
#include "provider/core/endpoint.hpp"

namespace dapple::ib {
namespace {

// Lets a count that only rises appear to be reset or stopped. The count itself belongs to the data
// path, so no other code may write to it.
struct Adjustment {
    uint64_t baseline = 0;
    std::optional<uint64_t> frozen;
};

struct Adjustments final : Interface {
    std::vector<Adjustment> by_number;
};

// A snapshot of one object's numbered counters. It is used under the control lock.
class Snapshot {
public:
    Snapshot(Ia& ia, Handle& object)
        : ia_(ia),
          object_(object),
          counters_(numbered_counters(object.type)),
          readings_(read_counters(object)),
          adjustments_(adjustments()) {}

    // Returns the counter with that number, or all counters for the number after the last
    // (DCNT_*_ALL_COUNTERS).
    std::span<const NumberedCounter> select(int number) const {
        const auto index = static_cast<size_t>(number);
        require(index <= counters_.size(), bad_argument(2));
        return index == counters_.size() ? counters_ : counters_.subspan(index, 1);
    }

    uint64_t read(const NumberedCounter& counter, bool reset) {
        Adjustment& adjustment = adjustments_[counter.number];
        if (adjustment.frozen)
            return reset ? std::exchange(*adjustment.frozen, 0) : *adjustment.frozen;
        const uint64_t now = count(counter);
        // An administrator may have cleared a device's counter.
        if (now < adjustment.baseline) adjustment.baseline = 0;
        return now - (reset ? std::exchange(adjustment.baseline, now) : adjustment.baseline);
    }

    void set_running(int group, bool running) {
        require(group >= DCNT_IA_CM && group <= DCNT_IA_DIAG, bad_argument(2));
        for (const NumberedCounter& counter : counters_) {
            if (group_of(counter.number) != group) continue;
            adjustments_[counter.number] = running ? Adjustment{count(counter), std::nullopt}
                                                   : Adjustment{0, read(counter, false)};
        }
    }

private:
    bool is_device_counter(const NumberedCounter& counter) const noexcept {
        return object_.type == Ia::handle_type &&
               group_of(counter.number).value_or(DCNT_IA_CM) != DCNT_IA_CM;
    }

    std::span<Adjustment> adjustments() const {
        if (!object_.extension_state) {
            auto fresh = std::make_unique<Adjustments>();
            fresh->by_number.resize(counters_.size());
            for (const NumberedCounter& counter : counters_) {
                if (is_device_counter(counter)) fresh->by_number[counter.number].frozen = 0;
            }
            object_.extension_state = std::move(fresh);
        }
        return static_cast<Adjustments&>(*object_.extension_state).by_number;
    }

    uint64_t count(const NumberedCounter& counter) const {
        uint64_t sum = 0;
        for (const std::string& source : split_words(counter.sources)) {
            sum += is_device_counter(counter) ? ia_.transport().device_counter(source).value_or(0)
                                              : value_of(readings_, source).value();
        }
        return sum;
    }

    Ia& ia_;
    Handle& object_;
    const std::span<const NumberedCounter> counters_;
    const Readings readings_;
    const std::span<Adjustment> adjustments_;
};

// Runs body(ia, object) under the control lock, for the three types of object that have counters.
template <typename Body>
DAT_RETURN counter_call(const char* call, DAT_HANDLE handle, Body&& body) {
    const auto run = [&](auto& object) { body(object.ia(), static_cast<Handle&>(object)); };
    switch (static_cast<Handle*>(handle)->type) {
        case Ia::handle_type: return control_call<Ia>(call, handle, run);
        case Endpoint::handle_type: return control_call<Endpoint>(call, handle, run);
        case Evd::handle_type: return control_call<Evd>(call, handle, run);
        default: return error(DAT_INVALID_HANDLE);
    }
}

DAT_RETURN set_running(const char* call, DAT_HANDLE handle, int group, bool running) {
    return control_call<Ia>(call, handle,
                            [&](Ia& ia) { Snapshot(ia, ia).set_running(group, running); });
}

}  // namespace

DAT_RETURN query_counters(DAT_HANDLE handle, va_list arguments) {
    const int number = va_arg(arguments, int);
    auto* const out = va_arg(arguments, DAT_UINT64*);
    const bool reset = va_arg(arguments, int) != 0;
    return counter_call("dat_query_counters", handle, [&](Ia& ia, Handle& object) {
        require(out != nullptr, bad_argument(3));
        Snapshot snapshot(ia, object);
        // As in uDAPL 2.1.10, even a single counter is stored at its own index in the array.
        for (const NumberedCounter& counter : snapshot.select(number)) {
            out[counter.number] = snapshot.read(counter, reset);
        }
    });
}

DAT_RETURN print_counters(DAT_HANDLE handle, va_list arguments) {
    const int number = va_arg(arguments, int);
    const bool reset = va_arg(arguments, int) != 0;
    return counter_call("dat_print_counters", handle, [&](Ia& ia, Handle& object) {
        Snapshot snapshot(ia, object);
        for (const NumberedCounter& counter : snapshot.select(number)) {
            log::print("%s = %" PRIu64, counter.name, snapshot.read(counter, reset));
        }
    });
}

DAT_RETURN start_counters(DAT_HANDLE handle, va_list arguments) {
    return set_running("dat_ib_start_counter", handle, va_arg(arguments, int), true);
}

DAT_RETURN stop_counters(DAT_HANDLE handle, va_list arguments) {
    return set_running("dat_ib_stop_counter", handle, va_arg(arguments, int), false);
}

DAT_RETURN counter_by_name(DAT_HANDLE handle, va_list arguments) {
    const auto* const name = va_arg(arguments, const char*);
    auto* const out = va_arg(arguments, DAT_UINT64*);
    return counter_call("dapple_counter", handle, [&](Ia&, Handle& object) {
        require(name != nullptr, bad_argument(2));
        require(out != nullptr, bad_argument(3));
        const std::optional<uint64_t> value = value_of(read_counters(object), name);
        if (!value) fail(bad_argument(2));
        *out = *value;
    });
}

DAT_RETURN counter_at(DAT_HANDLE handle, va_list arguments) {
    const auto index = static_cast<size_t>(va_arg(arguments, int));
    auto* const name = va_arg(arguments, const char**);
    auto* const help = va_arg(arguments, const char**);
    auto* const out = va_arg(arguments, DAT_UINT64*);
    return counter_call("dapple_counter_at", handle, [&](Ia&, Handle& object) {
        const Readings readings = read_counters(object);
        require(index < readings.size(), bad_argument(2));
        if (name != nullptr) *name = readings[index].name;
        if (help != nullptr) *help = readings[index].help;
        if (out != nullptr) *out = readings[index].value;
    });
}

void log_counters_at_close(Ia& ia) {
    if (!ia.settings().print_counters && !log::enabled(log::Topic::counters)) return;
    // The IA closes whether or not there is memory for this.
    guarded("printing counters", [&] {
        for (const Reading& reading : read_counters(ia)) {
            if (reading.value == 0) continue;
            log::print("%s: %s = %" PRIu64, ia.name().c_str(), reading.name, reading.value);
        }
    });
}

}  // namespace dapple::ib
