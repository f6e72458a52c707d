"""Variables in a private file, since other users can read a job's arguments."""

from __future__ import annotations

import argparse
import os
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path

from k2box import paths
from k2box.errors import K2boxError


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env-file",
        dest="env",
        action="extend",
        type=read,
        metavar="FILE",
        help="set the variables in this file of NAME=VALUE words, quoted as for a shell",
    )


def read(name: str) -> list[str]:
    """As arguments of --env."""
    try:
        words = shlex.split(os.fsdecode(Path(name).read_bytes()))
    except OSError as error:
        raise K2boxError(
            f"cannot read the variables in {name}",
            f"{error.strerror}. Check the path, or run `k2box submit` again if it wrote the file.",
        ) from None
    except ValueError as error:
        raise K2boxError(f"cannot read the variables in {name}", f"{error}.") from None
    for number, word in enumerate(words, start=1):
        variable, equals, _ = word.partition("=")
        if not equals or not variable.isidentifier() or "\0" in word:
            # The word is not shown: it may be the second half of a secret.
            raise K2boxError(
                f"word {number} of {name} is not NAME=VALUE", "Quote a value that holds spaces."
            )
    return words


def write(variables: Mapping[str, str]) -> Path:
    """A new file in the user's cache, with mode 0600."""
    folder = paths.cache_dir() / "job-env"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    text = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
    with tempfile.NamedTemporaryFile(dir=folder, prefix="", suffix=".env", delete=False) as stream:
        stream.write(os.fsencode(text))
    return Path(stream.name)
