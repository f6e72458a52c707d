"""Runs icefall's recipes in a scratch copy of a checkout, and prints a line for each step."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from k2box.console import say
from k2box.errors import K2boxError
from recipes import librispeech, others, yesno
from recipes.checkout import copy_checkout, find_checkout
from recipes.steps import Runner, Step, k2box_run, select

# Earlier steps start first, so the longest chain leads.
STEPS = [*librispeech.steps(), *yesno.steps(), *others.steps()]


def run(steps: Sequence[Step], root: Path, launcher: Sequence[str]) -> int:
    for folder in sorted({step.folder for step in steps}):
        if not (root / folder).is_dir():
            raise K2boxError(f"{root} lacks {folder}", "Update it, or pick other parts with ONLY=.")
    started = time.monotonic()
    scratch = Path(tempfile.mkdtemp(prefix="k2box-recipes-")).resolve()
    # A missing image is one error, not one for each step.
    if status := subprocess.call([*launcher, "true"], cwd=scratch):
        scratch.rmdir()
        return status
    say(f"Running {len(steps)} steps in {scratch}, which is kept unless all pass")
    runner = Runner(launcher, scratch / "icefall", scratch / "logs")
    copy_checkout(root, runner.checkout)
    counts: Counter[str] = Counter()
    # Each step may start several copies of torch, so memory limits the jobs too.
    for result in runner.run_all(steps, jobs=min(4, len(os.sched_getaffinity(0)))):
        counts[result.status] += 1
        print(result, flush=True)
    summary = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    print(f"{summary}, in {time.monotonic() - started:.0f} s")
    if set(counts) - {"ok", "skipped"}:
        say(f"The logs and the copy are in {scratch}")
        return 1
    shutil.rmtree(scratch)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="make recipes", description=__doc__)
    parser.add_argument("--icefall", default="", help="a checkout, which is only read")
    parser.add_argument("--image", default="k2box:a40")
    parser.add_argument("--only", help="parts or steps, separated by commas")
    options = parser.parse_args()
    # The steps run in other folders, so an exported image needs its whole path.
    image = os.path.abspath(options.image) if os.path.isfile(options.image) else options.image
    try:
        steps = select(STEPS, options.only.split(",")) if options.only else STEPS
        return run(steps, find_checkout(options.icefall), k2box_run(image))
    except K2boxError as error:
        say(f"error: {error}")
        return error.exit_status
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
