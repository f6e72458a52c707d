"""Do torch, numpy, torchaudio and k2 fit each other? Each runs a small real operation."""

from __future__ import annotations

import functools
import importlib.metadata
import io
import re
import shlex
import sys
import wave
from pathlib import Path

import torch

from k2box.checks.child import call
from k2box.checks.request import Request
from k2box.checks.result import FAIL, PASS, SKIP, WARN, Result, Verdict, expect
from k2box.node.surroundings import module_file

_USE_OUR_IMAGE = "make image GPU=<your card>  # a torch and a k2 that were tested together"
_SWOOSH = [
    f"swoosh_{side}{form}" for side in "lr" for form in ("", "_forward", "_forward_and_deriv")
]


def check_fit(request: Request) -> Result:
    uses = {"numpy": _use_numpy, "torchaudio": _use_torchaudio, "k2": _use_k2}
    absent = [name for name in uses if not module_file(name)]
    versions = [f"torch {torch.__version__}"]
    troubles: list[Result] = []
    for name in (name for name in uses if name not in absent):
        versions.append(f"{name} {_version(name)}")
        try:
            call(uses[name], seconds=50)  # a mismatch may crash rather than raise
        except Verdict as verdict:
            detail = f"{versions[-1]} does not work with {versions[0]}: {verdict}"
            fix = verdict.result.fix or _fix_for(name, detail)
            troubles.append(Result(verdict.result.status, detail, fix))
    if troubles:
        return Result(
            FAIL if any(trouble.status == FAIL for trouble in troubles) else WARN,
            "\n".join(trouble.detail for trouble in troubles),
            "\n".join(trouble.fix for trouble in troubles if trouble.fix),
        )
    note = f"; not installed: {', '.join(absent)}" if absent else ""
    return Result(PASS, f"these work together: {', '.join(versions)}{note}")


def check_k2(request: Request) -> Result:
    try:
        import k2
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        return Result(FAIL, f"`import k2` failed: {first_line}", _fix_for("k2", str(error)))
    name = f"k2 {_version('k2')}"
    if lacking := [function for function in _SWOOSH if not hasattr(k2, function)]:
        detail = f"{name} is too old for zipformer: it lacks {', '.join(lacking)}"
        return Result(FAIL, detail, _USE_OUR_IMAGE)
    if not hasattr(k2, "with_cuda"):
        return Result(SKIP, f"{name} has swoosh, and does not say whether it is a CUDA build")
    if k2.with_cuda:
        return Result(PASS, f"{name} is a CUDA build, and has all six swoosh functions")
    if torch.version.cuda:
        detail = f"{name} is a CPU-only build, beside a torch for CUDA {torch.version.cuda}"
        return Result(FAIL, detail, _USE_OUR_IMAGE)
    return Result(WARN, f"{name} and torch are CPU-only builds", _USE_OUR_IMAGE)


def _use_numpy() -> None:
    import numpy

    expect(torch.from_numpy(numpy.ones(2)).numpy().sum() == 2, "an array changed on its way")


def _use_torchaudio() -> None:
    import torchaudio

    pins = map(functools.partial(re.match, r"torch ?\(?==([\d.]+)"), _requirements("torchaudio"))
    for wanted in (pin[1] for pin in pins if pin):
        if wanted.split(".")[:2] != _torch_release().split(".")[:2]:
            raise Verdict(FAIL, f"it was built for torch {wanted}")
    audio = io.BytesIO()
    with wave.open(audio, "wb") as writer:
        writer.setparams((1, 2, 16_000, 0, "NONE", ""))
        writer.writeframes(bytes(3200))
    audio.seek(0)
    try:
        torchaudio.load(audio, format="wav")
    except Exception as error:
        backend = "torchcodec" if "torchcodec" in str(error).lower() else "soundfile"
        # Only a warning: lhotse has readers of its own.
        raise Verdict(WARN, f"it cannot load a wav file: {error}", _pip(backend)) from None


def _use_k2() -> None:
    import k2

    total = k2.RaggedTensor([[1.0, 2.0], [3.0]]).sum()
    expect(total.tolist() == [3, 3], "a sum came out wrong")


def _fix_for(name: str, error: str) -> str:
    if "libpython" in error:
        folder = shlex.quote(str(Path(sys.base_prefix, "lib")))
        return f"export LD_LIBRARY_PATH={folder}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
    if "libcuda.so" in error:
        return "Run this where there is an NVIDIA driver: this build needs one even to import."
    release = _torch_release()
    if name == "numpy" and not _version("numpy").startswith("1."):
        return _pip("numpy<2")
    if name == "torchaudio":
        # torch 1.13.1 goes with torchaudio 0.13.1; from 2.1 the numbers are the same.
        paired = {"2.0.0": "2.0.1", "2.0.1": "2.0.2"}.get(release, re.sub(r"^1\.", "0.", release))
        return _pip(f"torchaudio=={paired}")
    return _USE_OUR_IMAGE


def _pip(requirement: str) -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", requirement])


def _torch_release() -> str:
    return str(torch.__version__).partition("+")[0]


def _version(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "(unknown version)"


def _requirements(name: str) -> list[str]:
    try:
        return importlib.metadata.requires(name) or []
    except importlib.metadata.PackageNotFoundError:
        return []
