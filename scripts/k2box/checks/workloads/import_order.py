"""The native libraries of a recipe are imported in several orders, and Python still exits cleanly.

kaldifst, kaldi_decoder and kaldilm each carry their own OpenFst. If one is loaded with global
symbols, the next shares its strings, and both free them at exit.
"""

from __future__ import annotations

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from k2box.checks.request import Request
from k2box.checks.result import PASS, Result, expect
from k2box.checks.workloads.place import new_folder
from k2box.node.surroundings import module_file

_MODULES = (
    "torchaudio", "kaldifst", "kaldi_decoder", "kaldilm", "k2", "kaldifeat", "kaldialign", "kenlm",
    "lilcom", "sentencepiece", "onnx", "onnxruntime",
)  # fmt: skip
_FAILED_LOAD = """\
import contextlib, torch
with contextlib.suppress(OSError): torch.ops.load_library("a plug-in that is missing")
"""


def check(request: Request) -> Result:
    modules = [name for name in _MODULES if module_file(name)]
    orders = [modules, modules[::-1], [*modules[1::2], *modules[::2]]]
    programs = [f"import {', '.join(order)}" for order in orders]
    programs.append(_FAILED_LOAD + programs[0])
    # OpenFst keeps TMPDIR in one of those strings, which is on the heap only if it is long.
    folder = new_folder() / "a-long-temporary-folder"
    folder.mkdir()

    def run(program: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [sys.executable, "-c", program],
            cwd=folder,
            env={**os.environ, "TMPDIR": str(folder)},
            capture_output=True,
            text=True,
            errors="replace",
        )

    with ThreadPoolExecutor(len(programs)) as pool:
        for program, done in zip(programs, pool.map(run, programs)):
            ending = "\n".join(done.stderr.splitlines()[-3:])
            expect(
                not done.returncode,
                f"Python ended with status {done.returncode}: {ending}\nIt had run:\n{program}",
            )
    return Result(
        PASS,
        f"{len(modules)} libraries import and exit cleanly in {len(orders)} orders, "
        "and after a plug-in has failed to load",
    )
