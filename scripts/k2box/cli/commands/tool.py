"""Install a locked program, such as apptainer, and print its folder."""

from __future__ import annotations

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="a tool from images/tools.toml")


def run(args: argparse.Namespace) -> int:
    from k2box.tools.install import ensure_engine, ensure_tool

    if args.name == "podman":
        # Its bin/podman is the wrapper that adds its own settings and storage.
        folder = Path(ensure_engine("locked").executable).parents[1]
    else:
        folder = ensure_tool(args.name)
    print(folder)
    return 0
