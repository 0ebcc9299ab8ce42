// The link's system calls. None blocks, raises SIGPIPE or is a cancellation point.
#pragma once

#include <sys/types.h>

#include <chrono>

#include "provider/core/spi/tcp_socket.hpp"
#include "provider/soft/link.hpp"

namespace dapple::soft::iwarp::tcp {

using dapple::tcp::connect;
using dapple::tcp::listen;
using dapple::tcp::open;
using dapple::tcp::set_option;

// These return a count, or minus the error number.
ssize_t send(int socket, Bytes bytes) noexcept;
ssize_t send(int socket, Spans spans) noexcept;
ssize_t receive(int socket, std::span<std::byte> room) noexcept;
ssize_t receive(int socket, Spans room) noexcept;
ssize_t peek(int socket) noexcept;
// Discards the input that has arrived.
ssize_t discard(int socket) noexcept;

// Makes `local` the source of a connection to `remote`, where it can be. Throws Failure.
void choose_source(int socket, const Address& local, const Address& remote);
// Makes a connect to a silent address fail after a few seconds rather than two minutes.
void limit_connect(int socket) noexcept;

void tune(int socket, bool same_host) noexcept;
void set_type_of_service(int socket, sa_family_t family, uint8_t type) noexcept;
uint32_t segment_size(int socket) noexcept;
// The kernel's shortest measured round trip.
std::chrono::microseconds round_trip(int socket) noexcept;
// The bytes written that the peer's kernel has not acknowledged.
uint32_t unacknowledged(int socket) noexcept;
// Returns false only if no socket listens at this host's `address`.
bool may_have_listener(const Address& address) noexcept;
// Whether all that was written is in the peer's kernel, where a reset cannot destroy it.
bool delivered(int socket, bool same_host) noexcept;

}  // namespace dapple::soft::iwarp::tcp
