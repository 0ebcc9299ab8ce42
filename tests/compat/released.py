#!/usr/bin/env -S python3 -B
"""Checks that this build still has everything in released.txt. Run from the top of the build tree.
With --append, also adds the items that are new to the end of the record."""

import argparse
import hashlib
import sys
from pathlib import Path

from survey import GROUPS, Unavailable

RECORD = Path(__file__).with_suffix(".txt")


def checksum_line(text: str) -> str:
    return f"# sha256 of the lines above: {hashlib.sha256(text.encode()).hexdigest()}\n"


def is_intact(record: str) -> bool:
    """Each append ends with a checksum, so that a line that was edited or removed is noticed."""
    *lines, last = record.splitlines(keepends=True)
    return last == checksum_line("".join(lines))


def parse(record: str) -> dict[str, dict[str, str]]:
    groups: dict[str, dict[str, str]] = {group: {} for group in GROUPS}
    for line in record.splitlines():
        if not line.startswith("#"):
            group, _, item = line.partition(": ")
            name, _, value = item.partition(" = ")
            groups.setdefault(group, {})[name] = value
    return groups


def survey(group: str) -> dict[str, str]:
    assert group in GROUPS, "survey.py no longer has this group"
    found: dict[str, str] = {}
    for name, value in GROUPS[group]():
        found[name] = found.get(name) or value
    assert found, "no item was found"
    return found


def differences(recorded: dict[str, str], found: dict[str, str]) -> list[str]:
    problems = []
    for name, value in recorded.items():
        if name not in found:
            problems.append(f"{name} is missing")
        elif value and found[name] and found[name] != value:
            problems.append(f"{name} was {value}, and is now {found[name]}")
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--append", action="store_true")
    append = parser.parse_args().append

    record = RECORD.read_text()
    if not is_intact(record):
        print(f"FAIL released/record\n    {RECORD.name} was edited; only --append may change it")
        return 1
    failed = False
    additions = ""
    for group, recorded in parse(record).items():
        try:
            found = survey(group)
            problems = differences(recorded, found)
            assert not problems, "\n".join(problems)
            assert recorded or append, "nothing is recorded; run with --append"
        except Unavailable as reason:
            print(f"SKIP released/{group}: {reason}")
        except AssertionError as problem:
            print(f"FAIL released/{group}\n    " + str(problem).replace("\n", "\n    "))
            failed = True
        else:
            new = [name for name in found if name not in recorded]
            print(f"PASS released/{group}\n    {len(recorded)} recorded, {len(new)} new")
            for name in new:
                additions += f"{group}: {name}" + (f" = {found[name]}\n" if found[name] else "\n")
    if append and additions and not failed:
        RECORD.write_text(record + additions + checksum_line(record + additions))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
