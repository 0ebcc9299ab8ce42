#!/usr/bin/env python3
"""The client of hello.cpp, through ctypes: it takes a ticket by fetch-add, and writes a greeting
into the server's memory with the ticket as immediate data.

    hello.py IA IPV4-HOST QUALIFIER
"""

import ctypes
import socket
import struct
import sys
from ctypes import byref, c_char_p, c_int, c_uint32, c_uint64, c_void_p

# From <dat2/dat.h> and <dat2/dat_ib_extensions.h>.
EVD_DTO, EVD_CONNECTION = 0x20, 0x40
LOCAL_READ, LOCAL_WRITE = 0x01, 0x10
ESTABLISHED, DISCONNECTED, IB_DTO_EVENT = 0x4001, 0x4005, 0x40000
CLOSE_ABRUPT, CLOSE_GRACEFUL = 0, 1
TIMEOUT_US = 30_000_000


class Triplet(ctypes.Structure):
    """DAT_LMR_TRIPLET and DAT_RMR_TRIPLET."""

    _fields_ = [("address", c_uint64), ("length", c_uint32), ("key", c_uint32)]


class Completion(ctypes.Structure):
    _fields_ = [("ep", c_void_p), ("cookie", c_uint64), ("status", c_int), ("length", c_uint32)]


class ConnectionData(ctypes.Structure):
    _fields_ = [("ep", c_void_p), ("size", c_int), ("private_data", c_void_p)]


class EventData(ctypes.Union):
    _fields_ = [("completion", Completion), ("connection", ConnectionData), ("all", c_uint64 * 5)]


class Event(ctypes.Structure):
    _fields_ = [("number", c_int), ("evd", c_void_p), ("data", EventData), ("more", c_uint64 * 8)]


class Desk(ctypes.Structure):
    _fields_ = [("ticket", c_uint64), ("greeting", ctypes.c_char * 32)]


dat = ctypes.CDLL("libdat2.so.2")
NO_COOKIE = c_uint64(0)  # a union of 8 bytes, which is passed as an integer is


def call(name: str, *arguments: object) -> None:
    """Calls a DAT function. ctypes passes a bare number as an int, so wider ones need a type."""
    if code := dat[name](*arguments):
        kind, subtype = c_char_p(b""), c_char_p(b"")
        dat.dat_strerror(code, byref(kind), byref(subtype))
        sys.exit(f"hello.py: {name}: {(kind.value or b'').decode()}")


def create(name: str, *arguments: object) -> c_void_p:
    """Calls a function whose last argument receives a handle."""
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


def expect(evd: c_void_p, number: int) -> Event:
    event = Event()
    call("dat_evd_wait", evd, TIMEOUT_US, 1, byref(event), byref(c_int()))
    if event.number != number:
        sys.exit(f"hello.py: event {event.number:#x} came in place of {number:#x}")
    if number == IB_DTO_EVENT and event.data.completion.status != 0:
        sys.exit(f"hello.py: a post failed with status {event.data.completion.status}")
    return event


def register(ia: c_void_p, pz: c_void_p, memory: Desk) -> Triplet:
    address, size, key = ctypes.addressof(memory), ctypes.sizeof(memory), c_uint32()

    # DAT_REGION_DESCRIPTION is a union of two pointers, which is passed as this structure is.
    class Region(ctypes.Structure):
        _fields_ = [("for_va", c_void_p), ("unused", c_void_p)]

    inputs = ia, 0, Region(address), c_uint64(size), pz, LOCAL_READ | LOCAL_WRITE, 0
    call("dat_lmr_create", *inputs, byref(c_void_p()), byref(key), None, None, None)
    return Triplet(address, size, key)


def part(whole: Triplet, offset: int, length: int) -> object:
    return byref(Triplet(whole.address + offset, length, whole.key))


def main(ia_name: str, host: str, qualifier: int) -> None:
    ia = create("dat_ia_open", ia_name.encode(), 8, byref(c_void_p()))
    pz = create("dat_pz_create", ia)
    transfers = create("dat_evd_create", ia, 8, None, EVD_DTO)
    connections = create("dat_evd_create", ia, 8, None, EVD_CONNECTION)
    ep = create("dat_ep_create", ia, pz, transfers, transfers, connections, None)
    desk = Desk(greeting=b"hello from Python")
    here = register(ia, pz, desk)

    server = struct.pack("H2x4s8x", socket.AF_INET, socket.inet_aton(socket.gethostbyname(host)))
    call("dat_ep_connect", ep, server, c_uint64(qualifier), TIMEOUT_US, 0, None, 0, 0)
    accepted = expect(connections, ESTABLISHED).data.connection
    there = Triplet.from_buffer_copy(ctypes.string_at(accepted.private_data, accepted.size))

    old, word = (part(side, Desk.ticket.offset, Desk.ticket.size) for side in (here, there))
    call("dat_ib_post_fetch_and_add", ep, c_uint64(1), old, NO_COOKIE, word, 0)
    expect(transfers, IB_DTO_EVENT)
    print("took ticket", desk.ticket)

    text, to = (part(side, Desk.greeting.offset, Desk.greeting.size) for side in (here, there))
    call("dat_ib_post_rdma_write_immed", ep, 1, text, NO_COOKIE, to, c_uint32(desk.ticket), 0)
    expect(transfers, IB_DTO_EVENT)

    call("dat_ep_disconnect", ep, CLOSE_GRACEFUL)
    expect(connections, DISCONNECTED)
    call("dat_ia_close", ia, CLOSE_ABRUPT)


if __name__ == "__main__":
    if len(sys.argv) != 4 or not sys.argv[3].isdecimal():
        sys.exit("usage: hello.py IA IPV4-HOST QUALIFIER")
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
