"""Reads the C interface of a DAT implementation from its headers and libraries."""

import re
import subprocess
import tempfile
from pathlib import Path

DAT2 = """#include <netinet/in.h>
#include <dat2/udat.h>
#include <dat2/dat_registry.h>
#include <dat2/dat_ib_extensions.h>
"""
# In uDAPL these expand to names that do not exist. tests/registry/macros.c uses ours.
BROKEN_CONSTANTS = {"DAT_IA_FIELD_IA_MAX_DTO_PER_OP", "DAT_IA_HA_RELATED"}


def run(*command: str, text: str = "") -> str:
    done = subprocess.run(command, input=text, capture_output=True, encoding="latin-1", check=False)
    if done.returncode != 0:
        raise AssertionError(f"{command[0]} failed:\n{done.stderr[:3000]}")
    return done.stdout


def cc(include: Path, source: str, *options: str, prelude: str = DAT2) -> str:
    return run("cc", "-x", "c", f"-I{include}", *options, "-", text=prelude + source)


class Interface:
    """The declarations and macros of the headers in `include`/`folder` that `prelude` includes."""

    def __init__(self, include: Path, folder: str = "dat2", prelude: str = DAT2) -> None:
        self.prelude = prelude
        self.constants: dict[str, str] = {}
        self.macros: dict[str, int] = {}
        code, inside = [], False
        for line in cc(include, "", "-E", "-dD", prelude=prelude).splitlines():
            if marker := re.match(r'# \d+ "(.*)"', line):
                inside = Path(marker[1]).parent.name == folder
            elif inside and (macro := re.match(r"#define (\w+)\((.*?)\)", line)):
                self.macros[macro[1]] = macro[2].count(",") + 1
            elif inside and (constant := re.match(r"#define ([^_]\w+) *(.*)", line)):
                self.constants[constant[1]] = constant[2]
            elif undefined := re.match(r"#undef (\w+)", line):
                self.constants.pop(undefined[1], None)
            elif inside and not line.startswith("#"):
                code.append(line)
        self.code = " ".join(" ".join(code).split())

    def bodies(self, kinds: str) -> list[tuple[str, str]]:
        return re.findall(rf"((?:{kinds}) \w+) ?\{{((?:[^{{}}]|\{{[^{{}}]*\}})*)\}}", self.code)

    def expressions(self) -> list[str]:
        """Integer expressions that between them fix every size, offset and value."""
        found = []
        types = re.findall(r"\} ?((?:DAT|DAPPLE)_\w+) ?;", self.code)
        types += re.findall(r"typedef [^;{(]*?(\w+) ?;", self.code)
        for name in types + [tag for tag, _ in self.bodies("struct|union|enum")]:
            found += [f"sizeof({name})", f"__alignof__({name})"]
        for _, body in self.bodies("enum"):
            found += re.findall(r"(?:^|,) ?(\w+)", body)
        for tag, body in self.bodies("struct|union"):
            for member in members_of(body):
                value = f"(({tag}*)0)->{member}"
                found += [f"offsetof({tag}, {member})", f"sizeof({value})", f"KIND({value})"]
        for name, value in self.constants.items():
            if self.is_number(name, value):
                found += [name, f"sizeof({name})"]
        return found

    def values(self, include: Path) -> list[str]:
        """`EXPRESSION = VALUE` for each expression and string, with the headers in `include`."""
        source = """#define KIND(x) _Generic((x), int: 1, unsigned: 2, long: 3, unsigned long: 4, \
            default: 10 + __builtin_classify_type(x))
            int main(void) {"""
        for each in self.expressions():
            source += f'printf("%s = %lld\\n", "{each}", (long long)({each}));\n'
        for name, value in self.constants.items():
            if self.is_string(value):
                source += f'puts("{name} = " {name});\n'
        with tempfile.TemporaryDirectory() as scratch:
            # -O1 drops the unused static functions, which would need the library.
            cc(include, source + "}", "-O1", "-o", f"{scratch}/print", prelude=self.prelude)
            return run(f"{scratch}/print").splitlines()

    def is_number(self, name: str, value: str) -> bool:
        aliases = ("DAT_RMR_BIND_COMPLETION_STATUS", "DAT_OS_WAIT_PROXY_AGENT_NULL")
        return (
            re.match(r"[\d(]|UINT64_C|DAT_", value) is not None
            and name not in BROKEN_CONSTANTS.union(aliases)
            and not self.is_string(value)
        )

    def is_string(self, value: str) -> bool:
        return self.constants.get(value, value).startswith('"')


def members_of(body: str) -> list[str]:
    def flatten(inner: re.Match[str]) -> str:
        prefix = f"{inner[2]}." if inner[2] else ""
        return "".join(f"{prefix}{member};" for member in members_of(inner[1]))

    return re.findall(r"([\w.]+) ?(?:\[\w+\])* ?;", re.sub(r"\{(.*?)\} ?(\w*) ?;", flatten, body))


def exports(library: str) -> set[str]:
    listing = run("nm", "-D", "--defined-only", "--with-symbol-versions", library)
    return set(re.findall(r" [^A] (\S+)", listing))
