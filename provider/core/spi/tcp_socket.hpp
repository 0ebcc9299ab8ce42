// Opening TCP sockets. No call blocks or is a cancellation point.
#pragma once

#include <cerrno>
#include <initializer_list>

#include "provider/core/sys/address.hpp"
#include "provider/core/sys/descriptor.hpp"

namespace dapple::tcp {

// Creates a non-blocking TCP socket. Throws Failure.
Descriptor open(sa_family_t family);
// Returns an empty Descriptor for the errors that mean that the port is taken. Throws Failure.
Descriptor listen(const Address& at, std::initializer_list<int> taken = {EADDRINUSE});
// Starts to connect. Returns zero, or the error number if that fails at once.
int connect(int socket, const Address& remote) noexcept;

bool set_option(int socket, int level, int name, int value) noexcept;

}  // namespace dapple::tcp
