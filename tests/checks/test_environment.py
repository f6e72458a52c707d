"""The quick checks in the real image, sound and with faults put in."""

import subprocess
import sys

import pytest
from tests.checks import cards
from tests.checks.box import SITE_PACKAGES

from k2box.engines.flags import mount_flag


def statuses(rows, status):
    return {name for name, row in rows.items() if row["status"] == status}


def edited(box, file, expression):
    """The flag that replaces one of the image's files by what sed makes of it."""
    path = SITE_PACKAGES / file
    return mount_flag(box.write(path.name, box.run("sed", expression, path).stdout), path)


def test_a_sound_image_under_a_strange_uid_with_nowhere_to_write(box):
    rows = box.doctor(flags=["--user=54321:54321", "--read-only"])
    assert not statuses(rows, "fail")
    assert statuses(rows, "pass") >= {"packages", "k2", "libraries", "shm", "open-files", "threads"}
    assert statuses(rows, "skip") >= {"gpu-code", "driver", "remove-ipc", "script"}
    assert rows["nccl"]["detail"] == "NCCL_P2P_LEVEL=NVL from /etc/nccl.conf"


def test_limits_are_measured_where_the_kernel_enforces_them(box):
    flags = ["--shm-size=8g", "--memory=700m", "--cpus=1", "--hostname=node7"]
    flags += ["--add-host=node7:127.0.1.1", "--ulimit=memlock=65536:65536"]
    flags += [mount_flag(box.write("infiniband/uverbs0", "").parent, "/dev/infiniband")]
    checks = ("shm", "threads", "hostname", "memlock")
    rows = box.doctor(*checks, flags=flags, env={"OMP_NUM_THREADS": 2})
    assert not statuses(rows, "pass") and not statuses(rows, "skip")
    assert "under the cgroup's memory limit of 734 MB" in rows["shm"]["detail"]
    assert "CPUs: 1, by the cgroup's CPU quota" in rows["threads"]["detail"]
    assert "node7 resolves to loopback" in rows["hostname"]["detail"]
    assert "limited to 66 kB" in rows["memlock"]["detail"]


def test_k2_and_torchaudio_built_for_another_torch(box):
    flags = [
        edited(box, "k2/torch_version.py", "s/1.13.1/2.0.1/"),
        edited(box, "torchaudio-0.13.1.dist-info/METADATA", "s/==1.13.1/==2.0.1/"),
    ]
    rows = box.doctor("packages", "k2", flags=flags)
    assert statuses(rows, "fail") == {"packages", "k2"}
    assert "k2 was built using PyTorch 2.0.1" in rows["k2"]["detail"]
    assert "it was built for torch 2.0.1" in rows["packages"]["detail"]
    assert "pip install torchaudio==0.13.1" in rows["packages"]["fix"]


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("$a del swoosh_l, swoosh_r", "too old for zipformer: it lacks swoosh_l, swoosh_r"),
        ("$a with_cuda = False", "CPU-only build, beside a torch for CUDA 11.7"),
    ],
)
def test_a_k2_that_zipformer_cannot_use(box, expression, complaint):
    row = box.doctor("k2", flags=[edited(box, "k2/__init__.py", expression)])["k2"]
    assert row["status"] == "fail" and complaint in row["detail"]


def test_a_library_that_only_a_convolution_would_miss(box):
    library = SITE_PACKAGES / "nvidia/cuda_nvrtc/lib/libnvrtc.so"
    without = ("sh", "-c", f'rm {library} && ldconfig && exec "$@"', "sh")
    row = box.doctor("libraries", before=without, flags=["--user=0:0"])["libraries"]
    assert row["status"] == "fail" and "cannot find libnvrtc.so (for libcudnn" in row["detail"]


def test_a_card_that_nvidia_smi_lists_and_torch_cannot_use(box):
    rows = box.doctor("gpu", "driver", flags=cards.in_image(box.folder, cards.A40, driver="440.33"))
    assert statuses(rows, "fail") == {"gpu", "driver"}
    assert rows["gpu"]["detail"].startswith("torch cannot use 1 x NVIDIA A40")
    assert rows["driver"]["detail"].startswith("driver 440.33, and the image needs 4")


@pytest.mark.slow
def test_numpy_2_beside_a_torch_built_for_numpy_1(box):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
    wheel = ["--python-version=3.10", "--only-binary=:all:", "numpy==2.2.6"]
    subprocess.run([*pip, f"--target={box.folder}/site", *wheel], check=True)
    row = box.doctor("packages", env={"PYTHONPATH": "site"})["packages"]
    assert row["status"] == "fail" and "numpy 2.2.6 does not work with torch" in row["detail"]
    assert "pip install 'numpy<2'" in row["fix"]
