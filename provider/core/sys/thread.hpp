// Library threads.
#pragma once

#include <functional>
#include <thread>

namespace dapple {

// Starts a thread with every signal blocked, so that the program's signals go to its own threads.
// Throws Failure.
std::thread start_thread(const char* name, std::function<void()> body);

// Since Linux 6.12, a thread that asks for a short time slice preempts a spinning one as soon as it
// wakes. It gets no more of the processor for that, and older kernels ignore the request.
void ask_for_prompt_wakeups() noexcept;

}  // namespace dapple
