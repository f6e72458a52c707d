"""k2 was built for another GPU, and the first swoosh stops with "invalid device function".

No kernel can be launched without a GPU. In its place: a library that nvcc really compiled for
sm_60, an nvidia-smi that names the cards, and torch's own complaint about a pretended card.
"""

import os

from tests.audit.kernels import compile_library
from tests.checks import cards
from tests.checks.box import SITE_PACKAGES, causes, finish
from tests.projects import K2BOX

from k2box.engines.flags import mount_flag

SWOOSH = "import torch, k2; print(k2.swoosh_r(torch.zeros(1, requires_grad=True)).grad_fn.name())"
MEET_AN_H100 = """
import torch
torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: 1
torch.cuda.get_device_capability = lambda index: (9, 0)
torch.cuda.get_device_name = lambda index: "NVIDIA H100"
torch.cuda._check_cubins()
"""
REPORTED = "[F] eval.h:147:EvalDevice Check failed: e == cudaSuccess (98 vs. 0)  Error: invalid device function."  # noqa: E501


def test_a_k2_for_the_p100_is_caught_on_an_a40(box):
    library = compile_library(box.folder / "libk2context.so", "sm_60")
    audit = finish([K2BOX, "audit", library, "--gpu", "a40"])
    assert audit.returncode == 1 and "invalid device function" in audit.stderr

    on_an_a40 = cards.in_image(box.folder, cards.A40)
    swapped = mount_flag(library, SITE_PACKAGES / "k2/lib" / library.name)
    row = box.doctor("gpu-code", flags=[*on_an_a40, swapped])["gpu-code"]
    assert row["status"] == "fail" and row["fix"] == "make image GPU=a40"
    assert row["detail"].startswith("k2 has no code for") and "sm_60" in row["detail"]

    assert causes(REPORTED) == ["gpu-arch"]

    assert box.doctor("gpu-code", flags=on_an_a40)["gpu-code"]["status"] == "pass"
    done = box.launch("python", "-c", SWOOSH)
    assert done.returncode == 0 and "swoosh" in done.stdout.lower(), done.log


def test_the_a40_image_is_kept_off_an_h100(box):
    log = box.run("python", "-c", MEET_AN_H100).log
    assert "sm_90 is not compatible with the current PyTorch installation" in log

    row = box.doctor("gpu-code", flags=cards.in_image(box.folder, cards.H100))["gpu-code"]
    assert row["status"] == "fail" and row["detail"].startswith("k2 has no code for")

    assert causes(log) == ["gpu-arch"]

    path = f"{cards.install_nvidia_smi(box.folder, cards.H100)}:{os.environ['PATH']}"
    done = box.launch("python", "-c", SWOOSH, env={"PATH": path})
    assert done.returncode == 1 and not done.stdout
    assert "make image GPU=h100" in done.stderr
