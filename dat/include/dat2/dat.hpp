// DAT 2.0 for C++20: owning handles, spans, chrono timeouts and typed events over the C API.
//
// A call that fails throws std::system_error; a post can report into a std::error_code instead.
// Handles move but do not copy, and get() gives the C handle for any call not wrapped here.
// An object must outlive those made from it, as it does when they are declared in order.
#pragma once

#if !defined(__cplusplus) || __cplusplus <= 201703L
#error "<dat2/dat.hpp> needs C++20: compile with -std=c++20"
#else
#include <dat2/cxx/adapter.hpp>
#include <dat2/cxx/dispatcher.hpp>
#include <dat2/cxx/endpoint.hpp>
#include <dat2/cxx/error.hpp>
#include <dat2/cxx/event.hpp>
#include <dat2/cxx/memory.hpp>
#endif
