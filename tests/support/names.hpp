// DAT's codes and events by name, and checks on what a call returns.
#pragma once

#include <dat2/dapple.h>
#include <dat2/dat_ib_extensions.h>
#include <dat2/udat.h>

#include "tests/support/check.hpp"

namespace dapple::test {

// DAT_RETURN is a plain integer: this gives it a name when printed.
struct Code {
    DAT_RETURN value;
    bool operator==(const Code&) const = default;
};

void print(Text& out, Code code);
void print(Text& out, DAT_EVENT_NUMBER number);
void print(Text& out, DAT_IB_EVENT_NUMBER number);
void print(Text& out, DAT_DTO_COMPLETION_STATUS status);
void print(Text& out, DAT_DTOS operation);
void print(Text& out, DAT_IB_DTOS operation);
void print(Text& out, DAT_EP_STATE state);
void print(Text& out, const DAT_EVENT& event);

void check_returns(DAT_RETURN_TYPE expected, DAT_RETURN actual, const char* call, Where where = {});

inline DAT_DTO_COMPLETION_EVENT_DATA dto(const DAT_EVENT& event) {
    return event.event_data.dto_completion_event_data;
}
DAT_IB_EXTENSION_EVENT_DATA extension_data(const DAT_EVENT& event);

inline DAT_CONTEXT cookie(uint64_t value) { return {.as_64 = value}; }

}  // namespace dapple::test

// CHECK_RETURNS compares the type alone. For the whole code: CHECK_EQUAL(Code{...}, Code{call}).
#define CHECK_RETURNS(type, ...) ::dapple::test::check_returns(type, __VA_ARGS__, #__VA_ARGS__)
#define CHECK_OK(...) ::dapple::test::check_returns(DAT_SUCCESS, __VA_ARGS__, #__VA_ARGS__)
