"""Where a server and its client run: on this host, or in two network namespaces."""

import contextlib
import os
import re
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from processes import TIMEOUT, Failure, Process, await_condition, started

# Each is a veth pair with the same name at both ends. The server is .1 and the client .2. Programs
# meet and keep in step over `control`, so that a rail's losses touch only what is measured.
SUBNETS = {"control": "192.0.2", "rail0": "198.51.100", "rail1": "203.0.113"}
RAILS = ("rail0", "rail1")


@dataclass(frozen=True)
class Host:
    holder: int | None = None  # a process in the host's namespaces, unless they are our own

    @property
    def proc(self) -> Path:
        return Path(f"/proc/{self.holder or 'self'}")

    @property
    def prefix(self) -> list[str]:
        """Runs the command that follows it on this host."""
        if self.holder is None:
            return []
        namespaces = ["--user", "--net", "--mount"]
        return ["nsenter", f"--target={self.holder}", *namespaces, "--preserve-credentials"]

    def configure(self, command: str, script: str = "") -> str:
        done = subprocess.run(
            [*self.prefix, *command.split()],
            env=os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"},
            input=script,
            text=True,
            capture_output=True,
            check=False,
        )
        if done.returncode != 0:
            raise Failure(f"{command}: {done.stderr.strip()}")
        return done.stdout

    def await_devices(self) -> None:
        """A device may take a second to count as running, and UCX ignores it until then."""
        queries = "\n".join(f"link show dev {device}" for device in SUBNETS)
        deadline = time.monotonic() + TIMEOUT
        while self.configure("ip -batch -", queries).count("state UP") < len(SUBNETS):
            if time.monotonic() > deadline:
                raise Failure("the veth devices did not come up")
            time.sleep(0.05)

    def await_listener(self, server: Process, name: str, port: int) -> None:
        tables = [*self.proc.glob("net/tcp"), *self.proc.glob("net/tcp6")]
        entry = re.compile(f":{port:04X} 0+:0000 0A")

        def listens() -> bool:
            return any(entry.search(table.read_text()) for table in tables)

        await_condition(server, name, "listen", listens)

    def bytes_sent(self, device: str) -> int:
        lines = (line.split(":") for line in (self.proc / "net/dev").read_text().splitlines()[2:])
        return next(int(counters.split()[8]) for name, counters in lines if name.strip() == device)


@dataclass(frozen=True)
class Hosts:
    server: Host = Host()
    client: Host = Host()
    rails: Sequence[str] = ("lo",)  # the devices that carry the measured traffic

    @property
    def apart(self) -> bool:
        return self.server != self.client

    def server_address(self, device: str = "control") -> str:
        return f"{SUBNETS[device]}.1" if self.apart else "127.0.0.1"

    def ia(self, link: str) -> str:
        return f"dapl-{link}:{','.join(self.rails)}" if self.apart else f"dapl-{link}"

    def configure(self, command: str, script: str = "") -> None:
        for host in self.server, self.client:
            host.configure(command, script)

    def limit_rate(self, rail: str, megabits: int) -> None:
        tbf = f"tbf rate {megabits}mbit burst 128k latency 5ms"
        self.configure(f"tc qdisc replace dev {rail} root {tbf}")

    def lose(self, rail: str, percent: int) -> None:
        # A veth passes a batch of packets as one, which would be dropped whole.
        self.configure(f"ip link set {rail} gso_max_segs 1")
        self.drop(f"iifname {rail} numgen random mod 100 < {percent}")

    def silence(self, rail: str) -> None:
        self.drop(f"iifname {rail}")

    def take_down(self, rail: str) -> None:
        self.server.configure(f"ip link set {rail} down")

    def drop(self, match: str) -> None:
        chain = f"chain arrivals {{ type filter hook prerouting priority 0; {match} drop; }}"
        self.configure("nft -f -", f"table ip faults {{\n{chain}\n}}\n")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def new_host(unshare: Sequence[str]) -> Iterator[Host]:
    # UCX looks for devices in /sys, which shows those of the namespace that mounted it.
    script = "mount -t sysfs sysfs /sys && echo ready && exec sleep infinity"
    command = [*unshare, "--net", "--mount", "sh", "-c", script]
    with started(command, sorted(os.sched_getaffinity(0))) as holder:
        assert holder.stdout is not None
        if (line := holder.stdout.readline().strip()) != "ready":
            raise Failure(f"cannot make a network namespace: {line}")
        yield Host(holder.pid)


@contextlib.contextmanager
def two_hosts() -> Iterator[Hosts]:
    """They are in a user namespace, so that root is not needed and gives no advantage."""
    with (
        new_host(["unshare", "--map-root-user"]) as server,
        new_host([*server.prefix, "unshare"]) as client,
    ):
        pairs = [f"link add {d} type veth peer name {d} netns {client.holder}" for d in SUBNETS]
        server.configure("ip -batch -", "\n".join(pairs))
        for number, host in enumerate((server, client), 1):
            addresses = [f"address add {net}.{number}/24 dev {d}" for d, net in SUBNETS.items()]
            ups = [f"link set {device} up" for device in ("lo", *SUBNETS)]
            host.configure("ip -batch -", "\n".join(addresses + ups))
        server.await_devices()
        client.await_devices()
        yield Hosts(server, client, RAILS[:1])
