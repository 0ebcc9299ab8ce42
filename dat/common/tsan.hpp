// For a program that is built with ThreadSanitizer when this library is not.
//
// TSan then sees the library's calls of memcpy, recv and free, but not the atomics that order them,
// and would report races that are not there. So the library hides its own accesses, as a device's
// are hidden, and states the order that its calls give. One object carries that order for the whole
// process, as TSan's does for all sockets: an answer may come back on any connection.
//
// In any other process, and where the library is itself built with TSan, all this does nothing.
#pragma once

namespace dapple::tsan {

bool needs_annotations() noexcept;

// What a thread did before a release() happens before what any thread does after a later acquire().
void release() noexcept;
void acquire() noexcept;

// These two nest.
void hide_accesses() noexcept;
void show_accesses() noexcept;

// Calls `enter` at the start of a scope and `leave` at its end.
template <void (*enter)() noexcept, void (*leave)() noexcept>
class Scope {
public:
    Scope() noexcept { enter(); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { leave(); }
};

using Hidden = Scope<hide_accesses, show_accesses>;
// For the program's own code on a library thread.
using Shown = Scope<show_accesses, hide_accesses>;

// A control call may both cause another thread's event and observe its work.
struct ControlCall {
    Scope<release, acquire> ordered;
    Hidden hidden;
};

}  // namespace dapple::tsan
