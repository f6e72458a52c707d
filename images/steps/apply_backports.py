"""Applies the backports in a JSON file to the packages in a folder, and prints each file's path."""

from __future__ import annotations

import hashlib
import json
import sys
from pathlib import Path


def main(declared: Path, site: Path) -> None:
    backports = json.loads(declared.read_text())
    for name, backport in backports.items():
        path = site / backport["file"]
        found = hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else "no such file"
        if found != backport["sha256"]:
            sys.exit(
                f"error: the backport {name} was written for another {backport['file']}\n"
                f"  expected {backport['sha256']}\n"
                f"  found    {found}\n"
                "  Rewrite it for this file in images/stacks.toml, or remove it there."
            )
    # From the bottom up, so that one edit does not move the lines of the next.
    for backport in sorted(backports.values(), key=lambda each: each["lines"], reverse=True):
        path = site / backport["file"]
        first, last = backport["lines"]
        lines = path.read_bytes().splitlines(keepends=True)
        lines[first - 1 : last] = [backport["text"].encode()]
        path.write_bytes(b"".join(lines))
        print(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
