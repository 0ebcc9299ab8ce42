// Library threads.
#pragma once

#include <functional>
#include <thread>

namespace dapple {

// Starts a thread with every signal blocked, so that the program's signals go to its own threads.
// Throws Failure.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace dapple
