#!/usr/bin/env -S python3 -B
"""dtest and dtestx against themselves: their modes, their failures and their exit codes."""

import socket
import subprocess
import tempfile

from harness import IAS, LISTENING, PATIENCE, Program, main, on_each_ia, test

PASSED = {
    "dtest": r"DAPL Test Complete\. PASSED\n",
    "dtestx": r"IB extension test - \S+ test PASSED\n",
}


def pair(name, ia, flags, client_flags=None, spoil_server=None, spoil_client=None):
    server = Program(name, "-P", ia, *flags.split(), spoil=spoil_server)
    server.says(LISTENING)
    flags = flags if client_flags is None else client_flags
    return server, Program(name, "-h", "localhost", *flags.split(), spoil=spoil_client)


@test(
    *on_each_ia(
        "", "-u -p", "-c -t", "-w -S 7", "-w -u", "-W", "-D", "-D -a -B 3", "-W -i 2000 -B 1"
    )
)
def dtest_passes(ia, flags):
    for side in pair("dtest", ia, "-b 5000 -B 30 " + flags):
        side.ends(0, PASSED["dtest"])
        assert ("message, checked: 200 x 5000" in side.out) == (flags[:2] not in ("-w", "-W", "-D"))
        assert ("time to transfer" in side.out) == ("-t" in flags)
        assert ("x 8191 bytes" in side.out) == ("-a" in flags)
        assert ("x 4001 bytes" in side.out) == ("-i" in flags)


@test(*on_each_ia("", "-b 1M"))
def dtestx_sees_the_stock_values(ia, flags):
    server, client = pair("dtestx", ia, flags)
    server.ends(0, "data 0x7777", "0x54321.*0x98765", "0x200.*0x30 ", PASSED["dtestx"])
    client.ends(0, "data 0x1111", "0x12345.*0x54321", "0x20,.*0x300 ", PASSED["dtestx"])


@test(("-u", 4), ("-U 1", 1), ("-U 50", 50), ("-u -m", 4), ("-U 20 -m", 20))
def dtestx_sends_datagrams(flags, count):
    for side in pair("dtestx", IAS[-1], flags):
        side.ends(0, f"sent and received {count} datagrams", "UD test PASSED\n")


@test(*on_each_ia())
def dtestx_prints_counters(ia):
    for side in pair("dtestx", ia, "-p"):
        side.ends(0, r"fetch_adds +2\n", r"compare_swaps +1\n", PASSED["dtestx"])


@test()
def dtestx_queries_without_a_peer():
    Program("dtestx", "-q").ends(0, "IA dapl-soft at 127.0.0.1", "DAT_IB_IMMED_DATA=TRUE")


@test(("dtest", "-b 100 -B 1", "-h localhost"), ("dtestx", "", "localhost"))
def client_waits_for_its_server_on_the_default_ia(name, flags, host):
    client = Program(name, *flags.split(), *host.split())
    client.says("waiting for the server")
    for side in (Program(name, "-s", *flags.split()), client):
        side.ends(0, "IA dapl-soft", "link shm", PASSED[name])


@test(
    ("dtest", "-b 4K -B 5", "RDMA read"),
    ("dtestx", "", "FETCH_ADD tests"),
    ("dtestx", "-p", "counters"),
)
def a_skip_is_said(name, flags, what):
    for side in pair(name, IAS[0], flags, spoil_server="attributes", spoil_client="attributes"):
        side.ends(0, what + ".* SKIPPED", r"PASSED \(\d skipped\)")


@test(
    ("dtest", "", "write", "RDMA write: byte 500 of 4096 is 0x02"),
    ("dtest", "-D", "write", "RDMA write: byte 500 of 4095 is 0x02"),
    ("dtest", "", "send", "message: byte 500 of 4096 is 0x02"),
)
def spoilt_data_fails_both_sides(name, flags, spoil, message):
    server, client = pair(name, IAS[0], "-b 4K -B 5 " + flags, spoil_client=spoil)
    server.ends(1, message)
    client.ends(1, "FAILED")
    assert "PASSED" not in server.out + client.out


@test(("dtest", "-w -b 4K -B 5"), ("dtestx", ""))
def wrong_immediate_data_fails(name, flags):
    server, client = pair(name, IAS[0], flags, spoil_server="immediate")
    server.ends(1, "immediate data is 0x7778, not 0x7777")
    client.ends(1, "FAILED")


@test(("dtest", "-b 4K", "-b 8K"), ("dtest", "-b 4K -w", "-b 4K"), ("dtestx", "", "-b 64"))
def different_options_are_named(name, server_flags, client_flags):
    for side in pair(name, IAS[0], server_flags, client_flags):
        side.ends(1, "different options; this one has -b")


@test(("-u", ""), ("", "-u"), ("-u", "-u -m"))
def different_datagram_options_fail(server_flags, client_flags):
    for side in pair("dtestx", IAS[-1], server_flags, client_flags):
        side.ends(1, "FAILED")


@test(*on_each_ia("", "-p", "-W"))
def a_killed_peer_is_a_failure(ia, flags):
    server, client = pair("dtest", ia, f"{flags} -b 4K -B 2000000000")
    client.says("connected to")
    server.kill()
    client.ends(1, "FAILED")


@test(("dtest",), ("dtestx",))
def a_missing_ia_is_named(name):
    Program(name, "-P", "no-such-ia").ends(1, "no-such-ia.*DAT_PROVIDER_NOT_FOUND")


# A server on every address gives the one at which its client reached it.
@test(
    ("dtest", "dapl-tcp:[::1]", "::1", "-b 100 -B 1"),
    ("dtestx", "dapl-soft:[::1]", "[::1]", ""),
    ("dtestx", "dapl-tcp:[::]", "::1", "-u"),
    ("dtestx", "dapl-tcp:[::]", "127.0.0.1", ""),
)
def either_family_works(name, ia, host, flags):
    server = Program(name, "-P", ia, *flags.split())
    server.says(LISTENING)
    Program(name, "-h", host, *flags.split()).ends(0, PASSED[name])
    server.ends(0, PASSED[name])


@test()
def a_client_tries_each_address_of_a_name():
    with tempfile.NamedTemporaryFile("w") as hosts:
        print("203.0.113.9 server\n127.0.0.1 server\n::1 server", file=hosts, flush=True)
        cover = f'mount --bind {hosts.name} /etc/hosts && exec "$@"'
        with socket.create_server(("::1", 15828), family=socket.AF_INET6) as listener:
            listener.settimeout(PATIENCE)
            client = Program("dtestx", "server", prefix=["unshare", "-m", "sh", "-c", cover, "-"])
            listener.accept()[0].close()
    client.ends(1, "peer has gone")


@test()
def a_busy_port_is_named():
    Program("dtest").says(LISTENING)
    Program("dtestx").ends(1, "cannot listen on TCP port 15828")


@test()
def a_listener_can_have_the_port_that_the_side_channel_was_given():
    with socket.create_server(("127.0.0.1", 15828)) as listener:
        Program("dtest", "-h", "127.0.0.1")
        peer, its_address = listener.accept()
        with peer:
            socket.create_server(its_address).close()


@test((b"\x1b[2J" + b"x" * 124, r"not dtest's.*\?\[2J"), (b"0000:", "peer has gone"))
def a_strange_server_is_refused(greeting, message):
    with socket.create_server(("127.0.0.1", 15828)) as listener:
        client = Program("dtestx", "127.0.0.1")
        with listener.accept()[0] as peer:
            peer.sendall(greeting)
    client.ends(1, message)


@test()
def a_loopback_server_on_another_host_is_explained():
    setup = "echo ready; until ip address add 192.0.2.66/30 dev far 2>/dev/null; do sleep .02; done"
    prefix = [
        "unshare",
        "--net",
        "sh",
        "-c",
        setup + '; ip link set far up; ip link set lo up; exec "$@"',
        "-",
    ]
    server = Program("dtestx", prefix=prefix)
    server.says("ready")
    for command in (
        f"link add near type veth peer name far netns {server.process.pid}",
        "address add 192.0.2.65/30 dev near",
        "link set near up",
    ):
        subprocess.run(["ip", *command.split()], check=True)
    server.says(LISTENING)
    Program("dtestx", "192.0.2.66").ends(1, "only its own host reaches.*-P dapl-soft:eth0")
    server.ends(1)


@test(
    ("dtest", "-z", "unknown option -z"),
    ("dtest", "-b", "-b needs a value"),
    ("dtest", "-b 0", "-b takes a number from 1 to"),
    ("dtest", "-b 12x", 'not "12x"'),
    ("dtest", "-B -1", "-B takes a number"),
    ("dtest", "-b 17179869185G", "-b takes a number"),
    ("dtest", "-a", "need -W or -D"),
    ("dtest", "host", "name a host with -h"),
    ("dtestx", "-c", "needs the server's host"),
    ("dtestx", "-s host", "unexpected argument"),
    ("dtestx", "-U 1001", "from 1 to 1000"),
    ("dtestx", "-m", "-m needs -u"),
    ("dtestx", "--nonsense", "unknown option --nonsense"),
)
def bad_usage_is_status_2(name, flags, message):
    assert Program(name, *flags.split()).ends(2, message).out == ""


@test(("dtest", "-U"), ("dtest", "--help"), ("dtestx", "--help"))
def help_is_status_0(name, flag):
    assert Program(name, flag).ends(0).out.startswith(f"Usage: {name} ")


main()
