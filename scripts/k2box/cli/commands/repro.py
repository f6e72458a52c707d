"""Build an image twice with no layer cache, and compare the digests.

The builds use the locked Podman. They differ in date, time zone, umask, locale, host name, the
checkout's path and the number of cores.
"""

from __future__ import annotations

import argparse

from k2box.cli.image_options import add_bundle, add_target


def configure(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_bundle(parser)


def run(args: argparse.Namespace) -> int:
    from k2box.build.bundle import load_bundle
    from k2box.build.repro import check_reproducible
    from k2box.build.target import choose_target

    target = choose_target(args.gpu, args.stack)
    if args.bundle:
        load_bundle(args.bundle)
    print(f"Both builds gave {check_reproducible(target)}")
    return 0
