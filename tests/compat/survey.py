"""Lists what a build of Dapple offers to its users, in groups of named items."""

import json
import os
import re
import shutil
import string
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from c_interface import DAT2, Interface, exports, run

SOURCE = Path(os.environ.get("top_srcdir", Path(__file__).parents[2])).resolve()
BUILD = Path(os.environ.get("top_builddir", ".")).resolve()
INCLUDE = SOURCE / "dat/include"
TOOLS = {
    "datinfo": "dtest/datinfo",
    "datperf": "dtest/datperf",
    "dtest": "dtest",
    "dtestx": "dtest",
}

# An item is a name and a value. An empty value says only that the name exists.
Items = Iterator[tuple[str, str]]
# A declaration in clang's syntax tree.
Node = dict[str, Any]


class Unavailable(Exception):
    """This machine or this configuration cannot show the group."""


def execute(*command: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
    """Runs a program on this build's libraries, without the caller's settings."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("DAT_", "DAPL_"))}
    environment["LD_LIBRARY_PATH"] = f"{BUILD}/dat/.libs:{BUILD}/provider/.libs"
    environment["DAT_OVERRIDE"] = "/dev/null"
    return subprocess.run(
        command, env=environment | variables, capture_output=True, text=True, check=False
    )


def output_of(*command: str | Path, **variables: str) -> str:
    done = execute(*command, **variables)
    assert done.stdout, f"{command[0]} printed nothing:\n{done.stderr}"
    return done.stdout


def tool(name: str) -> Path:
    return BUILD / TOOLS[name] / ".libs" / name


def library(path: str) -> Items:
    file = str(BUILD / path)
    yield "soname", re.findall(r"SONAME +(\S+)", run("objdump", "-p", file))[0]
    # A symbol whose version is no longer the default (@@) still serves the programs that use it.
    for symbol in sorted(exports(file)):
        yield symbol.replace("@@", "@"), ""


def verbs_library(path: str) -> Items:
    if re.search(r"^VERBS_LIBS = *$", (BUILD / "Makefile").read_text(), re.MULTILINE):
        raise Unavailable("this build has no verbs provider")
    return library(path)


def c_headers(folder: str, prelude: str) -> Items:
    if struct.calcsize("P") != 8:
        raise Unavailable("the recorded layouts are those of 64-bit machines")
    interface = Interface(INCLUDE, folder, prelude)
    for line in interface.values(INCLUDE):
        name, _, value = line.partition(" = ")
        yield name, value
    for name, count in interface.macros.items():
        yield f"arguments of {name}", str(count)
    for name in re.findall(r"static __inline__ [\w *]*?(\w+) ?\(", interface.code):
        if not name.startswith("dat12_"):  # Programs reach these only through macros.
            yield f"{name}()", ""


def public_members(node: Node, classes: dict[str, Node]) -> Iterator[Node]:
    """A declaration's public members, with those that it inherits from `classes`."""
    for base in node.get("bases", []):
        name = base["type"]["qualType"].split("<")[0].split("::")[-1]
        if base["access"] == "public" and name in classes:
            yield from public_members(classes[name], classes)
    is_public = node.get("tagUsed") != "class"
    for member in node.get("inner", []):
        if member["kind"] == "AccessSpecDecl":
            is_public = member["access"] == "public"
        elif is_public:
            yield member


def without_template(node: Node) -> Node:
    if node["kind"] != "ClassTemplateDecl":
        return node
    return next(inner for inner in node["inner"] if inner["kind"] == "CXXRecordDecl")


def public_names(node: Node, scope: str, classes: dict[str, Node]) -> Iterator[str]:
    """The qualified names of a declaration and of its public members."""
    kind, name = node["kind"], node.get("name", "")
    is_special = kind in ("CXXConstructorDecl", "CXXDestructorDecl") or "<" in name
    is_out_of_line = "parentDeclContextId" in node
    if is_special or is_out_of_line or node.get("isImplicit") or name in ("", "detail"):
        return
    yield scope + name
    if kind in ("NamespaceDecl", "ClassTemplateDecl", "CXXRecordDecl", "EnumDecl"):
        for member in public_members(without_template(node), classes):
            yield from public_names(member, f"{scope}{name}::", classes)


def cxx_names() -> Items:
    if shutil.which("clang++") is None:
        raise Unavailable("clang++, which lists the declarations, is not installed")
    options = "-std=c++20 -fsyntax-only -Xclang -ast-dump=json -Xclang -ast-dump-filter=dat::"
    dump = run("clang++", *options.split(), f"-I{INCLUDE}", str(INCLUDE / "dat2/dat.hpp"))
    nodes = json.loads("[" + dump.replace("\n}\n{", "\n},{") + "]")
    details = [each for node in nodes if node.get("name") == "detail" for each in node["inner"]]
    definitions = map(without_template, nodes + details)
    classes = {each["name"]: each for each in definitions if each.get("completeDefinition")}
    for node in nodes:
        for name in public_names(node, "dat::", classes):
            yield name, ""


def settings() -> Items:
    for setting in json.loads(output_of(tool("datinfo"), "--json"))["settings"]:
        yield setting["name"], ""


def counters() -> Items:
    for line in output_of(BUILD / "tests/compat/counter-names").splitlines():
        yield line, ""


def flags(name: str) -> Items:
    """Tries every letter, and every long option that the help or the manual page mentions."""
    manual = (SOURCE / f"man/man1/{name}.1").read_text()
    mentioned = re.findall(r"(?:--|Fl -)([a-z][a-z-]*)", output_of(tool(name), "--help") + manual)
    candidates = [f"-{letter}" for letter in string.ascii_letters]
    for flag in candidates + [f"--{word}" for word in sorted(set(mentioned))]:
        # Two unknown options stop the tool before it starts, even if the flag takes the first.
        done = execute(tool(name), flag, "--unknown-1", "--unknown-2")
        if f"unknown option {flag}\n" not in done.stderr:
            is_switch = done.returncode == 0 or "unknown option --unknown-1" in done.stderr
            yield flag, "switch" if is_switch else "takes a value"


def json_keys(value: Any, path: str) -> Items:
    """The path and type of each member. A null has no type, since it stands for a missing value."""
    types = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): ""}
    yield path, types.get(type(value), "number")
    if isinstance(value, dict):
        for key, member in value.items():
            yield from json_keys(member, f"{path}.{key}")
    elif isinstance(value, list):
        for element in value:
            yield from json_keys(element, f"{path}[]")


def datinfo_keys() -> Items:
    with tempfile.NamedTemporaryFile("w") as file:
        for name in "libdaplsoft.so.2", "libabsent.so.2":
            file.write(f'{name} u2.0 nonthreadsafe default {name} dapl.2.0 "" ""\n')
        file.write("an incomplete line\n")
        file.flush()
        datinfo = partial(output_of, tool("datinfo"), DAT_OVERRIDE=file.name, DAPL_MISSPELT="1")
        # These depend on the host. datinfo_device_keys covers one, and the other is as "adapters".
        of_this_host: dict[str, Any] = {"devices": [], "interfaces": []}
        yield from json_keys(json.loads(datinfo("--json")) | of_this_host, "report")
        yield from json_keys(json.loads(datinfo("--json", "--check")), "check")


def datinfo_device_keys() -> Items:
    """Gives datinfo a sysfs with one device, in a mount namespace of its own."""
    script = 'mount -t tmpfs none /sys/class && mkdir -p /sys/class/infiniband/dev0 && exec "$@"'
    with_a_device = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if execute(*with_a_device, "true").returncode != 0:
        raise Unavailable("cannot make a mount namespace")
    report = json.loads(output_of(*with_a_device, tool("datinfo"), "--json", "dapl-soft"))
    yield from json_keys(report["devices"], "report.devices")


def datperf_keys() -> Items:
    for arguments in (
        "-t send -b 8 -n 5 -c 1 --regions 1 --depth 1 --idle 1",
        "-t all -b 8 -n 5 -w passive",  # Some of these measurements are skipped.
        "-P absent",
    ):
        report = json.loads(output_of(tool("datperf"), "--json", *arguments.split()))
        yield from json_keys(report | {"results": []}, "report")
        for result in report["results"]:
            kind = result["test"] if result["measure"] == "cost" else result["measure"]
            kind = "skipped" if "skipped" in result else kind
            yield from json_keys(result, f"report.results[{kind}]")


GROUPS: dict[str, Callable[[], Items]] = {
    "libdat2": partial(library, "dat/.libs/libdat2.so"),
    "libdaplsoft": partial(library, "provider/.libs/libdaplsoft.so"),
    "libdaplofa": partial(verbs_library, "provider/.libs/libdaplofa.so"),
    "dat2": partial(c_headers, "dat2", DAT2 + "#include <dat2/dapple.h>\n"),
    "dat1.2": partial(c_headers, "dat", "#include <dat/udat.h>\n"),
    "c++": cxx_names,
    "settings": settings,
    "counters": counters,
    **{f"{name}-flags": partial(flags, name) for name in TOOLS},
    "datinfo-json": datinfo_keys,
    "datinfo-device-json": datinfo_device_keys,
    "datperf-json": datperf_keys,
}
