import os
from pathlib import Path

import pytest

from k2box.engines.flags import gpu_flags, limit_flags, mount_flag, user_flags
from k2box.node import limits
from k2box.node.limits import UNLIMITED, Limit


@pytest.mark.parametrize(("hard", "asked"), [(20_000, 20_000), (1 << 30, 1 << 20)])
def test_no_limit_is_above_the_hard_one(monkeypatch, hard, asked):
    monkeypatch.setattr(limits, "open_files", lambda: Limit(1024, hard))
    monkeypatch.setattr(limits, "locked_memory", lambda: Limit(65536, UNLIMITED))
    assert limit_flags("docker", shm_bytes=8 << 30) == [
        "--shm-size=8192m",
        f"--ulimit=nofile={asked}:{asked}",
        "--ulimit=memlock=-1:-1",
    ]


@pytest.mark.parametrize(("hard", "asked"), [(4096, 4096), (90_000, 32768), (UNLIMITED, 32768)])
def test_podman_is_asked_for_no_more_processes_than_there_are_ids(
    tmp_path, monkeypatch, hard, asked
):
    (tmp_path / "pid_max").write_text("32768\n")
    monkeypatch.setattr(limits, "_PID_MAX", tmp_path / "pid_max")
    monkeypatch.setattr(limits, "processes", lambda: Limit(1024, hard))
    assert f"--ulimit=nproc=1024:{asked}" in limit_flags("podman")


def test_only_the_named_gpus_are_passed():
    assert gpu_flags("docker", ["GPU-a", "GPU-b"]) == ['--gpus="device=GPU-a,GPU-b"']
    assert "--device=nvidia.com/gpu=GPU-b" in gpu_flags("podman", ["GPU-a", "GPU-b"])
    assert gpu_flags("docker", []) == ["--env=NVIDIA_VISIBLE_DEVICES=void"]


def test_files_belong_to_the_caller_under_every_engine(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 1234)
    monkeypatch.setattr(os, "getgid", lambda: 100)
    monkeypatch.setattr(os, "getgroups", lambda: [100, 2000])
    assert user_flags("docker") == ["--user=1234:100", "--group-add=2000"]
    assert user_flags("podman")[:2] == ["--user=1234:100", "--userns=keep-id"]
    assert user_flags("docker", rootless=True) == ["--user=0:0"]


def test_a_path_with_a_comma_stays_one_field():
    assert mount_flag(Path('/a,"b"'), read_only=True) == (
        '--mount=type=bind,"source=/a,""b""","destination=/a,""b""",readonly'
    )
