"""Command-line options that `pull`, `export` and `prune` share."""

from __future__ import annotations

import argparse
from pathlib import Path

from k2box.cache.store import Cache
from k2box.errors import K2boxError
from k2box.settings import load_settings, site_file


def add_allow_untested(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-untested", action="store_true", help="accept an image with no passing test record"
    )


def add_site_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--site", action="store_true", help="use the site cache, as its admin, and not your own"
    )
    parser.add_argument(
        "--site-cache",
        metavar="DIR",
        type=Path,
        help="the same, with this folder as the site cache",
    )


def chosen_site_cache(args: argparse.Namespace) -> Cache | None:
    if not args.site and not args.site_cache:
        return None
    folder = args.site_cache or load_settings().site_cache
    if folder is None:
        raise K2boxError(
            "no site cache is set",
            f"Set `site_cache` in {site_file()}, or give the folder with --site-cache.",
        )
    return Cache.of_site(folder)
