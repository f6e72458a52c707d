import errno
import json
import os

import pytest
from tests.unit.roles.programs import load

from k2box.errors import CheckFailed
from k2box.launch import scratch
from k2box.launch.scratch import choose_root, scratch_folder, scratch_path


def test_the_first_root_that_is_local_and_locks_is_taken(tmp_path, monkeypatch):
    nfs, missing, local = (tmp_path / name for name in ("nfs", "missing", "local"))
    nfs.mkdir()
    local.mkdir()
    monkeypatch.setattr(scratch, "is_local", lambda path: path != nfs)
    root = choose_root({"SLURM_TMPDIR": str(nfs), "TMPDIR": str(local)}, configured=missing)
    assert root.path == local
    assert "No such file" in root.passed_over[0] and "not local" in root.passed_over[1]


def test_a_job_takes_the_folder_that_the_prolog_made_for_it_and_no_other(tmp_path, monkeypatch):
    def chosen(job):
        inherited = {"SLURM_JOB_ID": job, "K2BOX_SCRATCH": str(tmp_path / "job-1")}
        return choose_root(inherited, configured=tmp_path).path

    (tmp_path / "scratch.json").write_text(json.dumps({"path": str(tmp_path)}))
    monkeypatch.setattr("k2box.node.filesystems.SCRATCH_RECORD", tmp_path / "scratch.json")
    for name in ("job-1", "job-2"):
        load("job_scratch").create(str(tmp_path), name, os.getuid(), os.getgid())
    (tmp_path / "job-3").mkdir()
    assert (chosen("2"), chosen("3")) == (tmp_path / "job-2", tmp_path)


def test_with_no_root_that_locks_the_error_says_why(monkeypatch):
    error = OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    monkeypatch.setattr(scratch, "flock_error", lambda _: error)
    with pytest.raises(CheckFailed, match="/tmp: Function not implemented"):
        choose_root({}, None)


def test_the_last_task_to_leave_removes_the_private_folder(tmp_path):
    path = scratch_path(tmp_path, "a")
    with scratch_folder(path):
        with scratch_folder(path):
            (path / "init").touch()
        assert (path / "init").exists()
        assert path.stat().st_mode & 0o777 == 0o700
    assert not path.exists()


def test_only_abandoned_folders_are_swept(tmp_path):
    abandoned, running, other = (scratch_path(tmp_path, "a"), scratch_path(tmp_path, "b"), "mine")
    with scratch_folder(running):
        for folder in (abandoned, running, tmp_path / other):
            folder.mkdir(exist_ok=True)
            os.utime(folder, (0, 0))
        with scratch_folder(scratch_path(tmp_path, "c")):
            pass
        assert set(tmp_path.iterdir()) == {running, tmp_path / other}
