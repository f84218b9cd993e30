"""Checks that each folder includes only from itself and from the floors below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the ground up, as in docs/architecture.md.
FLOORS = [
    ["firmware"],
    ["core"],
    ["graph", "data"],
    ["formats", "passes"],
    ["schedule"],
    ["cpu", "mcu"],
    ["workflows"],
    ["cli", "python"],
]
LEVELS = {folder: level for level, floor in enumerate(FLOORS) for folder in floor}
# The public headers, which any folder but the firmware may include, include only each other.
PUBLIC = "dunnock"


def may_include(folder: str, included: str) -> bool:
    if included == PUBLIC:
        return folder != "firmware"
    if folder not in LEVELS or included not in LEVELS:
        return False
    return folder == included or LEVELS[included] < LEVELS[folder]


def faults(root: Path) -> Iterator[str]:
    for folder in sorted(
        [
            root / "firmware",
            root / "cli",
            root / "python",
            *root.glob("include/*"),
            *root.glob("src/*"),
        ]
    ):
        for path in sorted([*folder.rglob("*.h"), *folder.rglob("*.cc")]):
            for match in re.finditer(r'^#include "((\w+)/.*)"', path.read_text(), re.MULTILINE):
                is_ours = match[2] in (*LEVELS, PUBLIC, "tests")
                if is_ours and not may_include(folder.name, match[2]):
                    yield f"{path.relative_to(root)}: {folder.name} may not include {match[1]}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parent.parent)) or 0)
