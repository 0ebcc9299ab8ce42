#!/usr/bin/env -S python3 -B
"""The examples do what their headings say."""

import os
import signal

from harness import Program, main, on_each_ia, test

HOST = os.environ.get("DAPPLE_TEST_HOST", "127.0.0.1")  # in the lab, the device's address


@test(*on_each_ia())
def hello(ia):
    server = Program("hello", ia)
    Program("hello", ia, HOST, server.qualifier()).ends(0, "took ticket 41")
    server.ends(0, 'ticket 41 says "hello"')


@test(*on_each_ia())
def ping_pong(ia):
    server = Program("ping_pong", ia)
    Program("ping_pong", ia, HOST, server.qualifier()).ends(0, "100 round trips")
    server.ends(0, "100 round trips")


@test(*on_each_ia())
def block_store_loses_no_append(ia):
    server = Program("block_store", ia)
    store = ("block_store", ia, HOST, server.qualifier())
    for client in [Program(*store, 3, letter) for letter in "abcdefgh"]:
        client.ends(0)
    assert sorted(Program(*store, 3).ends(0).out) == list("\nabcdefgh")
    assert Program(*store, 4).ends(0).out == "\n"
    server.says("(block 3 was written\n){8}")


@test(*on_each_ia())
def block_store_frees_the_lock_of_a_failed_client(ia):
    store = ("block_store", ia, HOST, Program("block_store", ia).qualifier())
    Program(*store, 0, "x" * 4097).ends(1, "the block is full")
    Program(*store, 0, "fits").ends(0)
    assert Program(*store, 0).ends(0).out == "fits\n"


@test(*on_each_ia())
def epoll_server_echoes_for_several_clients(ia):
    server = Program("epoll_server", ia)
    for client in [Program("ping_pong", ia, HOST, server.qualifier()) for _ in range(4)]:
        client.ends(0, "100 round trips")
    server.kill(signal.SIGTERM)
    server.ends(0, "served 4 clients")


@test(("hello",), ("ping_pong",), ("block_store",), ("epoll_server",))
def failures_are_reported(name):
    Program(name).ends(1, "usage")
    Program(name, "no-such-ia").ends(1, "DAT_PROVIDER_NOT_FOUND")


main()
