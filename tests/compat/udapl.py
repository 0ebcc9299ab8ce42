#!/usr/bin/env -S python3 -B
"""Compares our headers and library with uDAPL 2.1.10's. Every name is taken from its headers at
run time, so none can be forgotten. Run from the top of the build tree."""

import glob
import re
import sys
from pathlib import Path

from c_interface import Interface, cc, exports

OURS = Path(__file__).resolve().parents[2] / "dat/include"
STOCK = Path("/usr/include")
# In uDAPL these expand to names that do not exist. tests/registry/macros.c uses ours.
BROKEN_MACROS = {
    "dat_ib_collective_set_clock",
    "dat_ib_collective_gatherv",
    "dat_ib_collective_alltoallv",
}
# Ours take the name as const char*, which accepts all that char* does.
CONST_NAMES = {"dat_ia_openv", "dat_registry_providers_related", "DAT_IA_OPENV_FUNC"}


def check_same(stock: list[str], ours: list[str], least: int) -> str:
    assert len(stock) >= least, f"only {len(stock)} were found in uDAPL's headers"
    wrong = [f"{a}, but ours is {b}" for a, b in zip(stock, ours, strict=True) if a != b]
    assert not wrong, "\n".join(wrong)
    return f"{len(stock)} compared"


def sizes_offsets_and_values(stock: Interface) -> str:
    return check_same(stock.values(STOCK), stock.values(OURS), least=1500)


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
        name = f"udapl/{check.__name__}"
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
