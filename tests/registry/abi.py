#!/usr/bin/env python3
"""Compares our headers and library with uDAPL 2.1.10's. Every name is taken from its headers at
run time, so none can be forgotten. Run from the top of the build tree."""

import glob
import re
import subprocess
import sys
import tempfile
from pathlib import Path

OURS = Path(__file__).resolve().parents[2] / "dat/include"
STOCK = Path("/usr/include")
PRELUDE = """#include <netinet/in.h>
#include <dat2/udat.h>
#include <dat2/dat_registry.h>
#include <dat2/dat_ib_extensions.h>
"""
# uDAPL's expand to names that do not exist, so there is nothing to compare. macros.c uses ours.
BROKEN_CONSTANTS = {"DAT_IA_FIELD_IA_MAX_DTO_PER_OP", "DAT_IA_HA_RELATED"}
BROKEN_MACROS = {
    "dat_ib_collective_set_clock",
    "dat_ib_collective_gatherv",
    "dat_ib_collective_alltoallv",
}
# Ours take the name as const char*, which accepts all that char* does.
CONST_NAMES = {"dat_ia_openv", "dat_registry_providers_related", "DAT_IA_OPENV_FUNC"}


def run(*command: str, text: str = "") -> str:
    done = subprocess.run(command, input=text, capture_output=True, encoding="latin-1", check=False)
    if done.returncode != 0:
        raise AssertionError(f"{command[0]} failed:\n{done.stderr[:3000]}")
    return done.stdout


def cc(include: Path, source: str, *options: str) -> str:
    return run("cc", "-x", "c", f"-I{include}", *options, "-", text=PRELUDE + source)


class Interface:
    """The declarations and macros of the headers under `include`."""

    def __init__(self, include: Path) -> None:
        self.constants: dict[str, str] = {}
        self.macros: dict[str, int] = {}
        code, inside = [], False
        for line in cc(include, "", "-E", "-dD").splitlines():
            if marker := re.match(r'# \d+ "(.*)"', line):
                inside = "/dat2/" in marker[1]
            elif inside and (macro := re.match(r"#define (\w+)\((.*?)\)", line)):
                self.macros[macro[1]] = macro[2].count(",") + 1
            elif inside and (constant := re.match(r"#define ([^_]\w+) *(.*)", line)):
                self.constants[constant[1]] = constant[2]
            elif inside and not line.startswith("#"):
                code.append(line)
        self.code = " ".join(" ".join(code).split())

    def bodies(self, kinds: str) -> list[tuple[str, str]]:
        return re.findall(rf"((?:{kinds}) \w+) ?\{{((?:[^{{}}]|\{{[^{{}}]*\}})*)\}}", self.code)

    def expressions(self) -> list[str]:
        """Integer expressions that between them fix every size, offset and value."""
        found = []
        types = re.findall(r"\} ?(DAT_\w+) ?;", self.code)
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


def check_same(stock: list[str], ours: list[str], least: int) -> str:
    assert len(stock) >= least, f"only {len(stock)} were found in uDAPL's headers"
    wrong = [f"{a}, but ours is {b}" for a, b in zip(stock, ours, strict=True) if a != b]
    assert not wrong, "\n".join(wrong)
    return f"{len(stock)} compared"


def sizes_offsets_and_values(stock: Interface) -> str:
    source = """#define KIND(x) _Generic((x), int: 1, unsigned: 2, long: 3, unsigned long: 4, \
        default: 10 + __builtin_classify_type(x))
        int main(void) {"""
    for each in stock.expressions():
        source += f'printf("%s = %lld\\n", "{each}", (long long)({each}));\n'
    for name, value in stock.constants.items():
        if stock.is_string(value):
            source += f'puts("{name} = " {name});\n'
    outputs = []
    with tempfile.TemporaryDirectory() as scratch:
        for include in STOCK, OURS:
            cc(include, source + "}", "-o", f"{scratch}/print")
            outputs.append(run(f"{scratch}/print").splitlines())
    return check_same(*outputs, least=1500)


def function_types(stock: Interface) -> str:
    """C allows a function or a typedef to be declared again only with the same type."""
    declarations = re.findall(r"(extern DAT_RETURN (\w+) ?\([^;]*;)", stock.code)
    declarations += re.findall(r"(typedef \w+ \( ?\* ?(\w+)\)[^;]*;)", stock.code)
    assert len(declarations) >= 160, f"only {len(declarations)} were found"
    source = ""
    for declaration, name in declarations:
        if name in CONST_NAMES:
            declaration = declaration.replace("const DAT_NAME_PTR", "const char*")
        source += f"__typeof__({name})* has_{name}; {declaration}\n"
    cc(OURS, source, "-fsyntax-only", "-std=c11")
    return f"{len(declarations)} compared"


def macros(stock: Interface) -> str:
    """Each must exist, and hand the same arguments in the same order to the same function."""
    ours = Interface(OURS)
    source = "".join(f"#ifndef {name}\n{name} is missing\n#endif\n" for name in stock.macros)
    missing = set(re.findall(r"(\w+) is missing", cc(OURS, source, "-E")))
    missing |= {name for name in stock.constants if name not in ours.constants}
    missing -= set(re.findall(r"\w+", ours.code))  # an enumerator will do
    missing -= {"DAT_IA_HA_RELATED"} & ours.macros.keys()  # by a slip, uDAPL's takes no arguments
    assert not missing, f"missing: {sorted(missing)}"

    calls = "".join(
        f'@ "{name}" {name}({", ".join(f"arg{n}" for n in range(count))})\n'
        for name, count in stock.macros.items()
        if name not in BROKEN_MACROS and name != "UINT64_C"
    )
    meaning = r'"\w+"|\barg\d+|\w+_func\b|\bdat_\w+|DAT_IB_\w+_OP\b'
    expansions = [
        [" ".join(re.findall(meaning, call)) for call in cc(include, calls, "-E", "-P").split("@")]
        for include in (STOCK, OURS)
    ]
    return check_same(expansions[0][1:], expansions[1][1:], least=100)


def exports(library: str) -> set[str]:
    listing = run("nm", "-D", "--defined-only", "--with-symbol-versions", library)
    return set(re.findall(r" [^A] (\S+)", listing))


def exported_symbols(stock: Interface) -> str:
    libraries = glob.glob("/usr/lib*/libdat2.so.2") + glob.glob("/usr/lib/*/libdat2.so.2")
    assert libraries, "uDAPL's headers are installed, but its library is not"
    wanted = exports(libraries[0])
    wanted |= {f"{name}@@DAT_2.0" for name in re.findall(r"extern DAT_RETURN (\w+)", stock.code)}
    ours = {name for name in exports("dat/.libs/libdat2.so.2") if "@@DAPPLE_" not in name}
    assert ours == wanted, f"missing: {sorted(wanted - ours)}; extra: {sorted(ours - wanted)}"
    return f"{len(wanted)} compared"


def main() -> int:
    present = (STOCK / "dat2/udat.h").exists() and not (STOCK / "dat2/dapple.h").exists()
    failed = False
    for check in sizes_offsets_and_values, function_types, macros, exported_symbols:
        name = f"abi/{check.__name__}"
        if not present:
            print(f"SKIP {name}: uDAPL's headers are not installed (Debian's libdapl-dev)")
            continue
        try:
            print(f"PASS {name}\n    {check(Interface(STOCK))}")
        except AssertionError as problem:
            print(f"FAIL {name}\n    " + str(problem).replace("\n", "\n    "))
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
