"""Runs the tools and examples as a user does. A script takes substrings of test names as filters."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

BUILD = Path(os.environ.get("top_builddir", ".")).resolve()
IAS = os.environ.get("DAPPLE_TEST_IAS", "dapl-shm,dapl-tcp").split(",")
PATIENCE = 60 * int(os.environ.get("DAPPLE_TEST_SLOWDOWN", "1"))
LISTENING = "waiting for a client"
PLACES = {"dtest": "dtest", "dtestx": "dtest", "datperf": "dtest/datperf"}

tests = []
running = []


class Program:
    def __init__(self, name, *arguments, spoil=None, prefix=()):
        path = BUILD / PLACES.get(name, "examples") / ".libs" / name
        variables = [f"LD_LIBRARY_PATH={BUILD}/dat/.libs:{BUILD}/provider/.libs"]
        if spoil:
            variables += [
                f"LD_PRELOAD={BUILD}/tests/tools/.libs/spoiler.so",
                f"DAPPLE_SPOIL={spoil}",
            ]
        self.label = " ".join(map(str, [name, *arguments]))
        self.files = tempfile.TemporaryFile("a+b"), tempfile.TemporaryFile("a+b")
        self.process = subprocess.Popen(
            [*prefix, "env", *variables, path, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=self.files[0],
            stderr=self.files[1],
        )
        running.append(self)

    out = property(lambda self: os.pread(self.files[0].fileno(), 1 << 20, 0).decode())
    err = property(lambda self: os.pread(self.files[1].fileno(), 1 << 20, 0).decode())

    def says(self, pattern):
        """Waits for the pattern, and gives the match."""
        deadline = time.monotonic() + PATIENCE
        while True:
            over = self.process.poll() is not None or time.monotonic() > deadline
            if match := re.search(pattern, self.out + self.err):
                return match
            assert not over, f"{self.label} never said {pattern!r}"
            time.sleep(0.005)

    def ends(self, status=0, *patterns):
        seen = self.process.wait(PATIENCE)
        assert seen == status, f"{self.label} ended with {seen}, not {status}"
        for pattern in patterns:
            self.says(pattern)
        return self

    def qualifier(self):
        return self.says(r"listening on (\d+)\n")[1]

    def kill(self, number=signal.SIGKILL):
        self.process.send_signal(number)


def test(*cases):
    """Registers a test, once for each case if there are any. A case is a tuple of arguments."""

    def register(body):
        for case in cases or [()]:
            words = [word.replace(" ", "") for word in map(str, case) if word]
            tests.append(("/".join([body.__name__, *words]), body, case))

    return register


def on_each_ia(*variants):
    return [(ia, variant) for ia in IAS for variant in variants] or [(ia,) for ia in IAS]


def enter_own_network(script):
    """dtest and dtestx use fixed ports. The lab's network is its own already, and has devices."""
    if "DAPPLE_OWN_NETWORK" not in os.environ and all(ia.startswith("dapl-") for ia in IAS):
        unshare = ["unshare", "--net"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
        if subprocess.run([*unshare, "true"], check=False).returncode != 0:
            print(f"SKIP {script}: cannot make a network namespace")
            sys.exit(77)
        os.environ["DAPPLE_OWN_NETWORK"] = "1"
        os.execvp("unshare", [*unshare, sys.executable, "-B", *sys.argv])
    if "DAPPLE_OWN_NETWORK" in os.environ:
        subprocess.run([Path(__file__).parents[2] / "scripts/lib/prepare-network"], check=True)


def main():
    script = "tools/" + Path(sys.argv[0]).stem
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    enter_own_network(script)
    status = 0
    for name, body, case in tests:
        if not any(part in name for part in sys.argv[1:] or [""]):
            continue
        try:
            body(*case)
            print(f"PASS {script}/{name}", flush=True)
        except Exception:
            details = traceback.format_exc(-2)
            for program in running[-3:]:
                details += f"--- {program.label}\n{(program.out + program.err)[-1500:]}"
            print(f"FAIL {script}/{name}\n    " + details.replace("\n", "\n    "), flush=True)
            status = 1
        while running:
            program = running.pop()
            program.kill()
            program.process.wait()
    sys.exit(status)
